"""From an R script to a Python one, a statement at a time. Nothing of the script is run."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace

from lmmbridge.errors import LmmBridgeError
from lmmbridge.migration import frames
from lmmbridge.migration.calls import contrast_name
from lmmbridge.migration.constants import fold
from lmmbridge.migration.models import RESULTS, translate
from lmmbridge.migration.scope import DependsOnUntranslated, Scope, Value
from lmmbridge.migration.statements import Statement, split
from lmmbridge.spec.families import FAMILIES
from lmmbridge.spec.specification import CONTRASTS
from lmmbridge.spec.statement import as_python
from lmmbridge.syntax import Call, Constant, Expr, Name, deparse, error_at, is_call, literal, names_in
from lmmbridge.syntax.parser import parse_assignment

_QUIET = ("suppressMessages", "suppressWarnings", "suppressPackageStartupMessages", "invisible")
# After one of these, any name and any option may hold anything.
_ANYTHING = {"source", "sys.source", "load", "assign", "eval", "list2env", "attach", "setwd"}
# What a variable may hold and still be known from the text alone.
_INERT = re.compile(r"[~c:\-]|list|(var|cor|pd)[A-Z]\w+|\w+Control|\w+\.control|mmrm_control|contr\.\w+")


@dataclass(frozen=True)
class Untranslated:
    line: int
    text: str
    reason: str

    def __str__(self) -> str:
        return f"line {self.line}: {self.text.splitlines()[0][:60]}  ({self.reason})"


@dataclass(frozen=True)
class Step:
    """`kind` is that of the lines' value. A fit has its `name`, its R `function`, and Python for its `model`."""

    line: int
    lines: list[str]
    kind: str = ""
    name: str = ""
    function: str = ""
    model: str = ""


@dataclass
class Migration:
    steps: list[Step] = field(default_factory=list)
    untranslated: list[Untranslated] = field(default_factory=list)

    @property
    def code(self) -> str:
        body = re.sub(r"\n{3,}", "\n\n", "\n".join(line for step in self.steps for line in step.lines)).strip()
        imports = [
            line
            for mark, line in (("os.chdir(", "import os\n"), ("pd.DataFrame(", "import pandas as pd\n"))
            if mark in body
        ]
        return "\n".join(['"""Translated from R by lmmbridge."""\n', *imports, "import lmmbridge as lb\n", body, ""])


def _comment(text: str, mark: str = "# ") -> list[str]:
    """Every line of it, by any character that Python takes for the end of one."""
    return [mark + line.replace("\0", " ") for line in text.splitlines()]


def _unpiped(expr: Expr) -> Expr:
    if not isinstance(expr, Call) or expr.function == "~":
        return expr
    expr = replace(expr, args=tuple(map(_unpiped, expr.args)))
    if is_call(expr, "%>%", "|>") and isinstance(step := expr.args[1], Call) and "." not in names_in(step):
        return replace(step, args=(expr.args[0], *step.args), tags=(None, *step.tags))
    return expr.args[0] if is_call(expr, *_QUIET) and len(expr.args) == 1 else expr


def _is_inert(expr: Expr) -> bool:
    if not isinstance(expr, Call):
        return isinstance(expr, Constant) or expr.name in ("T", "F", *FAMILIES) or expr.name.startswith("contr.")
    return expr.function == "~" or (
        bool(_INERT.fullmatch(expr.function) or expr.function in FAMILIES) and all(map(_is_inert, expr.args))
    )


def _column(target: Expr | None) -> tuple[Name, str] | None:
    if is_call(target, "$", "[[") and isinstance(data := target.args[0], Name):
        column = target.args[1]
        if target.function == "$" or (isinstance(column, Constant) and isinstance(column.value, str)):
            return data, column.name if isinstance(column, Name) else literal(column, "")
    return None


