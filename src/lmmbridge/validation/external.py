"""Results from elsewhere: a printed table, another fit, a statsmodels result, or an R fit in an .rds file."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal, InvalidOperation
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lmmbridge.arrays import Array
from lmmbridge.engines.r.session import session
from lmmbridge.errors import DataError
from lmmbridge.files import read_table
from lmmbridge.inference.result import Result, covariance_rows
from lmmbridge.validation.spelling import squash

_HEADINGS = {
    "estimate": ("estimate", "coef", "coefficient", "value", "b", "beta", "est"),
    "se": ("se", "stderr", "stderror", "standarderror", "sterr", "robustse", "robuststderr", "sanse"),
}
_BLANK = ("", ".", "na", "nan", "none", "<na>", "-", "(omitted)", "(base)", "(empty)")


class Printed(NamedTuple):
    """A number, and the most that rounding can have moved it."""

    value: float
    rounding: float = 0.0


@dataclass(frozen=True, eq=False)
class External:
    """`others` has variance components, the log-likelihood and the number of rows, under the source's own labels.

    `rows` has the index labels of the rows that it used, or their positions, where the source records them.
    """

    name: str
    coef: dict[str, Printed]
    se: dict[str, Printed]
    others: dict[str, Printed] = field(default_factory=dict)
    rows: pd.Index | Array | None = None
    result: Result | None = None


def _printed(cells: Mapping[Any, Any], name: str) -> dict[str, Printed]:
    """Text shows its own last digit. A float has lost its trailing zeros, so the rest of its column bounds them."""
    digits = {}
    for label, cell in cells.items():
        if (text := str(cell).strip().replace("−", "-").rstrip("*")).lower() not in _BLANK:
            try:
                digits[str(label)] = Decimal(text.strip("()")), isinstance(cell, str)
            except InvalidOperation:
                raise DataError(f"{name} has {cell!r} for {label}, where a number is needed.") from None
    shapes = {
        label: (d if typed else d.normalize()).as_tuple() for label, (d, typed) in digits.items() if d.is_finite()
    }
    finest = min((int(shape.exponent) for shape in shapes.values()), default=0)
    longest, found = max((len(shape.digits) for shape in shapes.values()), default=1), {}
    for label, shape in shapes.items():
        number, typed = digits[label]
        last = (
            int(shape.exponent)
            if typed
            else min(int(shape.exponent), 0, max(finest, number.adjusted() + 1 - longest) + 1)
        )
        found[label] = Printed(float(number), 10.0**last / 2)
    return found


def _from_table(name: str, table: pd.DataFrame, others: Mapping[str, Any]) -> External:
    headings = {squash(str(column)): column for column in table.columns}
    columns = {
        role: next((headings[word] for word in words if word in headings), None) for role, words in _HEADINGS.items()
    }
    if None in columns.values():
        raise DataError(f"{name} needs the columns 'estimate' and 'se'; it has {', '.join(map(str, table.columns))}.")
    if isinstance(table.index, pd.RangeIndex):  # the terms are then in the columns before the estimates
        before = table.iloc[:, : list(table.columns).index(columns["estimate"])]
        table = table.set_axis([" ".join(str(word) for word in row if pd.notna(word)) for row in before.to_numpy()])
    if table.index.has_duplicates:
        raise DataError(f"{name} lists the term {table.index[table.index.duplicated()][0]!r} twice. Index it by term.")
    coef, se = (_printed(table[column].to_dict(), name) for column in columns.values())
    extra = {label: value for key, entry in others.items() for label, value in _flat(key, entry)}
    return External(
        name,
        coef,
        se,
        {label: _printed({label: value}, name).get(label, Printed(np.nan)) for label, value in extra.items()},
    )


def _flat(key: str, entry: Any) -> Any:
    return entry.items() if isinstance(entry, Mapping | pd.Series) else [(key, entry)]


def _exact(values: Any) -> dict[str, Printed]:
    return {str(label): Printed(float(value)) for label, value in values.items() if np.isfinite(value)}


def _component(group: str, first: str | None, second: str | None) -> str:
    return f"cov({group}: {first}, {second})" if second else f"var({group}: {first})" if first else group


def _from_fit(name: str, fit: Result) -> External:
    rows = covariance_rows(fit.design, fit.parameters)
    others = {_component(*row[:3]): row[3] for row in rows} | {"loglik": fit.loglik, "nobs": fit.nobs}
    return External(name, _exact(fit.coef), _exact(fit.se), _exact(others), fit.design.frame.index, fit)


def _from_statsmodels(name: str, result: Any) -> External:
    model, others = result.model, {"nobs": len(result.model.endog)}
    count = model.exog.shape[1]
    if hasattr(result, "cov_re"):
        G = np.atleast_2d(result.cov_re)
        others |= {f"UN({i + 1},{j + 1})": G[i, j] for i, j in zip(*np.tril_indices(len(G)))}
        others |= dict(zip(model.exog_vc.names, result.vcomp)) | {"Residual": result.scale, "loglik": result.llf}
    names = model.data.xnames[:count]
    coef, se = (_exact(dict(zip(names, np.asarray(values)))) for values in (result.params, result.bse))
    return External(name, coef, se, _exact(others), getattr(model.data, "row_labels", None))


def _from_rds(name: str, path: Path, timeout: float) -> External:
    if not path.is_file():
        raise DataError(f"There is no file {str(path)!r}.")
    fit, _ = session.call("read_fit", str(path), timeout)
    labels = (_component(*row) for row in zip(fit["group"], fit["first"], fit["second"]))
    others = dict(zip(labels, fit["variance"])) | {"loglik": fit["loglik"][0], "nobs": fit["nobs"][0]}
    coef, se = (_exact(dict(zip(fit["names"], fit[part]))) for part in ("coef", "se"))
    return External(name, coef, se, _exact(others), fit["rows"] - 1 if len(fit["rows"]) else None)


def read_external(name: str, source: Any, timeout: float) -> External:
    if isinstance(source, Result):
        return _from_fit(name, source)
    if isinstance(source, str | PathLike):
        path = Path(source)
        return (
            _from_rds(name, path, timeout) if path.suffix.lower() == ".rds" else _from_table(name, read_table(path), {})
        )
    if isinstance(source, pd.DataFrame):
        return _from_table(name, source, {key: value for key, value in source.attrs.items() if key != "method"})
    if isinstance(source, Mapping) and isinstance(source.get("coef"), pd.DataFrame):
        return _from_table(name, source["coef"], {key: value for key, value in source.items() if key != "coef"})
    if type(source).__module__.startswith("statsmodels") and hasattr(source, "bse"):
        with np.errstate(all="ignore"):
            return _from_statsmodels(name, source)
    raise DataError(
        f"{name} is a {type(source).__name__}. Give a table with 'estimate' and 'se', a fit, a statsmodels result, "
        "or the path of a table or of an .rds file."
    )
