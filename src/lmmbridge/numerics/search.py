"""Finding the highest maximum: which starts to try, and what to make of the result."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from lmmbridge.arrays import Array
from lmmbridge.design import Design
from lmmbridge.errors import EngineError
from lmmbridge.estimates import Parameters
from lmmbridge.numerics.gaussian import GaussianObjective, GaussianPoint
from lmmbridge.numerics.laplace import LaplaceObjective, LaplacePoint
from lmmbridge.numerics.optimiser import Atlas, Objective, Optimum, P, State, attempt, better, hessian, minimise

# Below this share of the residual variance a variance counts as zero, as in lme4's isSingular.
SINGULAR = 1e-8
# Up to this many rows, further starts are cheap enough to try whenever the data leave room for another maximum.
FEW_ROWS = 3000


def is_singular(design: Design, relative: Sequence[Array]) -> bool:
    """Whether an estimated covariance has a direction without variance."""
    for G, held in zip(relative, design.held.terms):
        values = np.linalg.eigvalsh(G)
        by_choice = len(G) if not held.variances.any() else np.count_nonzero(held.variances == 0)
        if np.count_nonzero(values < SINGULAR + 1e-14 * values[-1]) > by_choice or (
            design.held.residual is None and values[-1] > 0.5 / SINGULAR and design.spec.known
        ):
            return True
    return False


def starts(objective: Objective[Any], numbers: range) -> list[State]:
    return [tuple(part.start(number) for part in objective.parts) for number in numbers]


def found(optimum: Optimum[P] | None) -> Optimum[P]:
    if optimum is None:
        raise EngineError("The likelihood cannot be evaluated at any starting value. Check the fixed parameters.")
    return optimum


def _most_promising(objective: GaussianObjective, states: list[State], count: int) -> list[State]:
    with np.errstate(all="ignore"):
        deviances = [point.deviance if (point := attempt(objective, state)) else np.inf for state in states]
    return [states[i] for i in np.argsort(deviances)[:count]]


def maximise(objective: GaussianObjective) -> Optimum[GaussianPoint]:
    design, residual = objective.design, objective.residual
    best = minimise(objective, starts(objective, range(1)), rescale=bool(design.random))
    small = design.n <= FEW_ROWS
    if residual.n_starts > 1 and design.visits and (design.visits.structure.multimodal or (small and design.random)):
        others = starts(objective, range(1, residual.n_starts))
        others = others if design.n <= 500 else _most_promising(objective, others, 1 + len(others) // 4)
        best = better(best, minimise(objective, others, rescale=False))
    if best is None or not best.converged:
        best = better(best, minimise(objective, starts(objective, range(1, 9 if small else 3)), rescale=False))
    if best and _leaves_room(design, best):
        # Rescaling from large variances lands on the spread of the groups' own regressions, where other maxima lie.
        simple = not small or (all(effects.q == 1 for effects in design.random) and not residual.varies)
        best = better(best, minimise(objective, starts(objective, range(1, 3 if simple else 4))))
        best = better(best, minimise(objective, starts(objective, range(3, 3 if simple else 5)), rescale=False))
    return found(best)


def _leaves_room(design: Design, best: Optimum[Any]) -> bool:
    """Other maxima were seen only where a parameter is barely fixed, or there are few rows for each effect."""
    if design.n > FEW_ROWS:
        return best.least < 4 and is_singular(design, best.point.relative_covariances)
    return best.least < (12 if design.n < 3 * sum(e.q * e.groups.count for e in design.random) else 4)


def may_have_rivals(design: Design, best: Optimum[Any]) -> bool:
    """Whether a maximum that was reached from one start needs the whole search to confirm it."""
    if design.spec.kind == "glmm":
        return is_singular(design, best.point.relative_covariances)
    return bool(design.visits and design.visits.structure.multimodal) or _leaves_room(design, best)


def polish(objective: GaussianObjective, parameters: Parameters) -> Optimum[GaussianPoint] | None:
    """The maximum nearest to given parameters."""
    try:
        with np.errstate(all="ignore"):
            return minimise(objective, [objective.state(parameters)], rescale=False)
    except np.linalg.LinAlgError:
        return None


def fit_gaussian(design: Design) -> Optimum[GaussianPoint]:
    """A variance function of the fitted values is iterated to its fixed point, as in nlme."""
    best = maximise(GaussianObjective(design))
    if not design.uses_fitted:
        return best
    fitted = design.linear_predictor(best.point.coef, best.point.ranef)
    damping, last = 1.0, np.inf
    for _ in range(300):
        objective = GaussianObjective(design, fitted)
        best = polish(objective, best.point.parameters) or maximise(objective)
        change = design.linear_predictor(best.point.coef, best.point.ranef) - fitted
        size = float(np.abs(change).max() / np.std(design.y))
        if size < 1e-8:
            return best
        damping, last = damping if size < last else max(damping / 2, 0.1), size
        fitted = fitted + damping * change
    return best if last < 1e-6 else Optimum(best.point, np.inf)


def fit_glmm(design: Design) -> Optimum[LaplacePoint]:
    with np.errstate(all="ignore"):
        objective = LaplaceObjective(design)
    best = minimise(objective, starts(objective, range(1)))
    if (
        not best
        or not best.converged
        or (design.n <= FEW_ROWS and is_singular(design, best.point.relative_covariances))
    ):
        best = better(best, minimise(objective, starts(objective, range(1, 3)), rescale=False))
    return found(best)


def glmm_vcov(point: LaplacePoint) -> Array | None:
    """β's block of the inverse Hessian over β and the covariances that are off the boundary; θ counts as known."""
    objective, p = point.objective, point.objective.design.p
    atlas = Atlas(objective, point)
    with np.errstate(all="ignore"):
        curvature = hessian(objective, point, atlas)
    if not np.isfinite(curvature).all():
        return None
    rest = np.flatnonzero(atlas.inside[: len(curvature) - point.state[-1].size])[p:]
    # A flat direction among the variances, as in a model that is not identified, does not reach β.
    between = curvature[rest, :p]
    fixed = (
        curvature[:p, :p] - between.T @ np.linalg.pinv(curvature[np.ix_(rest, rest)], 1e-7, hermitian=True) @ between
    )
    if p and np.linalg.eigvalsh(fixed)[0] <= 0:
        return None
    basis = objective.regression.basis * atlas.radius[:p]
    return np.asarray(2 * basis @ np.linalg.solve(fixed, basis.T))


def fit(design: Design) -> Optimum[Any]:
    return fit_gaussian(design) if design.spec.kind == "gaussian" else fit_glmm(design)


def nearest(design: Design, coef: Array | None, parameters: Parameters) -> Optimum[Any] | None:
    """The maximum nearest to given values. A fixed point of the fitted values has to be found afresh."""
    if design.spec.kind == "gaussian":
        iterated = design.uses_fitted
        return None if iterated else polish(GaussianObjective(design), parameters)
    with np.errstate(all="ignore"):
        objective = LaplaceObjective(design)
        return minimise(objective, [objective.state(coef, parameters)], rescale=False)