class _Translator:
    def __init__(self) -> None:
        self.scope, self.migration, self.volatile = Scope(), Migration(), set[str]()

    def _command(self, expr: Call) -> list[str] | None:
        """A call that is made for its effect on the session."""
        scope, tagged = self.scope, dict(zip(expr.tags, expr.args))
        words = [deparse(arg).strip('"`') for tag, arg in zip(expr.tags, expr.args) if not tag]
        if expr.function in ("library", "require", "set.seed") or deparse(expr) == "rm(list = ls())":
            scope.packages += words[:1] * (expr.function in ("library", "require"))
            return []
        if expr.function == "data" and words and set(tagged) <= {None, "package"}:
            packages = [literal(tagged["package"], "")] if "package" in tagged else scope.packages[::-1]
            return [scope.bind(name, frames.packaged(scope, name, packages)) for name in words]
        if expr.function == "options" and None not in tagged and not {"na.action", "stringsAsFactors"} & set(tagged):
            if "contrasts" in tagged:
                kinds = frames.constant(fold(tagged["contrasts"], scope.constants))
                if (
                    not isinstance(kinds, list)
                    or kinds[1:] != ["contr.poly"]
                    or kinds[0].removeprefix("contr.") not in CONTRASTS
                ):
                    raise error_at(expr, "Only named contrasts, with contr.poly for ordered factors, are translated.")
                scope.contrasts = kinds[0].removeprefix("contr.")
            return []
        if expr.function == "setwd" and len(expr.args) == 1:
            return [f"os.chdir({as_python(literal(fold(expr.args[0], scope.constants), ''))})"]
        if expr.function == "load" and len(expr.args) == 1 and not (scope.values or scope.constants or scope.workspace):
            scope.workspace = literal(expr.args[0], "")
            return []
        return None

    def _set_column(self, data: Name, column: str, expr: Expr) -> list[str]:
        scope = self.scope
        source = frames.frame(scope, data)
        if is_call(expr, *RESULTS):
            code = translate(scope, expr).code
        else:
            code = (
                f"lb.r.evaluate({as_python(deparse(scope.on_columns(expr, source, data, bare=False)))}, {source.code})"
            )
        scope.values[data.name] = replace(frames.with_column(source, column), kind=scope.values[data.name].kind)
        return [f"{source.code}[{as_python(column)}] = {code}"]

    def _step(self, line: int, target: Expr | None, expr: Expr) -> Step:
        scope = self.scope
        if column := _column(target):
            return Step(line, self._set_column(*column, expr), "frame")
        if is_call(target, "contrasts") and len(target.args) == 1 and (column := _column(target.args[0])):
            source = frames.frame(scope, column[0])
            scope.values[column[0].name] = replace(
                source, contrasts=source.contrasts | {column[1]: contrast_name(fold(expr, scope.constants))}
            )
            return Step(line, [])
        if target is None and isinstance(expr, Call) and (lines := self._command(expr)) is not None:
            return Step(line, lines, "frame")
        if not isinstance(target, Name | None):
            raise error_at(target, "This kind of assignment has no translation.")
        if target and _is_inert(folded := fold(expr, scope.constants)):
            scope.values.pop(target.name, None)
            scope.constants[target.name] = folded
            return Step(line, [])
        value = translate(scope, expr)
        copies = value.kind == "frame" and value.code.isidentifier()
        code = (
            scope.bind(target.name, replace(value, code=value.code + ".copy()" * copies))
            if target
            else f"print({value.code}{'.summary()' * (value.kind == 'fit')})"
        )
        if value.call and value.model and not value.code.isidentifier():
            return Step(
                line, [code], "fit", target.name if target else value.call.function, value.call.function, value.model
            )
        return Step(line, [code], value.kind if target else "")

    def _give_up(self, statement: Statement, target: Expr | None, reason: str) -> Step:
        """Whatever the statement may have changed must stop any code that uses it."""
        scope, (names, later) = self.scope, statement.assigned()
        self.migration.untranslated.append(Untranslated(statement.line, statement.text, reason))
        lines = [*_comment(f"NOT TRANSLATED (line {statement.line}): {reason}"), *_comment(statement.text, "#   ")]
        self.volatile |= later
        called = {word for word, after in zip(statement.tokens, statement.tokens[1:]) if after == "("}
        if called & _ANYTHING or (
            "options" in called and {"contrasts", "na.action", "stringsAsFactors"} & set(statement.tokens)
        ):
            scope.blocked = f"Line {statement.line} was not translated, and may have changed anything."
            names |= {*scope.values, *scope.constants}
        column = _column(target.args[0] if isinstance(target, Call) and not _column(target) and target.args else target)
        if (
            column
            and names == {column[0].name}
            and (source := scope.values.get(column[0].name))
            and source.kind == "frame"
        ):
            scope.values[column[0].name], names = replace(source, lacks=source.lacks | {column[1]}), set()
            lines.append(f'{source.code} = {source.code}.drop(columns={as_python(column[1])}, errors="ignore")')
        lines += [
            scope.bind(name, Value("unknown", f"lb.r.Untranslated(line={statement.line})"))
            for name in sorted(names | self.volatile)
        ]
        return Step(statement.line, lines, "frame")

    def add(self, statement: Statement) -> None:
        if not statement.tokens:
            self.migration.steps.append(Step(statement.line, _comment(statement.text[1:], "#") or [statement.text]))
            return
        target, stop = None, []
        try:
            target, expr = parse_assignment(statement.text)
            step = self._step(statement.line, target, _unpiped(expr))
        except LmmBridgeError as error:
            reason = "Its syntax has no translation." if str(error).startswith("Syntax") else str(error).split("\n")[0]
            step = self._give_up(statement, target, reason)
            stop = [f"lb.r.Untranslated(line={statement.line}).stop()"] * isinstance(error, DependsOnUntranslated)
        needs, self.scope.before = list(dict.fromkeys(self.scope.before)), []
        self.migration.steps += [Step(statement.line, needs, "frame"), step, Step(statement.line, stop)]


def migrate(script: str) -> Migration:
    """The Python for an R script's model code, in `.code`, and what was left as a comment, in `.untranslated`."""
    translator = _Translator()
    for statement in split(script.replace("\r\n", "\n").replace("\r", "\n")):
        translator.add(statement)
    return translator.migration
