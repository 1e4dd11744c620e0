"""Estimated marginal means, and contrasts among them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from lmmbridge.arrays import Array
from lmmbridge.design.values import label
from lmmbridge.errors import ModelError, choices
from lmmbridge.inference.grid import Grid
from lmmbridge.inference.hypotheses import estimable
from lmmbridge.inference.methods import Method
from lmmbridge.inference.multiplicity import adjusted
from lmmbridge.inference.result import Result
from lmmbridge.inference.wald import t_table
from lmmbridge.spec.links import LINKS
from lmmbridge.syntax import Name, deparse, is_call, names_in, parse


def on_response_scale(table: pd.DataFrame, link: str) -> pd.DataFrame:
    """The standard error follows by the delta method. Tests stay on the link scale."""
    functions, eta = LINKS[link], table["estimate"].to_numpy()
    ends = table[["lower", "upper"]].to_numpy()
    with np.errstate(all="ignore"):
        ends = np.sort(functions.mean(np.maximum(ends, 0) if link in ("sqrt", "inverse") else ends), axis=1)
        se = table["se"] * np.abs(functions.slope(eta, mean := functions.mean(eta)))
    return table.assign(estimate=mean, se=se, lower=ends[:, 0], upper=ends[:, 1])


def _link(result: Result, scale: str) -> str:
    """What takes the linear predictor to the scale that is asked for."""
    link, response = result.spec.family.link, result.spec.response
    if scale not in ("link", "response"):
        raise ModelError(f"`scale` is 'link' or 'response', not {scale!r}.")
    if scale == "link" or result.spec.kind != "gaussian" or isinstance(response, Name):
        return "identity" if scale == "link" else link
    if is_call(response, "log", "sqrt") and len(response.args) == 1 and isinstance(response.args[0], Name):
        return response.function
    raise ModelError(f"Only log(y) and sqrt(y) can be undone, not {deparse(response)}. Use scale='link'.")


def _index(keys: pd.DataFrame) -> pd.Index:
    if keys.shape[1] > 1:
        return pd.MultiIndex.from_frame(keys)
    return pd.Index(keys.iloc[:, 0] if keys.shape[1] else ["overall"])


@dataclass(frozen=True, eq=False)
class MarginalMeans:
    """`rows` has each mean's row of the model matrix and then its offset; `keys` has its values of the variables."""

    result: Result
    method: Method
    rows: Array
    keys: pd.DataFrame
    by: list[str]
    link: str
    level: float

    def _table(self, rows: Array, keys: pd.DataFrame) -> tuple[pd.DataFrame, Array]:
        L = estimable(self.result.design, rows[:, :-1])
        table = t_table(self.method, L, _index(keys), self.level, rows[:, -1])
        return table.assign(estimable=~np.isnan(L).any(axis=1)), L

    @cached_property
    def table(self) -> pd.DataFrame:
        table = self._table(self.rows, self.keys)[0].drop(columns=["statistic", "p_value"])
        return table if self.link == "identity" else on_response_scale(table, self.link)

    @cached_property
    def names(self) -> list[str]:
        """The means within one combination of the by-variables."""
        own = self.keys.drop(columns=self.by)
        count = len(own.drop_duplicates()) if own.shape[1] else 1
        return [" ".join(map(label, row)) for row in own.to_numpy(object)[:count]]

    def _differences(self, pairs: Sequence[tuple[int, int]], adjust: str) -> pd.DataFrame:
        if not pairs:
            raise ModelError("There is one mean only, so there is nothing to compare.")
        sign, unit = "/" if self.link in ("log", "logit") else "-", np.eye(len(self.names))
        weights = np.array([unit[i] - unit[j] for i, j in pairs])
        return self._contrasts(weights, [f"{self.names[i]} {sign} {self.names[j]}" for i, j in pairs], adjust)

    def pairs(self, adjust: str = "tukey", reverse: bool = False) -> pd.DataFrame:
        """Each mean less each later one, or with `reverse` each later one less it, within the by-variables."""
        pairs = list(combinations(range(len(self.names)), 2))
        return self._differences(sorted((j, i) for i, j in pairs) if reverse else pairs, adjust)

    def against(self, control: Any = None, adjust: str = "dunnett") -> pd.DataFrame:
        """Each mean less the control's, which is the first unless it is named."""
        if (name := self.names[0] if control is None else label(control)) not in self.names:
            raise ModelError(f"There is no mean {name!r}. {choices(name, self.names)}")
        at = self.names.index(name)
        return self._differences([(i, at) for i in range(len(self.names)) if i != at], adjust)

    def contrast(self, weights: Mapping[str, Sequence[float]], adjust: str = "none") -> pd.DataFrame:
        """Named contrasts, each with a weight for every mean."""
        if not isinstance(weights, Mapping) or {np.shape(row) for row in weights.values()} != {(len(self.names),)}:
            raise ModelError(f"Give each contrast a name and {len(self.names)} weights, for {', '.join(self.names)}.")
        return self._contrasts(np.array(list(weights.values()), float), list(weights), adjust)

    def _contrasts(self, weights: Array, names: list[str], adjust: str) -> pd.DataFrame:
        count = len(self.names)
        if adjust == "tukey" and len(weights) != count * (count - 1) / 2:
            raise ModelError("Tukey's adjustment is for all pairs. Use 'mvt', 'holm' or 'bonferroni'.")
        if self.link not in ("identity", "log", "logit"):
            raise ModelError(f"Under the {self.link} link, contrasts have no response scale. Use scale='link'.")
        rows = (weights @ self.rows.reshape(-1, count, self.rows.shape[1])).reshape(-1, self.rows.shape[1])
        keys = self.keys[self.by].iloc[::count]
        keys = keys.iloc[np.repeat(np.arange(len(keys)), len(names))]
        table, L = self._table(rows, keys.assign(contrast=names * (len(keys) // len(names)))[["contrast", *self.by]])
        t, df, p, half = table["statistic"].to_numpy(), table["df"].to_numpy(), *np.full((2, len(table)), np.nan)
        for family in np.arange(len(table)).reshape(-1, len(names)):
            if (at := family[np.isfinite(t[family])]).size:
                means = int(weights[at % len(names)].any(axis=0).sum())
                p[at], half[at] = adjusted(
                    adjust, t[at], df[at], L[at] @ np.nan_to_num(self.method.vcov) @ L[at].T, means, self.level
                )
        estimate, half = table["estimate"], half * table["se"]
        table = table.assign(p_value=p, lower=estimate - half, upper=estimate + half)
        table.attrs["method"] = f"{self.method.label}; adjustment: {adjust}"
        return table if self.link == "identity" else on_response_scale(table, "log")

    def __repr__(self) -> str:
        return f"{self.table}\n\n{self.method.label}"


def _variables(spec: str | Sequence[str] | None, result: Result) -> tuple[list[str], list[str]]:
    if not isinstance(spec, str):
        return list(spec or []), []
    if spec in result.design.frame.scope.table:
        return [spec], []
    expr = parse(spec)
    if is_call(expr, "~") and len(expr.args) > 1:
        raise ModelError("Name the variables alone, as in 'treatment | visit', and then call .pairs().")
    expr = expr.args[0] if is_call(expr, "~") else expr
    left, *right = expr.args if is_call(expr, "|") else [expr]
    return list(names_in(left)), [name for part in right for name in names_in(part)]


def marginal_means(
    result: Result, method: Method, spec: Any, by: Any, at: Mapping[str, Any], weights: str, scale: str, level: float
) -> MarginalMeans:
    if weights not in ("equal", "proportional"):
        raise ModelError(f"`weights` is 'equal' or 'proportional', not {weights!r}.")
    own, outer = _variables(spec, result)
    outer = list(dict.fromkeys(outer + _variables(by, result)[0]))
    names = [name for name in dict.fromkeys(own) if name not in outer] + outer
    rows, keys = Grid(result.design, at, names).average(names, weights == "proportional")
    return MarginalMeans(result, method, rows, keys, outer, _link(result, scale), level)
