"""R's ways with data frames, for migrated scripts: its missing values, level order and column names."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from lmmbridge import datasets
from lmmbridge.design import Factor, Table
from lmmbridge.design.frame import chosen_rows, new_frame
from lmmbridge.design.scope import as_vector
from lmmbridge.engines.r.session import START_SECONDS, session
from lmmbridge.errors import DataError, EngineError, EngineUnavailable, FormulaError
from lmmbridge.files import read_data
from lmmbridge.syntax import Name, deparse, parse


class Untranslated:
    """Stands for what a line of R made. Any use of it stops the script."""

    def __init__(self, line: int) -> None:
        self.line = line

    def stop(self, *_: Any) -> NoReturn:
        raise FormulaError(
            f"This depends on line {self.line} of the R script, which was not translated. Write it in Python."
        )

    __getattr__ = __getitem__ = __setitem__ = __call__ = __repr__ = __bool__ = stop


def evaluate(expression: str, data: pd.DataFrame) -> pd.Series:
    """An R expression of the columns, with the functions that a formula may use."""
    scope, expr = new_frame(Table(data), {}).scope, parse(expression)
    value = as_vector(scope.value(expr), expr)
    value = value[np.zeros(len(data), int)] if len(value) == 1 else as_vector(scope.variable(expr), expr)
    if not isinstance(value, Factor):
        return pd.Series(value, data.index)
    column = pd.Series(pd.Categorical.from_codes(value.codes, value.levels, value.ordered), data.index)
    return column.astype({"factor": column.dtype, "text": object, "logical": "boolean"}[value.origin])


def subset(data: pd.DataFrame, condition: str) -> pd.DataFrame:
    rows = chosen_rows(new_frame(Table(data), {}).scope, parse(condition))
    return data[rows].copy()


def transform(data: pd.DataFrame, columns: Mapping[str, str]) -> pd.DataFrame:
    return data.assign(**{name: evaluate(expression, data) for name, expression in columns.items()})


def droplevels(data: pd.DataFrame) -> pd.DataFrame:
    return data.assign(**{name: data[name].cat.remove_unused_categories() for name in data.select_dtypes("category")})


def check_absent(name: str, data: pd.DataFrame) -> None:
    if name in data:
        raise DataError(
            f"The script's variable {name} was written into the code, but R would use the column of that name."
        )


def _syntactic(name: str) -> str:
    name = re.sub(r"[^\w.]", ".", name if re.match(r"[^\W\d_]|\.(?!\d)", name) else f"X{name}")
    return name if deparse(Name(name)) == name else f"{name}."


def read_csv(
    path: str,
    *,
    sep: str = ",",
    decimal: str = ".",
    na_strings: str | Sequence[str] = "NA",
    factors: bool = False,
    check_names: bool = True,
) -> pd.DataFrame:
    """R's read.csv: an empty cell is missing among numbers, and is a level among text."""
    options = {"sep": sep or r"\s+", "na_values": na_strings, "keep_default_na": False, "encoding": "utf-8-sig"}
    try:
        data = pd.read_csv(path, dtype=object, **options).rename(
            columns=lambda name: re.sub(r"^Unnamed: \d+$", "", name)
        )
    except (OSError, ValueError) as error:
        raise DataError(f"Cannot read {path}: {error}") from None
    for name, column in data.items():
        filled = column.str.strip().replace("", None)
        try:
            data[name] = pd.to_numeric(numbers := filled.str.replace(decimal, "."))
            data[name] = data[name] if data[name].dtype.kind == "i" else numbers.astype(float)
        except ValueError:
            if filled.dropna().isin(["T", "F", "TRUE", "FALSE", "true", "false", "True", "False"]).all():
                data[name] = filled.str[0].map({"T": True, "t": True, "F": False, "f": False}).astype("boolean")
            elif factors:
                data[name] = evaluate("factor(x)", column.to_frame("x"))
    return data.rename(columns=_syntactic) if check_names else data


def data(name: str, *packages: str) -> pd.DataFrame:
    """An R package's data set: from NAME.rds in the working folder if it is there, and otherwise from R."""
    if Path(f"{name}.rds").is_file():
        return read_data(f"{name}.rds")
    if name == "sleepstudy":
        return datasets.load(name)
    try:
        found, _ = session.call(
            "data_set",
            {"name": name, "packages": np.array([*packages, "lme4", "nlme", "datasets"], object)},
            START_SECONDS,
        )
    except (EngineUnavailable, EngineError) as error:
        raise DataError(
            f'{name} is not defined in the script. Where R has it, run saveRDS({name}, "{name}.rds"). {error}'
        ) from None
    columns = {
        key: pd.Categorical.from_codes(value["codes"] - 1, value["levels"], bool(value["ordered"][0]))
        if isinstance(value, dict)
        else value
        for key, value in found.items()
    }
    return pd.DataFrame(columns)
