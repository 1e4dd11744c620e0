"""What the stand-alone scripts share: how they read the data."""

from __future__ import annotations

from typing import Any

from lmmbridge.design import Design, Factor
from lmmbridge.design.columns import columns
from lmmbridge.errors import UnsupportedModel
from lmmbridge.spec import sources
from lmmbridge.spec.statement import as_python


def factor_levels(design: Design) -> dict[str, tuple[list[Any] | None, Factor]]:
    """For each factor or text column: its levels in order, or None where only the grouping matters."""
    spec, table = design.spec, design.frame.scope.table
    grouping = [*(term.group for term in spec.random), sources(design.visits.structure.group) if design.visits else ()]
    coded = columns(design, (*spec.fixed.variables, *(v for term in spec.random for v in term.effects.variables)))
    only_groups = set(columns(design, sum(grouping, ()))) - set(coded)
    found = {
        name: value
        for name in columns(design)
        if isinstance(value := table[name], Factor) and value.origin != "logical"
    }
    return {
        name: (None if name in only_groups else [*value.in_order().levels.tolist()], value)
        for name, value in found.items()
    }


def check_rows_may_go_first(design: Design, engine: str) -> None:
    if design.frame.scope.memory and design.frame.scope.n != design.n:
        raise UnsupportedModel(
            f"A script for {engine} drops rows before terms such as poly() and scale() learn from them, and this model "
            "does so after. Give the model only the rows that it uses."
        )


def python_reading(design: Design, path: str) -> list[str]:
    levels = factor_levels(design)
    text = ", ".join(
        f"{as_python(name)}: str" for name, (_, factor) in levels.items() if isinstance(factor.levels[0], str)
    )
    lines = [f'data = pd.read_csv({as_python(path)}, keep_default_na=False, na_values=[""], dtype={{{text}}})']
    for name, (own, factor) in levels.items():
        if own is not None:
            column = f"data[{as_python(name)}]"
            lines.append(f"{column} = pd.Categorical({column}, {as_python(own)}{', ordered=True' * factor.ordered})")
    return lines
