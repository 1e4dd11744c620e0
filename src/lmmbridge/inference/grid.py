"""The reference grid of marginal means: every combination of the factors, with the covariates at their means."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from lmmbridge.arrays import Array
from lmmbridge.design import Design, Factor, Table
from lmmbridge.design.frame import new_frame
from lmmbridge.design.values import as_factor, label
from lmmbridge.errors import ModelError, choices
from lmmbridge.syntax import is_call, names_in

MAX_CELLS = 50_000_000
_MAKE_FACTORS = ("factor", "as.factor", "ordered", "as.ordered", "interaction", "relevel", "as.character")


def _values(design: Design, name: str, given: Any) -> Any:
    """A variable's values in the grid. As in emmeans, a number that the formula makes a factor, or that takes only
    two values, keeps them all."""
    value, terms = design.frame.vector(name), design.spec.fixed
    if isinstance(value, Factor):
        levels = dict(zip((factor := value.compact().in_order()).labels, factor.levels))
        wanted = list(levels) if given is None else [label(level) for level in np.atleast_1d(given).tolist()]
        if unknown := [word for word in wanted if word not in levels]:
            raise ModelError(f"{name} has no level {unknown[0]!r}. {choices(unknown[0], levels)}")
        chosen = [levels[word] for word in dict.fromkeys(wanted)]
        return (
            pd.Index(chosen) if value.origin != "factor" else pd.CategoricalIndex(chosen, value.levels, value.ordered)
        )
    if given is not None:
        if (numbers := np.atleast_1d(given)).dtype.kind not in "iuf" or not numbers.size:
            raise ModelError(f"{name} is numeric, so `at` takes numbers for it.")
        return pd.Index(numbers).unique()
    coerced = any(is_call(expr, *_MAKE_FACTORS) and name in names_in(expr) for expr in terms.variables)
    in_terms = any(name in names_in(terms.variables[i]) for term in terms.terms for i in term)
    two = in_terms and ((value == np.nanmin(value)) | (value == np.nanmax(value))).all()
    return pd.Index(as_factor(value).levels if coerced or two else [np.nanmean(value)])


class Grid:
    """`X` has a row for each cell, with the aliased columns too."""

    def __init__(self, design: Design, at: Mapping[str, Any], needed: Sequence[str]) -> None:
        terms, table = design.spec.fixed, design.frame.scope.table
        used = [terms.variables[i] for i in sorted({i for term in terms.terms for i in term})] + list(terms.offsets)
        names = list(dict.fromkeys(name for expr in used for name in names_in(expr) if name in table))
        if unknown := [name for name in (*needed, *at) if name not in names]:
            raise ModelError(f"The fixed effects have no variable {unknown[0]!r}. {choices(unknown[0], names)}")
        self.design, self.values = design, {name: _values(design, name, at.get(name)) for name in names}
        shape = [len(values) for values in self.values.values()]
        if prod(shape) * design.coding.width > MAX_CELLS:
            raise ModelError(f"The grid of all combinations has {prod(shape):,} rows, too many. Narrow it with `at`.")
        self.codes = dict(zip(names, np.indices(shape).reshape(len(shape), prod(shape))))
        cells = {name: values[self.codes[name]] for name, values in self.values.items()}
        frame = new_frame(Table(pd.DataFrame(cells, pd.RangeIndex(prod(shape)))), design.frame.scope.memory)
        self.X = design.coding.matrix(frame)
        self.offset = sum((frame.numbers(offset) for offset in terms.offsets), np.zeros(frame.n))
        if design.spec.offset is not None:
            self.offset += design.frame.numbers(design.spec.offset).mean()

    def cell(self, codes: Mapping[str, Array], names: Sequence[str], size: int) -> Array:
        """The number of each row's combination of these variables, the first varying fastest."""
        cell = np.zeros(size, np.intp)
        for name in reversed(names):
            cell = cell * len(self.values[name]) + codes[name]
        return cell

    def frequencies(self, names: Sequence[str]) -> Array:
        """For each row of the grid, how often its combination of these variables occurs in the data."""
        design, codes = self.design, {}
        names = [name for name in names if len(self.values[name]) > 1]
        for name in names:
            factor, place = as_factor(design.frame.vector(name)), {label(v): i for i, v in enumerate(self.values[name])}
            codes[name] = np.array([place.get(word, -1) for word in factor.labels])[factor.codes]
        inside = np.all([np.ones(design.n, bool), *(code >= 0 for code in codes.values())], axis=0)
        wanted = self.cell(self.codes, names, len(self.X))
        return np.bincount(self.cell(codes, names, design.n)[inside], design.prior_weights[inside], wanted.max() + 1)[
            wanted
        ]

    def average(self, names: Sequence[str], proportional: bool) -> tuple[Array, pd.DataFrame]:
        """For each combination of these variables: its row of X and then its offset; and their values."""
        cell = self.cell(self.codes, names, len(self.X))
        weights = self.frequencies([n for n in self.values if n not in names]) if proportional else np.ones(len(cell))
        sums = np.column_stack([np.bincount(cell, weights * column) for column in (*self.X.T, self.offset)])
        first = np.unique(cell, return_index=True)[1]
        keys = {name: np.asarray(self.values[name])[self.codes[name][first]] for name in names}
        return sums / np.bincount(cell, weights)[:, None], pd.DataFrame(keys, pd.RangeIndex(len(first)))
