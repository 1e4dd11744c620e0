"""Many fits at once."""

from lmmbridge.batch.checks import check
from lmmbridge.batch.many import fit_many

__all__ = ["check", "fit_many"]
