"""p-values and interval widths for a family of t statistics."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy import special

from lmmbridge.arrays import Array
from lmmbridge.errors import ModelError, choices
from lmmbridge.inference.methods import t_quantile, t_tail

ADJUSTMENTS = ("none", "tukey", "dunnett", "mvt", "holm", "bonferroni", "sidak")
Tail = Callable[[Array], Array]


@cache
def _normal_range(means: float) -> Tail:
    """log P(range > w) for standard normal means. SciPy's studentized_range takes a hundred times as long."""
    from scipy.interpolate import CubicSpline

    w, z = np.linspace(0, 6.3, 160) ** 2, np.linspace(-8, 8, 100)[:, None]
    top = z + w / 2  # the largest mean; the others all lie within w of it unless the range is greater
    with np.errstate(divide="ignore"):
        beyond = -np.expm1((means - 1) * np.log1p(-special.ndtr(top - w) / special.ndtr(top)))
    density = means * np.exp(-(top**2) / 2) / np.sqrt(2 * np.pi) * special.ndtr(top) ** (means - 1)
    spline = CubicSpline(w, np.log((density * beyond).sum(axis=0) * (z[1] - z[0])))
    return lambda width: np.where(width < w[-1], spline(np.minimum(width, w[-1])), -np.inf)


def range_tail(q: Array, means: float, df: Array) -> Array:
    """P(studentised range > q), by the trapezoid rule over the logarithm of the estimated SD."""
    df = np.minimum(np.broadcast_to(df, q.shape), 1e9)[:, None]
    lowest = -(40 / df + 7 / np.sqrt(df) + np.log1p(q[:, None] ** 2 / (2 * df)) / 2)
    x = lowest + (np.minimum(7 / np.sqrt(df), 2.5) - lowest) * np.linspace(0, 1, 400)
    density = np.exp(df * (x - np.expm1(2 * x) / 2))
    return (density * np.exp(_normal_range(means)(q[:, None] * np.exp(x)))).sum(axis=1) / density.sum(axis=1)


def _sidak(p: Array, count: int) -> Array:
    with np.errstate(divide="ignore"):
        return -np.expm1(count * np.log1p(-p))


def _multivariate(t: Array, df: Array, correlation: Array) -> Array:
    from scipy.stats import multivariate_t

    def inside(limit: float, nu: float) -> float:
        box, settings = np.full(len(correlation), limit), {"maxpts": 20_000, "random_state": 0, "allow_singular": True}
        return multivariate_t.cdf(box, shape=correlation, df=min(nu, 1e6), lower_limit=-box, **settings)

    # The integral's noise would swamp a small tail, which the single test and Šidák's inequality bracket closely.
    return np.clip([1 - inside(*pair) for pair in zip(t, df)], t_tail(t, df), _sidak(t_tail(t, df), len(correlation)))


def _critical(tail: Tail, alpha: float, low: Array, high: Array) -> Array:
    """Where each tail is α, by the secant method on its logarithm, which is close to straight."""
    points, heights = [low, high], [np.log(tail(low) / alpha), np.log(tail(high) / alpha)]
    while len(points) < 12 and np.abs(heights[-1]).max() > 1e-7:
        run, rise = points[-1] - points[-2], heights[-1] - heights[-2]
        points.append(np.clip(points[-1] - heights[-1] * run / np.where(rise == 0, np.inf, rise), low, high))
        heights.append(np.log(tail(points[-1]) / alpha))
    return points[-1]


def adjusted(name: str, t: Array, df: Array, covariance: Array, means: int, level: float) -> tuple[Array, Array]:
    """The p-values, and the intervals' half-widths in standard errors. `means` is the number of means compared."""
    if name not in ADJUSTMENTS:
        raise ModelError(f"Unknown adjustment {name!r}. {choices(name, ADJUSTMENTS)}")
    t, count = np.abs(t), len(t)
    p, single, bonferroni = t_tail(t, df), t_quantile(level, df), t_quantile(1 - (1 - level) / count, df)
    if name == "none" or count == 1:
        return p, single
    if name == "bonferroni":
        return np.minimum(p * count, 1), bonferroni
    if name == "holm":  # a step-down test has no intervals of its own
        order = np.argsort(p)
        return np.maximum.accumulate(np.minimum(p[order] * np.arange(count, 0, -1), 1))[np.argsort(order)], bonferroni
    if name == "sidak":
        return _sidak(p, count), t_quantile(level ** (1 / count), df)

    def tail(t: Array) -> Array:
        if name == "tukey":
            return range_tail(np.sqrt(2) * t, means, df)
        if name == "mvt":
            return _multivariate(t, df, covariance / np.sqrt(np.outer(*[covariance.diagonal()] * 2)))
        # emmeans' approximation to Dunnett's distribution: a blend of Tukey's and Šidák's.
        tukey = range_tail(np.sqrt(2) * t, (1 + np.sqrt(1 + 8 * count)) / 2, df)
        return (tukey * (count - 1) + _sidak(t_tail(t, df), count)) / count

    return tail(t), _critical(tail, 1 - level, single, 1.1 * bonferroni)
