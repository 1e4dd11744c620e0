"""Where packages differ on purpose."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Conventions:
    # Whether ML standard errors are multiplied by sqrt(n / (n - p)).
    inflates_ml_errors: bool = False
    # Whose AIC and BIC.
    criteria: Literal["lme4", "nlme", "mmrm"] = "lme4"
    # Whose moment estimators in a GEE.
    moments: Literal["geepack", "statsmodels"] = "geepack"
    # Whether a GEE with few clusters gets corrected tests and intervals.
    corrects_few_clusters: bool = False
    # Whether scale(), poly() and splines are learnt after the subset and incomplete rows are dropped.
    drops_rows_first: bool = False


CONVENTIONS = {
    "default": Conventions(corrects_few_clusters=True),
    "lme4": Conventions(),
    "nlme": Conventions(inflates_ml_errors=True, criteria="nlme", drops_rows_first=True),
    "geepack": Conventions(),
    "mmrm": Conventions(criteria="mmrm"),
    "statsmodels": Conventions(moments="statsmodels"),
}
