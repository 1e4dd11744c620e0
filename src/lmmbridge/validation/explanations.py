"""Holding an outside result to a fit, and searching for the analysis that reproduces it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from lmmbridge.arrays import Array
from lmmbridge.design import Design, build_design
from lmmbridge.engines import Options, estimate
from lmmbridge.errors import DataError, LmmBridgeError
from lmmbridge.estimates import Parameters
from lmmbridge.inference.population import population_averaged
from lmmbridge.inference.result import Result
from lmmbridge.validation.alternatives import Change, other_errors, other_models, other_rows
from lmmbridge.validation.external import External, Printed
from lmmbridge.validation.findings import Finding, listed, short_of
from lmmbridge.validation.quantities import effect_units, loglik_tolerance
from lmmbridge.validation.referee import Referee
from lmmbridge.validation.spelling import Cells, Recoding, as_given, component_lexicon, squash

# Beyond the rounding of what it printed, another program's optimiser is allowed this share of each quantity's unit.
SLACK = {"gaussian": 2e-4, "gee": 2e-4, "glmm": 5e-3}
Lines = dict[tuple[str, str], tuple[float, float, float]]


@dataclass(frozen=True, eq=False)
class Explanation:
    name: str
    table: pd.DataFrame
    findings: list[Finding]
    not_compared: list[str]


def _sorted_out(design: Design, external: External) -> External:
    """Move a table's rows of variance components to the others, and drop the zeros that stand for reference levels."""
    known, own = component_lexicon(design), as_given(design, list(external.coef)).names
    moved = {name: number for name, number in external.coef.items() if squash(name) in known and name not in own}
    coef = {
        n: v for n, v in external.coef.items() if n not in moved and (v.value or external.se.get(n, Printed(0)).value)
    }
    if not coef:
        raise DataError(f"{external.name} has no coefficients to compare.")
    return replace(external, coef=coef, others=moved | external.others)


def _other_lines(result: Result, external: External, log_size: float) -> Lines:
    known, parameters, lines = component_lexicon(result.design), result.parameters, {}
    slack = 5 * SLACK[result.spec.kind]
    for name, (value, rounding) in external.others.items():
        kind, t, i, j = known.get(squash(name), ("", -1, 0, 0))
        if kind == "nobs":
            lines["rows", name] = value, float(result.nobs), 0.0
        elif kind in ("loglik", "deviance") and not result.spec.gee:
            factor, own = 1 if kind == "loglik" else -2, result.loglik + log_size * result.spec.reml
            lines["log-likelihood", name] = value, factor * own, rounding + abs(factor) * loglik_tolerance(result)
        elif kind and (t >= 0 or (result.spec.kind == "gaussian" and not result.design.variance)):
            G, unit = (
                (parameters.covariances[t], effect_units(result)[t])
                if t >= 0
                else (np.array([[parameters.sigma**2]]), [parameters.sigma])
            )
            sds, size = np.sqrt(G[i, i] * G[j, j]), unit[i] * unit[j]
            own, size = {"sd": (sds**0.5, 3 * unit[i]), "cor": (G[i, j] / sds, size / sds)}.get(kind, (G[i, j], size))
            if np.isfinite(own):
                lines["variance", name] = value, own, rounding + slack * size
    return lines


def _lines(result: Result, vcov: Array, coding: Recoding, external: External) -> Lines:
    """For each number that can be set against the result: as given, as this analysis has it, and the tolerance."""
    coef, se = coding.rows @ result.estimates.coef, np.sqrt(((coding.rows @ vcov) * coding.rows).sum(axis=1))
    lines, slack = {}, SLACK[result.spec.kind] * se
    for quantity, given, own in (("estimate", external.coef, coef), ("se", external.se, se)):
        for name, value, allowed in zip(coding.names, own, slack):
            if name in given:
                lines[quantity, name] = given[name].value, value, given[name].rounding + allowed
    return lines | _other_lines(result, external, coding.log_size)


def _apart(lines: Lines, *quantities: str) -> list[tuple[str, str]]:
    return [
        k
        for k, (given, own, allowed) in lines.items()
        if (not quantities or k[0] in quantities) and not abs(given - own) <= allowed * (1 + 1e-9)
    ]


