"""From R's model calls to models."""

from lmmbridge.migration.calls import from_r

__all__ = ["from_r"]
