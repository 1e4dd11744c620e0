"""What each of a script's names holds at one point in it, as far as reading it can tell."""

from __future__ import annotations

import builtins
import keyword
import re
import unicodedata
from dataclasses import dataclass, field, replace
from typing import Literal

from lmmbridge.design.functions import FUNCTIONS
from lmmbridge.errors import FormulaError
from lmmbridge.spec.statement import as_python
from lmmbridge.syntax import Call, Constant, Expr, Name, deparse, error_at, is_call

_TAKEN = {"lb", "pd", "os", *keyword.kwlist, *dir(builtins)}


class DependsOnUntranslated(FormulaError):
    """The statement has a translation, but needs what an earlier one made."""


@dataclass(frozen=True)
class Value:
    """Python for an object.

    A frame has the `contrasts` set on its factors, and the columns that it `lacks` for want of a translation.
    A fit has its R `call`, and the Python for its `model`.
    """

    kind: Literal["frame", "fit", "means", "result", "unknown"]
    code: str = ""
    contrasts: dict[str, str] = field(default_factory=dict)
    lacks: frozenset[str] = frozenset()
    call: Call | None = None
    model: str = ""


@dataclass
class Scope:
    """`before` has the lines that the current statement needs first. `blocked` says why no model can follow."""

    values: dict[str, Value] = field(default_factory=dict)
    constants: dict[str, Expr] = field(default_factory=dict)
    python: dict[str, str] = field(default_factory=dict)
    packages: list[str] = field(default_factory=list)
    before: list[str] = field(default_factory=list)
    contrasts: str = "treatment"
    workspace: str | None = None
    blocked: str = ""

    def identifier(self, name: str) -> str:
        if name not in self.python:
            word = re.sub(r"\W", "_", unicodedata.normalize("NFKC", name))
            word = (
                word
                if word.isidentifier() and not word.startswith("_")
                else "r_" + re.sub(r"\W", "_", word, flags=re.ASCII)
            )
            while word in _TAKEN or word in self.python.values():
                word += "_"
            self.python[name] = word
        return self.python[name]

    def bind(self, name: str, value: Value) -> str:
        self.constants.pop(name, None)
        self.values[name] = replace(value, code=self.identifier(name))
        return f"{self.identifier(name)} = {value.code}"

    def is_unknown(self, name: str) -> bool:
        return name in self.values and self.values[name].kind == "unknown"

    def on_columns(
        self, expr: Expr, frame: Value, data: Expr | None, bare: bool = True, functions: bool = True
    ) -> Expr:
        """An expression of the frame's columns: d$x becomes x, and the script's own constants are filled in.

        `bare` says that a column may be named without the d$. `functions` checks that lmmbridge has each function.
        """
        if is_call(expr, "$") and expr.args[0] == data:
            return expr.args[1]
        if (
            is_call(expr, "[[")
            and expr.args[0] == data
            and isinstance(column := self.constants.get(deparse(expr.args[1]), expr.args[1]), Constant)
            and isinstance(column.value, str)
        ):
            return Name(column.value)
        if is_call(expr, "with") and len(expr.args) == 2 and expr.args[0] == data:
            return self.on_columns(expr.args[1], frame, data)
        if isinstance(expr, Call):
            if (
                self.is_unknown(expr.function)
                or expr.function in ("$", "[", "[[")
                or (functions and expr.function not in FUNCTIONS)
            ):
                raise error_at(expr, f"{deparse(expr)[:60]} has no translation.")
            return replace(expr, args=tuple(self.on_columns(arg, frame, data, bare, functions) for arg in expr.args))
        if isinstance(expr, Name) and expr.name in self.constants:
            if bare:  # R would take a column of that name first
                self.before.append(f"lb.r.check_absent({as_python(expr.name)}, {frame.code})")
            return (
                self.on_columns(self.constants[expr.name], frame, None, bare, functions)
                if not is_call(self.constants[expr.name], "~")
                else expr
            )
        if isinstance(expr, Name) and self.is_unknown(expr.name) and not bare:
            raise DependsOnUntranslated(f"It depends on {expr.name}, which was not translated.")
        if isinstance(expr, Name) and not bare and expr.name not in ("pi", "T", "F"):
            raise error_at(expr, f"What {expr.name} holds is not known without running the script.")
        return expr
