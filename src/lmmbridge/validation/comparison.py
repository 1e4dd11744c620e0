"""Fitting every engine, and setting the results side by side."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from lmmbridge.design import Design
from lmmbridge.engines import ENGINES, Options, estimate
from lmmbridge.errors import EngineError, EngineUnavailable, ModelError, UnsupportedModel
from lmmbridge.inference.result import Result
from lmmbridge.validation.explanations import Explanation, explain_external
from lmmbridge.validation.external import read_external
from lmmbridge.validation.findings import HARMLESS, Finding, conversions, explain
from lmmbridge.validation.quantities import TOLERANCE, VARIANCE_FACTOR, Quantity, effect_units, quantities
from lmmbridge.validation.referee import UNCHECKED, Referee

AGREES, DIFFERS, NOT_COMPARED = "agrees", "differs", "not compared"
_COLUMNS = ("difference", "relative", "tolerance", "status", "supplied")


def _blups(results: Mapping[str, Result], best: Result) -> Iterator[dict[str, Quantity]]:
    """For each effect, the level at which the engines are furthest apart."""
    share = TOLERANCE[best.spec.kind] * VARIANCE_FACTOR
    for t, (effects, units) in enumerate(zip(best.design.random, effect_units(best))):
        stacked = np.array([result.estimates.ranef[t] for result in results.values()])
        for j, level in enumerate(
            np.ptp(stacked, axis=0).argmax(axis=0) if t not in best.identifiability.terms else ()
        ):
            term = f"{effects.name} {effects.groups.index[level]}: {effects.names[j]}"
            yield {
                name: Quantity("BLUP", term, b[level, j], share * units[j], "ranef")
                for name, b in zip(results, stacked)
            }


class Comparison:
    """`table` has each quantity from each source, and `checks` the reference's verdicts. `findings` explain.

    `left_out` has the reason for each engine that gave no result.
    """

    def __init__(
        self, design: Design, engines: Sequence[str] | None, external: Mapping[str, Any] | None, options: Options
    ) -> None:
        if not isinstance(external, Mapping | None) or any(name in (*ENGINES, *_COLUMNS) for name in external or ()):
            raise ModelError(
                '`external` maps names of your own, which are not those of engines, to results: {"sas": table}.'
            )
        outside = [read_external(str(name), source, options.timeout) for name, source in (external or {}).items()]
        self.design, self.options, self.results, self.left_out = design, options, dict[str, Result](), dict[str, str]()
        self._fit(list(ENGINES) if engines is None else [engines] if isinstance(engines, str) else list(engines))
        self.verdicts = Referee(design).judge(self.results)
        # The earliest engine wins a tie, so that rounding does not choose.
        self.best = min(self.results.values(), key=lambda result: self._rank(result.engine))
        self.explanations: list[Explanation] = [explain_external(self.best, entry) for entry in outside]
        self.table, apart = self._tabulate()
        self.findings = [*self._engine_findings(apart), *(f for found in self.explanations for f in found.findings)]

    def _fit(self, engines: list[str]) -> None:
        errors = []
        for name in dict.fromkeys(engines):
            try:
                self.results[name] = Result(self.design, estimate(self.design, name, self.options))
            except (UnsupportedModel, EngineUnavailable, EngineError) as error:
                self.left_out[name] = str(error)
                errors.append(error)
        if not self.results:
            raise (
                type(errors[0])("\n".join(self.left_out.values()))
                if errors
                else ModelError("Name at least one engine.")
            )
        check = next(iter(self.results.values())).identifiability
        for result in self.results.values():
            result.identifiability = check

    def _rank(self, name: str) -> tuple[Any, ...]:
        verdict = self.verdicts[name]
        return (
            not verdict.verified,
            len(verdict.failures),
            not self.results[name].converged,
            round(verdict.shortfall, 8),
        )

    def _tabulate(self) -> tuple[pd.DataFrame, set[str]]:
        """The table, and the engines that differ from the best. A supplied value is no second opinion."""
        by_engine = {name: quantities(result) for name, result in self.results.items()}
        lines = [dict(zip(by_engine, row)) for row in zip(*by_engine.values())]
        rows, apart = {}, set()
        for line in [*lines, *_blups(self.results, self.best)]:
            anchor = line[self.best.engine]
            supplied = [name for name, own in line.items() if own.source in self.results[name].estimates.supplied]
            gaps = {name: abs(own.value - anchor.value) for name, own in line.items() if name != self.best.engine}
            beyond = {name for name, gap in gaps.items() if not gap <= anchor.tolerance}
            status = DIFFERS if beyond else AGREES if len(line) - len(supplied) > 1 else NOT_COMPARED
            gap = np.nan if status == NOT_COMPARED else float(np.max(list(gaps.values())))
            relative = gap / abs(anchor.value) if anchor.value else np.nan
            values = {name: own.value for name, own in line.items()}
            rows[anchor[:2]] = values | dict(
                zip(_COLUMNS, (gap, relative, anchor.tolerance, status, ", ".join(supplied)))
            )
            apart |= beyond
        table = pd.DataFrame(rows.values(), pd.MultiIndex.from_tuples(rows, names=["quantity", "term"]))
        return table, apart

    def _engine_findings(self, apart: set[str]) -> Iterator[Finding]:
        suspects = [
            n
            for n, v in self.verdicts.items()
            if n in apart or v.failures or self.results[n].estimates.shortfall == np.inf
        ]
        agreeing = [name for name, verdict in self.verdicts.items() if name not in suspects and verdict.verified]
        for name in suspects:
            yield explain(self.results[name], self.verdicts[name], self.best, agreeing, self.options)
        if not (check := self.best.identifiability).identified:
            yield Finding("unidentified", "model", f"{check} The engines were compared on those alone.")

    @property
    def ok(self) -> bool:
        """The reference verified at least one engine, and nothing compared differs by more than a convention."""
        verified = any(verdict.verified for verdict in self.verdicts.values())
        return verified and all(finding.cause in HARMLESS for finding in self.findings)

    @property
    def checks(self) -> pd.DataFrame:
        table = pd.DataFrame({name: verdict.checks for name, verdict in self.verdicts.items()}).T.fillna(UNCHECKED)
        if self.design.spec.gee:
            return table.rename(columns={"optimum": "equations"})
        return table.assign(
            shortfall=[v.shortfall if np.isfinite(v.height) else np.nan for v in self.verdicts.values()]
        )

    @property
    def external(self) -> dict[str, pd.DataFrame]:
        """Each outside result beside this model's, as given and after whatever explains it."""
        return {found.name: found.table for found in self.explanations}

    @property
    def printed(self) -> pd.DataFrame:
        """The numbers as each engine gave them."""
        labels = {
            "coef": "estimate",
            "model_se": "model-based se",
            "loglik": "log-likelihood",
            "aic": "AIC",
            "bic": "BIC",
        }
        cells = {
            name: {
                (labels.get(key, key), term): number
                for key, value in result.reported.items()
                if key != "working_correlation"
                for term, number in (value.items() if isinstance(value, pd.Series) else [("", value)])
            }
            for name, result in self.results.items()
        }
        rows = list(dict.fromkeys(row for column in cells.values() for row in column))
        index = pd.MultiIndex.from_tuples(rows, names=["quantity", "term"])
        return pd.DataFrame({name: [column.get(row) for row in rows] for name, column in cells.items()}, index)

    @property
    def conversions(self) -> list[str]:
        return [sentence for result in self.results.values() for sentence in conversions(result)]

    @property
    def not_compared(self) -> list[str]:
        """All that the verdict does not rest on."""
        found = [f"{name} was left out: {reason}" for name, reason in self.left_out.items()]
        for name, verdict in self.verdicts.items():
            if skipped := [check for check, status in verdict.checks.items() if status == UNCHECKED]:
                found.append(f"The reference did not check {name}'s {', '.join(skipped)}. {verdict.reason}".strip())
        for (quantity, engines), _ in self.table[self.table["supplied"] != ""].groupby(
            ["quantity", "supplied"], sort=False
        ):
            found.append(f"{quantity}: supplied by lmmbridge for {engines}, so no second opinion.")
        if alone := list(self.table[self.table["status"] == NOT_COMPARED].index.unique("quantity")):
            found.append(f"From one engine only, so not compared between engines: {', '.join(alone)}.")
        return found + [sentence for explanation in self.explanations for sentence in explanation.not_compared]
