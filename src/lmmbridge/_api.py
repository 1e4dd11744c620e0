"""The public names."""

from lmmbridge import datasets, reference
from lmmbridge.errors import (
    DataError,
    EngineError,
    EngineUnavailable,
    FormulaError,
    LmmBridgeError,
    ModelError,
    UnsupportedModel,
)
from lmmbridge.files import read_data, write_table
from lmmbridge.fit import Fit
from lmmbridge.migration import from_r
from lmmbridge.model import Model
from lmmbridge.report import plots
from lmmbridge.spec import (
    GEE,
    CorAntedependence,
    CorAR1,
    CorARMA,
    CorCAR1,
    CorCompSymm,
    CorExp,
    CorGaus,
    CorSpher,
    CorSymm,
    CorToeplitz,
    VarComb,
    VarExp,
    VarFixed,
    VarIdent,
    VarPower,
)

__all__ = [
    "GEE",
    "CorAR1",
    "CorARMA",
    "CorAntedependence",
    "CorCAR1",
    "CorCompSymm",
    "CorExp",
    "CorGaus",
    "CorSpher",
    "CorSymm",
    "CorToeplitz",
    "DataError",
    "EngineError",
    "EngineUnavailable",
    "Fit",
    "FormulaError",
    "LmmBridgeError",
    "Model",
    "ModelError",
    "UnsupportedModel",
    "VarComb",
    "VarExp",
    "VarFixed",
    "VarIdent",
    "VarPower",
    "datasets",
    "from_r",
    "plots",
    "read_data",
    "reference",
    "write_table",
]  # fmt: skip
