"""Stand-alone R scripts, in the user's own names. Every name and label is quoted by the deparser."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from lmmbridge.design import Design
from lmmbridge.design.frame import variables
from lmmbridge.engines import scripts
from lmmbridge.spec import Source, describe, sources
from lmmbridge.syntax import Constant, Name, deparse


def literal(value: Any) -> str:
    if isinstance(value, float) and float(f"{value:.15g}") != value:
        return repr(float(value))
    return deparse(Constant(value if isinstance(value, str | bool) else float(value)))


def vector(values: Iterable[Any]) -> str:
    return f"c({', '.join(map(literal, values))})"


def named(function: str, values: Mapping[Any, Any]) -> str:
    return f"{function}({', '.join(f'{literal(name)} = {literal(value)}' for name, value in values.items())})"


class Script:
    """`lines` read the data and prepare them. The engine adds the call."""

    def __init__(self, design: Design, package: str, path: str, drop_rows: bool) -> None:
        self.design, self.spec, levels = design, design.spec, scripts.factor_levels(design)
        text = [name for name, (_, factor) in levels.items() if isinstance(factor.levels[0], str)]
        classes = f", colClasses = {named('c', dict.fromkeys(text, 'character'))}" * bool(text)
        splines = any(getattr(expr, "function", "") in ("ns", "bs") for expr in design.frame.scope.memory)
        self.lines = [f"library({package})", *["library(splines)"] * splines, ""]
        self.lines.append(
            f'data <- read.csv({literal(path)}, check.names = FALSE, na.strings = "", encoding = "UTF-8"{classes})'
        )
        for name, (own, factor) in levels.items():
            column = f"data${deparse(Name(name))}"
            options = "" if own is None else f", levels = {vector(own)}" + ", ordered = TRUE" * factor.ordered
            self.lines.append(f"{column} <- factor({column}{options})")
        self.subset = self.spec.subset and self.text(self.spec.subset)
        if drop_rows:
            scripts.check_rows_may_go_first(design, package)
            if design.frame.rows is not None:
                used = ", ".join(dict.fromkeys(map(self.text, variables(self.spec))))
                self.lines.append(
                    f"data <- subset(data, complete.cases({used}){f' & ({self.subset})' * bool(self.subset)})"
                )
            self.subset = None

    def text(self, source: Source) -> str:
        return deparse(self.design.frame.scope.tree(source))

    def column(self, wanted: str, expression: str) -> str:
        """A new column, under a name that the data do not have."""
        while wanted in self.design.frame.scope.table:
            wanted += "_"
        self.lines.append(f"data${wanted} <- with(data, {expression})")
        return wanted

    def group(self, wanted: str, by: Any) -> str:
        """One factor for the combinations of the variables."""
        exprs = [self.design.frame.scope.tree(source) for source in sources(by)]
        if len(exprs) == 1 and isinstance(exprs[0], Name) and deparse(exprs[0]) == exprs[0].name:
            return exprs[0].name
        return self.column(wanted, f'interaction({", ".join(map(deparse, exprs))}, drop = TRUE, sep = ":")')

    def visit(self) -> str:
        """The visit, counted from 1 in whole steps, so that a missed one stays a gap."""
        visits = self.design.visits
        assert visits
        time = self.text(sources(visits.structure.time)[0])
        numeric = not hasattr(self.design.frame.vector(sources(visits.structure.time)[0]), "levels")
        if visits.structure.index == "pair" or (not numeric and self.spec.conventions == "mmrm"):
            return self.column("visit_number", f"as.integer(factor({time}))")
        time = f"({time})" if numeric else f"as.integer({time})"
        return self.column("visit_number", f"round(({time} - min({time})) / {literal(visits.step)}) + 1")

    def contrasts(self) -> str | None:
        """Those that are not R's defaults."""
        chosen = {}
        for coding in (self.design.coding, *(effects.coding for effects in self.design.random)):
            for i, kind in (entry for pair in zip(coding.terms.terms, coding.kinds) for entry in zip(*pair)):
                expr = coding.terms.variables[i]
                if kind not in (
                    None,
                    "full",
                    "poly" if getattr(self.design.frame[expr], "ordered", False) else "treatment",
                ):
                    chosen[describe(expr)] = f"contr.{kind}"
        return named("list", chosen) if chosen else None

    def family(self) -> str:
        theta = getattr(self.spec.family, "theta", None)
        name = "MASS::negative.binomial" if theta else self.spec.family.name
        return f"{name}({f'{literal(theta)}, ' if theta else ''}link = {literal(self.spec.family.link)})"

    def fit(self, function: str, formula: str, **options: Any) -> list[str]:
        given = [formula, "data = data", *(f"{key} = {value}" for key, value in options.items() if value)]
        return [
            *self.lines,
            "",
            f"fit <- {function}(",
            *(f"  {part}," for part in given[:-1]),
            f"  {given[-1]}",
            ")",
            "print(summary(fit))",
        ]
