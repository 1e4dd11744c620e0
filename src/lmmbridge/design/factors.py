"""The R functions that make and reorder factors."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lmmbridge.arrays import Array
from lmmbridge.design.groups import group_by
from lmmbridge.design.scope import Function, Scope
from lmmbridge.design.values import Factor, Value, as_factor, missing
from lmmbridge.errors import DataError, choices
from lmmbridge.syntax import Call, Constant, Expr, deparse, error_at, literal, match_arguments


def required(expr: Call, parameters: Sequence[str], count: int = 1) -> dict[str, Expr]:
    """A call's arguments, of which the first `count` must be there."""
    given = match_arguments(expr, parameters)
    if absent := [name for name in parameters[:count] if name not in given]:
        raise error_at(expr, f"{expr.function}() needs its argument {absent[0]!r}.")
    return given


def as_text(value: Array | Factor) -> Factor:
    factor = as_factor(value)
    return Factor(factor.codes, np.array(factor.labels, object), origin="text")


def _words(scope: Scope, expr: Expr) -> list[str]:
    factor = as_factor(scope.vector(expr))
    return [factor.labels[code] for code in factor.codes if code >= 0]


def _with_levels(factor: Factor, words: Sequence[str]) -> Factor:
    place = {word: i for i, word in enumerate(words)}
    return Factor(
        np.array([*(place.get(word, -1) for word in factor.labels), -1])[factor.codes], np.array(words, object)
    )


def _factor(scope: Scope, expr: Call) -> Value:
    given = required(expr, ["x"] if expr.function.startswith(("as.", "drop")) else ["x", "levels", "labels", "ordered"])
    factor = as_factor(scope.vector(given["x"])).in_order()
    ordered = literal(given.get("ordered"), factor.ordered or expr.function.endswith("ordered"))
    if "levels" in given:
        if len(set(words := _words(scope, given["levels"]))) < len(words):
            raise error_at(given["levels"], "A level is listed twice.")
        factor = _with_levels(factor, words)
    elif not expr.function.startswith("as."):
        factor = factor.compact()
    if "labels" in given:
        old, new = scope.remember(expr, lambda: factor.labels), _words(scope, given["labels"])
        if len(new) != len(old):
            raise error_at(given["labels"], f"There are {len(new)} labels for {len(old)} levels.")
        factor = _with_levels(Factor(_with_levels(factor, old).codes, np.array(new, object)), list(dict.fromkeys(new)))
    return replace(factor, ordered=ordered, origin="factor")


def _relevel(scope: Scope, expr: Call) -> Value:
    given = required(expr, ["x", "ref"], 2)
    factor, ref = scope.vector(given["x"]), given["ref"]
    if not isinstance(factor, Factor) or factor.ordered:
        raise DataError(f"relevel() needs an unordered factor: write factor({deparse(given['x'])}, ordered = FALSE).")
    factor = factor.in_order()

    def learn() -> str:
        if isinstance(ref, Constant) and not isinstance(ref.value, str):  # as in R, a number is a position
            if ref.value not in range(1, len(factor.levels) + 1):
                raise error_at(ref, f"A number is a position, from 1 to {len(factor.levels)}. Quote a level's name.")
            return factor.labels[int(ref.value or 0) - 1]
        if (word := literal(ref, "")) not in factor.labels:
            raise DataError(f"{deparse(given['x'])} has no level {word!r}. {choices(word, factor.labels)}")
        return word

    first = scope.remember(expr, learn)
    order = sorted(range(len(factor.levels)), key=lambda i: factor.labels[i] != first)
    return replace(factor.keeping(order), origin="factor")


def cross(values: Sequence[Array | Factor], separator: str, first_fastest: bool) -> Factor:
    """One level for each combination that occurs."""
    if len({len(value) for value in values}) != 1:
        raise DataError("An interaction takes one or more variables of the same length.")
    factors = [as_factor(value).in_order() for value in values]
    known = ~np.any([missing(factor) for factor in factors], axis=0)
    codes = np.full(len(known), -1)
    if not known.any():
        return Factor(codes, np.empty(0, object))
    groups = group_by([factor[known] for factor in (factors[::-1] if first_fastest else factors)])
    codes[known] = groups.codes
    parts = [np.array(part.labels, object)[part.codes] for part in groups.keys]
    words = [separator.join(row) for row in zip(*(parts[::-1] if first_fastest else parts))]
    return Factor(codes, np.array(words, object))


def _interaction(scope: Scope, expr: Call) -> Value:
    options = {tag: arg for tag, arg in zip(expr.tags, expr.args) if tag in ("drop", "sep", "lex.order")}
    values = [scope.vector(arg) for tag, arg in zip(expr.tags, expr.args) if tag not in options]
    return cross(values, literal(options.get("sep"), "."), not literal(options.get("lex.order"), False))


FACTOR_FUNCTIONS: dict[str, Function] = {
    **dict.fromkeys(["factor", "as.factor", "ordered", "as.ordered", "droplevels"], _factor),
    "as.character": lambda scope, expr: as_text(scope.vector(required(expr, ["x"])["x"])),
    "relevel": _relevel,
    "interaction": _interaction,
}
