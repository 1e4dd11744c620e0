"""From R's model calls to models, and from R scripts to Python ones."""

from lmmbridge.migration.calls import from_r
from lmmbridge.migration.script import migrate

__all__ = ["from_r", "migrate"]
