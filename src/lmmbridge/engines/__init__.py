"""From a design to estimates, by any engine."""

from lmmbridge.engines.dispatch import ENGINES, estimate, refusal, script
from lmmbridge.engines.options import Options

__all__ = ["ENGINES", "Options", "estimate", "refusal", "script"]