def _codings(design: Design, external: External) -> list[Recoding]:
    """Those that account for the most names come first, and among them the plainest."""
    names = list(external.coef)
    found = [as_given(design, names), *Cells(design).recodings(names)]
    if design.spec.family.link in ("logit", "probit", "cauchit"):
        words = "the other outcome as the event"
        found += [replace(c, rows=-c.rows, description=listed([*filter(None, [c.description]), words])) for c in found]
    return sorted(found, key=lambda coding: (-len(coding.names), bool(coding.description)))


def _given_parameters(result: Result, external: External) -> Parameters | None:
    """The outside result's variance parameters, if it gives them all."""
    design, known = result.design, component_lexicon(result.design)
    given = {known[squash(name)]: value for name, (value, _) in external.others.items() if squash(name) in known}

    def entry(t: int, i: int, j: int) -> float:
        if i == j:
            return given.get(("var", t, i, i), given.get(("sd", t, i, i), np.nan) ** 2)
        unstated = np.nan if design.random[t].term.covariance.n_correlations(2) else 0
        return given.get(
            ("cov", t, i, j), given.get(("cor", t, i, j), unstated) * np.sqrt(entry(t, i, i) * entry(t, j, j))
        )

    covariances = [
        np.array([[entry(t, *sorted((i, j))) for j in range(e.q)] for i in range(e.q)])
        for t, e in enumerate(design.random)
    ]
    sigma = np.sqrt(entry(-1, 0, 0)) if design.spec.kind == "gaussian" else 1.0
    complete = (
        np.isfinite(sigma) and all(np.isfinite(G).all() for G in covariances) and not (design.variance or design.visits)
    )
    return replace(result.estimates.parameters, sigma=sigma, covariances=tuple(covariances)) if complete else None


def _stopped_short(result: Result, external: External, codings: list[Recoding]) -> Iterator[tuple[Result, Change]]:
    """What follows from the outside result's own parameters, if the reference finds them lower than the maximum."""
    if (parameters := _given_parameters(result, external)) is None:
        return
    coef = result.estimates.coef
    if result.spec.kind == "glmm":
        if len(codings[0].names) != len(coef):
            return
        coef = np.linalg.solve(codings[0].rows, [external.coef[name].value for name in codings[0].names])
        if "log-likelihood" not in {key[0] for key in _other_lines(result, external, 0)}:
            return  # any coefficients are lower than the maximum, so only its own likelihood can show that it got there
    there = Referee(result.design).evaluate(replace(result.estimates, coef=coef, parameters=parameters), result.mean)
    if (shortfall := result.loglik - there.loglik) > 1e-7:
        yield Result(result.design, there), Change(*short_of(shortfall, False, result.singular))


def _analyses(best: Result, external: External) -> Iterator[tuple[Result, list[Change]]]:
    design = best.design
    yield best, []
    rows = [(None, []), *((own, [change]) for own, change in other_rows(design, external))]
    models = [(design.spec, []), *((spec, [change]) for spec, change in other_models(design, external))]
    pairs = sorted(((own, spec, a + b) for own, a in rows for spec, b in models), key=lambda pair: len(pair[2]))
    for own, spec, changes in pairs[1:]:
        with suppress(LmmBridgeError):
            other = build_design(spec if own is None else replace(spec, subset=None), design.frame.scope.table, own)
            if (
                other.names == design.names
                and (result := Result(other, estimate(other, "native", Options()))).converged
            ):
                yield result, changes


def _match(
    result: Result, external: External, codings: list[Recoding], any_errors: bool = False
) -> tuple[Lines, list[Change]] | None:
    for coding in (coding for coding in codings if len(coding.names) == len(external.coef)):
        lines = _lines(result, result.covariance if not any_errors else result.estimates.vcov, coding, external)
        changes = [Change("coding", f"uses {coding.description}")] * bool(coding.description)
        if _apart(lines, "estimate", "variance", "rows"):
            continue
        if result.spec.nagq > 1 and _apart(lines, "log-likelihood"):
            lines |= _other_lines(
                Result(result.design, replace(result.estimates, loglik=result.loglik - result.design.saturated)),
                external,
                0,
            )
            changes.append(Change("convention", "leaves the saturated model's term out of its log-likelihood"))
        if not _apart(lines):
            return lines, changes
        if any_errors and not _apart(lines, "log-likelihood") and any(key[0] == "log-likelihood" for key in lines):
            return {key: line for key, line in lines.items() if key[0] != "se"}, changes
        with suppress(LmmBridgeError, np.linalg.LinAlgError):
            for vcov, change in () if any_errors or _apart(lines, "log-likelihood") else other_errors(result):
                if not _apart(
                    converted := lines
                    | {k: v for k, v in _lines(result, vcov, coding, external).items() if k[0] == "se"}
                ):
                    return converted, [*changes, change]
    return None


