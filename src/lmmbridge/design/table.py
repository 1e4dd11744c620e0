"""The user's frame, read one column at a time and never changed."""

from __future__ import annotations

from copy import copy
from typing import Any

import numpy as np
import pandas as pd

from lmmbridge.arrays import Array
from lmmbridge.design.values import Factor, Value, logical, text
from lmmbridge.errors import DataError, choices
from lmmbridge.spec import Source

_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal", "empty")


class Table:
    """Columns are copied when first read, so a model does not follow later changes to the frame."""

    def __init__(self, data: Any) -> None:
        if hasattr(data, "get_columns") and type(data).__module__.startswith("polars"):
            self._frame: Any = data.clone()
            self.index: pd.Index = pd.RangeIndex(len(data))
        elif isinstance(data, pd.DataFrame):
            self._frame = data.copy(deep=False)
            self.index = data.index
        else:
            raise DataError(f"The data must be a pandas or polars DataFrame, not a {type(data).__name__}.")
        self._keys = {str(key): key for key in self._frame.columns}
        self.read: dict[str, Value] = {}

    def __len__(self) -> int:
        return len(self.index)

    def __contains__(self, name: object) -> bool:
        return name in self._keys

    @property
    def names(self) -> list[str]:
        return list(self._keys)

    def __getitem__(self, name: str) -> Value:
        if name not in self.read:
            if name not in self:
                raise DataError(f"The data have no column {name!r}. {choices(name, self.names)}")
            column = self._frame[self._keys[name]]
            if column.__class__ is pd.DataFrame:
                raise DataError(f"The data have {column.shape[1]} columns named {name!r}. Rename or drop the others.")
            self.read[name] = from_pandas(column if isinstance(column, pd.Series) else _from_polars(column), name)
        return self.read[name]

    @property
    def given(self) -> set[str]:
        """The columns that came as arrays, apart from the frame."""
        return set(self._keys) - set(map(str, self._frame.columns))

    @property
    def complete(self) -> Array:
        """The rows with a value in every column."""
        if isinstance(self._frame, pd.DataFrame):
            return self._frame.notna().all(axis=1).to_numpy()
        return ~np.any([column.is_null().to_numpy() for column in self._frame.get_columns()], axis=0)

    def extended(self, columns: dict[str, Value]) -> Table:
        """A table with these columns too, or in the place of those of their names."""
        table = copy(self)
        table._keys, table.read = self._keys | {name: name for name in columns}, self.read | columns
        return table

    def source(self, role: str, value: Any) -> Source | None:
        """A column's name or an R expression as it is; an array becomes a column, named for its role."""
        if isinstance(value, Source | None):
            return value
        if np.ndim(value) != 1 or len(value) != len(self):
            raise DataError(f"`{role}` takes a column's name, or one value for each of the {len(self)} rows.")
        if isinstance(value, pd.Series) and not value.index.equals(self.index):
            raise DataError(f"`{role}` has another index than the data. Align it, or pass its .to_numpy().")
        name = f"({role})"
        self._keys[name], self.read[name] = name, from_pandas(pd.Series(value), role)
        return name


def _from_polars(column: Any) -> pd.Series:
    if hasattr(column.dtype, "categories") and type(column.dtype).__name__ == "Enum":
        codes = column.to_physical().cast(int).fill_null(-1).to_numpy()
        return pd.Series(pd.Categorical.from_codes(codes, column.dtype.categories.to_list()))
    if column.dtype.is_integer() and column.null_count():
        return pd.Series(column.to_list(), dtype="Int64")
    return pd.Series(column.to_numpy())


def _numbers(column: pd.Series) -> Array:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "if":
        return column.to_numpy().astype(np.int64 if column.dtype.kind == "i" else float)
    # Whole numbers stay whole, because floats would merge long ids.
    if column.dtype.kind in "iu" and not column.hasnans and (column.dtype.kind == "i" or column.max() < 2**63):
        return column.to_numpy(np.int64, copy=True)
    return column.to_numpy(float, copy=True, na_value=np.nan)


def from_pandas(column: pd.Series, name: str) -> Value:
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return Factor(column.array.codes.astype(np.intp), dtype.categories.to_numpy(), bool(dtype.ordered))
    if dtype.kind in "iu" and not isinstance(dtype, np.dtype) and column.hasnans and column.abs().max() > 2**53:
        codes, levels = pd.factorize(column, sort=True)
        return Factor(codes, np.asarray(levels, object))
    if dtype.kind in "iuf":
        return _numbers(column)
    kind = pd.api.types.infer_dtype(column, skipna=True)
    if kind == "string":
        return text(column)
    if kind == "boolean":
        return logical(column.to_numpy(bool, na_value=False), column.isna().to_numpy())
    if kind in _NUMBERS:
        return _numbers(pd.to_numeric(column))
    if kind.startswith("mixed") and column.dropna().map(np.isscalar).all():
        return text(column.map(str, na_action="ignore"))
    raise DataError(
        f"The column {name!r} holds {kind} values. Convert it to numbers (for dates, days since a start) or to text."
    )
