"""Whether parameters are a maximum, by finite differences along each of a set of paths.

A path takes estimates and a distance t, and gives other estimates, or None outside the parameter space. Paths add to
a covariance matrix itself, because at a singular Cholesky factor the slope in that factor is zero even where the fit
is wrong.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import combinations, product
from typing import Any

import numpy as np

from lmmbridge.arrays import Array
from lmmbridge.design import Design, Effects, HeldTerm
from lmmbridge.estimates import Estimates
from lmmbridge.spec import NegativeBinomial, Unstructured, VarianceFunction

Path = Callable[[Estimates, float], Estimates | None]
Change = Callable[[Array, float], Array | None]
Loglik = Callable[[Estimates | None], float]
STEP = 2e-3


def _path(field: str, change: Change, at: int | None = None) -> Path:
    def move(estimates: Estimates, t: float) -> Estimates | None:
        old = getattr(estimates.parameters, field)
        if (new := change(old if at is None else old[at], t)) is None:
            return None
        changed: dict[str, Any] = {field: new if at is None else (*old[:at], new, *old[at + 1 :])}
        return replace(estimates, parameters=replace(estimates.parameters, **changed))

    return move


def _valid(effects: Effects, G: Array) -> Array | None:
    values = np.linalg.eigvalsh(effects.whiten(G))
    return G if values[0] >= -1e-9 * abs(values[-1]) else None


def _free_changes(effects: Effects, G: Array, noise: float) -> Iterator[Change]:
    values, vectors = np.linalg.eigh(effects.whiten(G))
    axes = vectors * np.sqrt(np.abs(values) + noise)
    forward, back = (effects.whitening @ axes).T, np.linalg.inv(effects.whitening @ axes)

    def add(v: Array, G: Array, t: float) -> Array | None:
        return _valid(effects, G + t * np.outer(v, v))

    def turn(i: int, j: int, G: Array, t: float) -> Array:
        shear = np.eye(effects.q) + t * np.outer(forward[i], back[j])
        return shear @ G @ shear.T

    yield from (partial(add, v) for v in forward)
    for i, j in combinations(range(effects.q), 2):  # the eigenvalues rise
        if values[j] > 1e-6 * noise:
            yield partial(turn, i, j)
        else:
            yield from (partial(add, forward[i] + sign * forward[j]) for sign in (1, -1))


def _patterned_changes(effects: Effects, held: HeldTerm, G: Array, noise: float) -> Iterator[Change]:
    q, count = effects.q, len(held.variances)
    units = np.abs(G.diagonal()) + noise / np.mean(effects.Z**2, axis=0).clip(1e-300)

    def change(k: int, G: Array, t: float) -> Array | None:
        variances = np.maximum(G.diagonal(), 0)
        rho = np.nan_to_num(G / np.sqrt(np.outer(variances, variances)))[np.triu_indices(q, 1)]
        values = np.r_[variances[:count], rho[: len(held.correlations)]]
        values[k] += t * (units[k] if k < count else 0.5)
        if values[:count].min() < 0:
            return None
        sd, rho = np.sqrt(np.resize(values[:count], q)), values[count:]
        return _valid(
            effects, np.outer(sd, sd) * (effects.term.covariance.correlations(rho, q) if rho.size else np.eye(q))
        )

    return (partial(change, k) for k in np.flatnonzero(np.isnan(np.r_[held.variances, held.correlations])).tolist())


def _stretch(function: VarianceFunction, step: Array, values: Array, t: float) -> Array:
    return function.natural(function.delta(values) + t * step)


def _residual_paths(design: Design, estimates: Estimates, fitted: Array) -> Iterator[Path]:
    if design.held.residual is None:
        yield _path("sigma", lambda sigma, t: sigma * np.exp(t / 2))
    for i, strata in enumerate(design.variance):
        function = strata.function
        unit = np.abs(function.slope(fitted if strata.covariate is None else strata.covariate)).max()

        for step in np.eye(len(strata.held))[~strata.held] / unit:
            yield _path("variance", partial(_stretch, function, step), i)
    if visits := design.visits:

        def shift(k: int, values: Array, t: float) -> Array | None:
            room = values[k] if visits.names[k] == "range" else max(1 - abs(values[k]), 1e-6)
            values = values + t * room * np.eye(len(values))[k]
            return values if visits.structure.admits(values, max(visits.m, 2)) else None

        yield from (_path("correlation", partial(shift, k)) for k in np.flatnonzero(~visits.held).tolist())


def paths(design: Design, estimates: Estimates, fitted: Array, noise: float) -> list[Path]:
    """Paths for the estimated parameters, a GLMM's coefficients first. `noise` is a typical row's variance."""
    found: list[Path] = []
    if design.spec.kind == "glmm":
        steps = np.linalg.inv(design.root).T * np.sqrt(design.n * noise) / 4
        found += [partial(lambda step, e, t: replace(e, coef=e.coef + t * step), step) for step in steps]
    for i, (effects, held, G) in enumerate(zip(design.random, design.held.terms, estimates.parameters.covariances)):
        small = noise * effects.noise
        free = effects.term.covariance == Unstructured() and not held.count
        changes = _free_changes(effects, G, small) if free else _patterned_changes(effects, held, G, small)
        found += [_path("covariances", change, i) for change in changes]
    if isinstance(family := design.spec.family, NegativeBinomial) and family.theta is None:
        found.append(_path("theta", lambda theta, t: theta * np.exp(t)))
    return found + (list(_residual_paths(design, estimates, fitted)) if design.spec.kind == "gaussian" else [])


def best_gain(loglik: Loglik, estimates: Estimates, height: float, along: list[Path]) -> float:
    """The sum of the rises in log-likelihood that were found along the paths. `loglik` is −inf where there is none."""
    total = 0.0
    for path in along:
        rises = {t: loglik(path(estimates, t)) - height for t in (STEP, -STEP)}
        up = max(rises, key=rises.__getitem__)
        if not np.isfinite(rises[-up]):
            rises[2 * up] = loglik(path(estimates, 2 * up)) - height
        known = {t: rise for t, rise in rises.items() if np.isfinite(rise)}
        if len(known) == 2:
            bend, slope, _ = np.polyfit([0, *known], [0, *known.values()], 2)
            t = float(np.clip(-slope / (2 * bend), -1, 1) if bend < 0 else np.sign(slope))
            while slope * t + bend * t**2 > 1e-6 and not rises.setdefault(t, loglik(path(estimates, t)) - height) > 0:
                t /= 3
        total += max(0.0, *rises.values())
    return total


def curvature(loglik: Loglik, estimates: Estimates, along: list[Path]) -> Array:
    """The negative Hessian, along those of the paths that can be followed both ways."""
    along = [path for path in along if path(estimates, 2 * STEP) and path(estimates, -2 * STEP)]
    matrix = np.zeros((len(along), len(along)))
    for i, j in zip(*np.triu_indices(len(along))):
        for s, t in product((STEP, -STEP), repeat=2):
            first = along[i](estimates, s)
            matrix[i, j] = matrix[j, i] = matrix[i, j] - loglik(first and along[j](first, t)) / (4 * s * t)
    return matrix