def _search(best: Result, external: External, codings: list[Recoding]) -> tuple[Result, Lines, list[Change]] | None:
    tried = []
    for result, changes in _analyses(best, external):
        if found := _match(result, external, codings):
            return result, found[0], changes + found[1]
        tried.append((result, changes))
    for result, changes in tried:
        with suppress(LmmBridgeError, np.linalg.LinAlgError):
            for there, change in _stopped_short(result, external, codings):
                # Away from the maximum, programs' standard errors part ways, so the likelihood stands in for them.
                if found := _match(there, external, codings, any_errors=True):
                    return there, found[0], [*changes, change, *found[1]]
    return None


def _marginal(first: Result, second: Result) -> tuple[Lines, str]:
    """A GLMM and a GEE on the GEE's scale. They are two estimators of one thing there, so they are close, not equal."""
    glmm, gee = sorted((first, second), key=lambda result: bool(result.spec.gee))
    averaged = population_averaged(glmm, 0.95)["estimate"]
    pairs = (averaged, gee.coef) if gee is first else (gee.coef, averaged)
    lines = {("marginal estimate", name): (a, b, se) for name, a, b, se in zip(gee.design.names, *pairs, gee.se)}
    gap = np.abs((averaged - gee.coef) / gee.se).max()
    return lines, f" On the marginal scale the two are at most {gap:.2g} standard errors apart."


def explain_external(best: Result, external: External) -> Explanation:
    name, external = external.name, _sorted_out(best.design, external)
    codings = _codings(best.design, external)
    with np.errstate(all="ignore"):
        plain = _lines(best, best.covariance, as_given(best.design, list(external.coef)), external)
        result, lines, changes = _search(best, external, codings) or (
            best,
            _lines(best, best.covariance, codings[0], external),
            [],
        )
    findings = []
    for change in changes:
        extra, more = _marginal(best, result) if change.cause == "estimand" else ({}, "")
        lines |= extra
        count = f" ({result.nobs}, against {best.nobs})" * (change.cause == "rows")
        findings.append(
            Finding(change.cause, name, f"{name} {change.words}{count}; with that, its numbers are reproduced.{more}")
        )
    if unknown := [term for term in external.coef if term not in codings[0].names]:
        findings.append(
            Finding("unexplained", name, f"{name} has terms that match none of this model's: {listed(unknown)}.")
        )
    elif not changes and (apart := _apart(lines)):
        which = listed([f"{quantity} ({term})" for quantity, term in apart[:6]])
        findings.append(
            Finding(
                "unexplained", name, f"{name} differs in {which}, and no other analysis that was tried reproduces it."
            )
        )
    rows = [
        (given, plain.get(key, (0, np.nan))[1], own, abs(given - own), allowed)
        for key, (given, own, allowed) in lines.items()
    ]
    table = pd.DataFrame(
        rows,
        pd.MultiIndex.from_arrays(list(zip(*lines)) or [(), ()], names=["quantity", "term"]),
        ["given", "this model", "reproduced", "difference", "tolerance"],
    )
    compared = {term for _, term in lines}
    skipped = [
        f"{name}'s {label} names nothing that can be compared here."
        for label in external.others
        if label not in compared
    ]
    if (absent := best.design.p - len(external.coef)) > 0:
        skipped.append(f"{name} does not give {absent} of the {best.design.p} coefficients.")
    if lacking := [term for term in codings[0].names if ("se", term) not in lines]:
        skipped.append(f"{name}'s standard errors of {listed(lacking)} were not compared.")
    return Explanation(name, table, findings, skipped)
