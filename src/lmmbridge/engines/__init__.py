"""From a design to estimates, by any engine."""

from lmmbridge.engines.dispatch import ENGINES, check_support, estimate
from lmmbridge.engines.options import Options

__all__ = ["ENGINES", "Options", "check_support", "estimate"]
