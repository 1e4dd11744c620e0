"""The R functions that a model may use on numbers and logicals."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from scipy import special

from lmmbridge.arrays import Array
from lmmbridge.design import bases
from lmmbridge.design.factors import FACTOR_FUNCTIONS, as_text, cross, required
from lmmbridge.design.scope import Function, Scope, as_numbers, is_number
from lmmbridge.design.values import Factor, Matrix, Value, logical, missing, text
from lmmbridge.errors import DataError
from lmmbridge.syntax import Call, Constant, Expr, Name, deparse, error_at, literal, number

MAX_BASIS = 200
MAX_RANGE = 10_000_000


def _same_length(expr: Call, *values: Any) -> None:
    if len({len(value) for value in values} - {1}) > 1:
        raise error_at(expr, "The two sides have different lengths. To match several values, use %in%.")


def _operands(scope: Scope, expr: Call) -> list[Array]:
    if not expr.args or any(expr.tags):
        raise error_at(expr, f"{expr.function}() takes one or more unnamed arguments.")
    values = [scope.numbers(arg) for arg in expr.args]
    _same_length(expr, *values)
    return values


def _fold(operation: Callable[[Array, Array], Array]) -> Function:
    def evaluate(scope: Scope, expr: Call) -> Value:
        values = _operands(scope, expr)
        return -values[0] if expr.function == "-" and len(values) == 1 else reduce(operation, values)

    return evaluate


def _power(x: Array, y: Array) -> Array:
    result: Array = x ** (y[0] if len(y) == 1 else y)
    return result


def _elementwise(operation: Callable[[Array], Array]) -> Function:
    return lambda scope, expr: operation(scope.numbers(required(expr, ["x"])["x"]))


def _log(scope: Scope, expr: Call) -> Value:
    given = required(expr, ["x", "base"])
    logarithm: Array = np.log(scope.numbers(given["x"]))
    return logarithm / np.log(_scalar(scope, given["base"])) if "base" in given else logarithm


def _round(scope: Scope, expr: Call) -> Value:
    given = required(expr, ["x", "digits"])
    digits = _whole(given.get("digits"), 0, lowest=-MAX_BASIS)
    return np.round(scope.numbers(given["x"]), digits)


def _scalar(scope: Scope, expr: Expr) -> float:
    if len(value := scope.numbers(expr)) != 1:
        raise error_at(expr, f"Expected one number, not {deparse(expr)}.")
    return float(value[0])


def _whole(expr: Expr | None, default: int, lowest: int = 1) -> int:
    if expr is None:
        return default
    if not (value := number(expr)).is_integer() or not lowest <= value <= MAX_BASIS:
        raise error_at(expr, f"Expected a whole number from {lowest} to {MAX_BASIS}.")
    return int(value)


def _summary(operation: Callable[[Array], Any]) -> Function:
    def evaluate(scope: Scope, expr: Call) -> Value:
        given = required(expr, ["x", "na.rm"])

        def learn() -> Array:
            x = scope.numbers(given["x"])
            if np.isnan(x).all() or (np.isnan(x).any() and not literal(given.get("na.rm"), False)):
                raise DataError(f"{deparse(expr)} is missing, because some of its values are. Add na.rm = TRUE.")
            return np.array([operation(x[~np.isnan(x)])], float)

        return scope.remember(expr, learn)

    return evaluate


def _is_categorical(value: Array | Factor) -> bool:
    return isinstance(value, Factor) and value.origin != "logical"


def _comparable(expr: Call, values: list[Array | Factor], by_order: bool) -> list[Array]:
    """Numbers that compare as the values do. Beside a factor or text, a number is compared as it is spelt."""
    if not any(map(_is_categorical, values)):
        whole = [value for value in values if isinstance(value, np.ndarray)]
        return whole if len(whole) == len(values) else [as_numbers(value, expr) for value in values]
    factors = [as_text(value) for value in values]
    known = next((value.labels for value in values if isinstance(value, Factor) and value.ordered), None)
    if by_order and (known is None or any(set(factor.labels) - set(known) for factor in factors)):
        raise error_at(expr, f"'{expr.function}' needs numbers, or an ordered factor and one of its levels.")
    places = {word: i for i, word in enumerate(dict.fromkeys((known or []) + [w for f in factors for w in f.labels]))}
    return [np.array([*(places[word] for word in factor.labels), np.nan])[factor.codes] for factor in factors]


def _comparison(operation: Callable[[Array, Array], Array]) -> Function:
    def evaluate(scope: Scope, expr: Call) -> Value:
        values = [scope.vector(arg) for arg in required(expr, ["x", "y"], 2).values()]
        _same_length(expr, *values)
        left, right = _comparable(expr, values, expr.function not in ("==", "!="))
        return logical(operation(left, right), np.isnan(left) | np.isnan(right))

    return evaluate


def _member(scope: Scope, expr: Call) -> Value:
    left, right = _comparable(expr, [scope.vector(arg) for arg in required(expr, ["x", "y"], 2).values()], False)
    return logical(np.isin(left, right) | (np.isnan(left) & np.isnan(right).any()))


def _connective(decider: bool) -> Function:
    """& and |: one operand that equals the decider settles it, even if another is missing."""

    def evaluate(scope: Scope, expr: Call) -> Value:
        values = np.array(np.broadcast_arrays(*_operands(scope, expr)))
        settled = (((values != 0) == decider) & ~np.isnan(values)).any(axis=0)
        return logical(settled == decider, ~settled & np.isnan(values).any(axis=0))

    return evaluate


def _not(scope: Scope, expr: Call) -> Value:
    value = scope.numbers(required(expr, ["x"])["x"])
    return logical(value == 0, np.isnan(value))


def _joined(expr: Call, values: list[Array | Factor]) -> Array | Factor:
    if all(isinstance(value, Factor) and value.origin == "logical" for value in values):
        joined = np.concatenate([as_numbers(value, expr) for value in values])
        return logical(joined == 1, np.isnan(joined))
    if not any(map(_is_categorical, values)):
        return np.concatenate([as_numbers(value, expr) for value in values])
    return text(np.concatenate([np.array([*f.labels, None], object)[f.codes] for f in map(as_text, values)]))


def _combine(scope: Scope, expr: Call) -> Value:
    return _joined(expr, [scope.vector(arg) for arg in expr.args]) if expr.args else np.empty(0)


def _ifelse(scope: Scope, expr: Call) -> Value:
    given = required(expr, ["test", "yes", "no"], 3)
    test, yes, no = scope.numbers(given["test"]), scope.vector(given["yes"]), scope.vector(given["no"])
    _same_length(expr, test, yes, no)
    if any(isinstance(value, Factor) and value.origin == "factor" for value in (yes, no)):
        raise error_at(expr, "R's ifelse() turns a factor into its codes. Wrap the factor in as.character().")
    rows = np.arange(len(test))
    chosen = _joined(expr, [yes, no])[np.where(test != 0, rows % len(yes), len(yes) + rows % len(no))]
    if isinstance(chosen, Factor):
        return Factor(np.where(np.isnan(test), -1, chosen.codes), chosen.levels, origin=chosen.origin)
    return np.where(np.isnan(test), np.nan, chosen)


def _colon(scope: Scope, expr: Call) -> Value:
    ends = required(expr, ["from", "to"], 2).values()
    if all(isinstance(scope.value(end), Factor) for end in ends):
        return cross([scope.vector(end) for end in ends], ":", first_fastest=False)
    first, last = (_scalar(scope, end) for end in ends)
    if not abs(last - first) < MAX_RANGE:
        raise error_at(expr, f"A range has at most {MAX_RANGE:,} values.")
    return first + np.copysign(np.arange(int(abs(last - first) + 1e-10) + 1), last - first)


def _as_numeric(scope: Scope, expr: Call) -> Value:
    value = scope.vector(required(expr, ["x"])["x"])
    if isinstance(value, Factor) and value.origin == "text":
        result = np.array([*(float(word) if is_number(word) else np.nan for word in value.labels), np.nan])[value.codes]
    elif isinstance(value, Factor) and value.origin == "factor":
        places = scope.remember(expr, lambda: {word: i + 1.0 for i, word in enumerate(value.labels)})
        result = np.array([*(places.get(word, np.nan) for word in value.labels), np.nan])[value.codes]
    else:
        result = as_numbers(value, expr)
    return np.trunc(result) if expr.function == "as.integer" else result


def _cbind(scope: Scope, expr: Call) -> Value:
    columns = [scope.numbers(arg) for arg in expr.args]
    if not columns:
        raise error_at(expr, "cbind() needs columns.")
    _same_length(expr, *columns)
    names = [tag or (arg.name if isinstance(arg, Name) else "") for tag, arg in zip(expr.tags, expr.args)]
    suffixes = names if any(names) else [str(i + 1) for i in range(len(names))]
    return Matrix(np.array(np.broadcast_arrays(*columns)), tuple(suffixes))


def _basis(parameters: list[str], learn: Callable[[Scope, dict[str, Expr], Array], bases.Basis]) -> Function:
    def evaluate(scope: Scope, expr: Call) -> Value:
        given = required(expr, parameters)
        x = scope.numbers(given["x"])
        if np.isinf(x).any() or np.isnan(x).all():
            raise DataError(f"{deparse(expr)} needs finite values.")
        columns = scope.remember(expr, lambda: learn(scope, given, x[~np.isnan(x)]))(x)
        return Matrix(columns, tuple(str(i + 1) for i in range(len(columns))))

    return evaluate


def _scale(scope: Scope, given: dict[str, Expr], x: Array) -> bases.Basis:
    def setting(name: str, learnt: float, off: float) -> float:
        expr = given.get(name, Constant(True))
        if isinstance(scope.value(expr), Factor):
            return learnt if literal(expr, True) else off
        return _scalar(scope, expr)

    centre = setting("center", x.mean(), 0.0)
    spread = setting("scale", np.sqrt(np.sum((x - centre) ** 2) / max(len(x) - 1, 1)), 1.0)
    if spread == 0 or (np.ptp(x) == 0 and "scale" not in given):
        raise DataError(f"{deparse(given['x'])} is constant, so it cannot be scaled.")
    return lambda points: ((points - centre) / spread)[None]


def _poly(scope: Scope, given: dict[str, Expr], x: Array) -> bases.Basis:
    degree = _whole(given.get("degree"), 1)
    if literal(given.get("raw"), False):
        return lambda points: points ** np.arange(1, degree + 1)[:, None]
    return bases.orthogonal_polynomials(x, degree)


def _knots(scope: Scope, given: dict[str, Expr], x: Array, without_knots: int) -> tuple[Array, Array]:
    boundary = np.array([x.min(), x.max()])
    if "Boundary.knots" in given and len(boundary := np.sort(scope.numbers(given["Boundary.knots"]))) != 2:
        raise error_at(given["Boundary.knots"], "Boundary.knots takes two numbers.")
    if "knots" in given:
        return scope.numbers(given["knots"]), boundary
    return bases.inner_knots(x, _whole(given.get("df"), 0) - without_knots, boundary), boundary


def _ns(scope: Scope, given: dict[str, Expr], x: Array) -> bases.Basis:
    intercept = literal(given.get("intercept"), False)
    return bases.natural_splines(*_knots(scope, given, x, 1 + intercept), intercept)


def _bs(scope: Scope, given: dict[str, Expr], x: Array) -> bases.Basis:
    intercept, degree = literal(given.get("intercept"), False), _whole(given.get("degree"), 3)
    return bases.b_splines(*_knots(scope, given, x, degree + intercept), degree, intercept)


_ELEMENTWISE: dict[str, Any] = {
    **{name: getattr(np, name) for name in ("exp", "expm1", "log2", "log10", "log1p", "sqrt", "abs", "sign")},
    **{name: getattr(np, name) for name in ("floor", "trunc", "sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    "ceiling": np.ceil,
    "qlogis": special.logit,
    "plogis": special.expit,
    "qnorm": special.ndtri,
}
_FOLDS: dict[str, Any] = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "^": _power}
_FOLDS |= {"%%": np.mod, "%/%": np.floor_divide, "pmin": np.minimum, "pmax": np.maximum}
_SUMMARIES: dict[str, Any] = {"mean": np.mean, "median": np.median, "min": np.min, "max": np.max, "sum": np.sum}
_SUMMARIES |= {"sd": lambda x: np.std(x, ddof=1), "var": lambda x: np.var(x, ddof=1)}
_COMPARISONS: dict[str, Any] = {"==": np.equal, "!=": np.not_equal, "<": np.less, ">": np.greater}
_COMPARISONS |= {"<=": np.less_equal, ">=": np.greater_equal}

FUNCTIONS: dict[str, Function] = {
    **dict.fromkeys(["(", "I", "offset"], lambda scope, expr: scope.value(required(expr, ["x"])["x"])),
    **{name: _fold(operation) for name, operation in _FOLDS.items()},
    **{name: _comparison(operation) for name, operation in _COMPARISONS.items()},
    **{name: _elementwise(operation) for name, operation in _ELEMENTWISE.items()},
    **{name: _summary(operation) for name, operation in _SUMMARIES.items()},
    **dict.fromkeys(["as.numeric", "as.double", "as.integer"], _as_numeric),
    **FACTOR_FUNCTIONS,
    "&": _connective(False),
    "|": _connective(True),
    "!": _not,
    "%in%": _member,
    ":": _colon,
    "c": _combine,
    "cbind": _cbind,
    "ifelse": _ifelse,
    "is.na": lambda scope, expr: logical(missing(scope.vector(required(expr, ["x"])["x"]))),
    "log": _log,
    "round": _round,
    "scale": _basis(["x", "center", "scale"], _scale),
    "poly": _basis(["x", "degree", "raw"], _poly),
    "ns": _basis(["x", "df", "knots", "intercept", "Boundary.knots"], _ns),
    "bs": _basis(["x", "df", "knots", "degree", "intercept", "Boundary.knots"], _bs),
}
