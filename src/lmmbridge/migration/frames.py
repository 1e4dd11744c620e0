"""Python for the R that reads and reshapes data frames."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import Any

from lmmbridge.migration.constants import fold
from lmmbridge.migration.scope import DependsOnUntranslated, Scope, Value
from lmmbridge.spec.statement import as_python
from lmmbridge.syntax import (
    Call,
    Constant,
    Expr,
    Name,
    call,
    deparse,
    error_at,
    is_call,
    literal,
    match_arguments,
    number,
)

_READ = {"read.csv": (",", "."), "read.csv2": (";", ","), "read.delim": ("\t", "."), "read.table": ("", ".")}
_ANY_FORMAT = ("readRDS", "read_rds", "read_csv", "read_tsv", "read_excel", "read_xlsx", "read_parquet")


def constant(expr: Expr) -> Any:
    """A number, a string or a logical, or a list of them."""
    if is_call(expr, "c"):
        return [
            value
            for arg in expr.args
            for found in [constant(arg)]
            for value in (found if isinstance(found, list) else [found])
        ]
    if is_call(expr, ":") and 0 <= (count := number(expr.args[1]) - number(expr.args[0])) < 1000:
        return [number(expr.args[0]) + step for step in range(int(count) + 1)]
    value = expr.value if isinstance(expr, Constant) and isinstance(expr.value, str | bool) else number(expr)
    if isinstance(value, float) and not abs(value) < float("inf"):
        raise error_at(expr, "Only finite numbers can be written out.")
    return value


def _read_table(scope: Scope, expr: Call) -> Value:
    names = {
        "sep": "sep",
        "dec": "decimal",
        "na.strings": "na_strings",
        "stringsAsFactors": "factors",
        "check.names": "check_names",
    }
    given = match_arguments(fold(expr, scope.constants), ["file", "header", *names])  # type: ignore[arg-type]
    if "file" not in given or not literal(given.pop("header", None), expr.function != "read.table"):
        raise error_at(expr, "Only a file with a header can be read.")
    options: dict[str, Any] = dict(zip(("sep", "decimal"), _READ[expr.function]))
    options = {key: value for key, value in options.items() if value != {"sep": ",", "decimal": "."}[key]}
    path = literal(given.pop("file"), "")
    options |= {
        names[key]: literal(arg, False) if key in ("stringsAsFactors", "check.names") else constant(arg)
        for key, arg in given.items()
    }
    return Value(
        "frame", f"lb.r.read_csv({', '.join([as_python(path), *(f'{k}={as_python(v)}' for k, v in options.items())])})"
    )


def _read_any(scope: Scope, expr: Call) -> Value:
    if len(expr.args) != 1:
        raise error_at(expr, f"{expr.function}() is translated with its file alone.")
    return Value("frame", f"lb.read_data({as_python(literal(fold(expr.args[0], scope.constants), ''))})")


def _literal_frame(scope: Scope, expr: Call) -> Value:
    if not expr.args or not all(expr.tags):
        raise error_at(expr, "Only a frame of named constants can be written out.")
    columns = {tag: constant(fold(arg, scope.constants)) for tag, arg in zip(expr.tags, expr.args)}
    alone = not any(isinstance(column, list) for column in columns.values())
    return Value("frame", f"pd.DataFrame({as_python([columns] if alone else columns)})")


def _source(scope: Scope, expr: Call) -> Value:
    if not expr.args or expr.tags[0] not in (None, "x", "data", ".data", "object"):
        raise error_at(expr, f"{expr.function}() needs its frame first.")
    return frame(scope, expr.args[0])


def _rows(source: Value, condition: Expr) -> Value:
    return replace(source, code=f"lb.r.subset({source.code}, {as_python(deparse(condition))})")


def _subset(scope: Scope, expr: Call) -> Value:
    source, allowed = _source(scope, expr), (None, "subset")
    if (
        len(expr.args) < 2
        or any(tag not in allowed for tag in expr.tags[1:])
        or (expr.function == "subset" and len(expr.args) > 2)
    ):
        raise error_at(expr, f"{expr.function}() is translated with conditions alone.")
    conditions = [scope.on_columns(arg, source, expr.args[0]) for arg in expr.args[1:]]
    return _rows(
        source,
        conditions[0] if len(conditions) == 1 else reduce(partial(call, "&"), (call("(", c) for c in conditions)),
    )


def _complete(scope: Scope, expr: Call) -> Value:
    if (source := _source(scope, expr)).lacks or len(expr.args) > 1:
        raise error_at(expr, "Which rows are complete depends on columns that were not translated.")
    return replace(source, code=f"{source.code}.dropna()")


def _index(scope: Scope, expr: Call) -> Value:
    if len(expr.args) != 3 or expr.args[2] != Constant(None):
        raise error_at(expr, "Only d[condition, ] is translated.")
    data, rows = (
        expr.args[0],
        expr.args[1].args[0] if is_call(expr.args[1], "which") and expr.args[1].args else expr.args[1],
    )
    if rows == call("complete.cases", data):
        return _complete(scope, expr.args[1])  # type: ignore[arg-type]
    return _rows(source := frame(scope, data), scope.on_columns(rows, source, data, bare=False))


def with_column(source: Value, name: str) -> Value:
    """What is known of a frame once this column is new."""
    return replace(
        source, contrasts={k: v for k, v in source.contrasts.items() if k != name}, lacks=source.lacks - {name}
    )


def _transform(scope: Scope, expr: Call) -> Value:
    source = found = _source(scope, expr)
    if not all(tag and not tag.startswith(".") for tag in expr.tags[1:]):
        raise error_at(expr, f"{expr.function}() is translated with named columns alone.")
    columns = [
        (str(tag), deparse(scope.on_columns(arg, source, expr.args[0])))
        for tag, arg in zip(expr.tags[1:], expr.args[1:])
    ]
    # mutate() lets a column use the ones before it, and transform() does not.
    for step in [dict([item]) for item in columns] if expr.function == "mutate" else [dict(columns)]:
        found = replace(reduce(with_column, step, found), code=f"lb.r.transform({found.code}, {as_python(step)})")
    return found


def _droplevels(scope: Scope, expr: Call) -> Value:
    if len(expr.args) > 1:
        raise error_at(expr, "droplevels() is translated with its frame alone.")
    return replace(source := _source(scope, expr), code=f"lb.r.droplevels({source.code})", contrasts={})


FRAMES: dict[str, Callable[[Scope, Call], Value]] = {
    **dict.fromkeys(_READ, _read_table),
    **dict.fromkeys(_ANY_FORMAT, _read_any),
    **dict.fromkeys(["as.data.frame", "as_tibble", "("], _source),
    **dict.fromkeys(["subset", "filter"], _subset),
    **dict.fromkeys(["na.omit", "drop_na"], _complete),
    **dict.fromkeys(["transform", "mutate"], _transform),
    "data.frame": _literal_frame,
    "droplevels": _droplevels,
    "[": _index,
}


def packaged(scope: Scope, name: str, packages: list[str]) -> Value:
    return Value("frame", f"lb.r.data({', '.join(map(as_python, [name, *packages]))})")


def frame(scope: Scope, expr: Expr) -> Value:
    if isinstance(expr, Name) and expr.name not in scope.constants:
        if expr.name not in scope.values:  # it can only be a package's data set, or come from a loaded workspace
            if scope.blocked:
                raise DependsOnUntranslated(scope.blocked)
            loaded = scope.workspace and Value(
                "frame", f"lb.read_data({as_python(scope.workspace)}, {as_python(expr.name)})"
            )
            scope.before.append(scope.bind(expr.name, loaded or packaged(scope, expr.name, scope.packages[::-1])))
        if scope.values[expr.name].kind in ("frame", "unknown"):
            return replace(scope.values[expr.name], kind="frame")
    if isinstance(expr, Call) and expr.function in FRAMES and not scope.is_unknown(expr.function):
        return FRAMES[expr.function](scope, expr)
    raise error_at(expr, f"{deparse(expr)[:60]} is not a data frame that can be translated.")
