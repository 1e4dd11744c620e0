"""Bases that are learnt from data. Each function returns the map from x to the columns, (k, n)."""

from collections.abc import Callable

import numpy as np

from lmmbridge.arrays import Array
from lmmbridge.errors import DataError

Basis = Callable[[Array], Array]


def orthogonal_polynomials(x: Array, degree: int) -> Basis:
    """Polynomials of degrees 1 to `degree`, orthonormal on x, by their three-term recurrence."""
    if degree >= len(np.unique(x)):
        raise DataError(f"A polynomial of degree {degree} needs more than {degree} distinct values.")
    centre, first = x.mean(), 1 / np.sqrt(len(x))
    shifts: list[float] = []
    norms = [0.0]

    def columns(points: Array) -> Array:
        points = points - centre
        found = [np.zeros_like(points), np.full_like(points, first)]
        for k in range(degree):
            if learning := k == len(shifts):
                shifts.append(float(points @ found[-1] ** 2))
            following = (points - shifts[k]) * found[-1] - norms[k] * found[-2]
            if learning:
                norms.append(float(np.linalg.norm(following)))
            found.append(following / norms[k + 1])
        return np.array(found[2:])

    columns(x)
    return columns


def inner_knots(x: Array, count: int, boundary: Array) -> Array:
    inside = x[(x >= boundary[0]) & (x <= boundary[1])]
    knots = np.quantile(inside, np.linspace(0, 1, max(count, 0) + 2)[1:-1])
    if np.isin(knots, boundary).any():
        # R's versions disagree on what to do then.
        raise DataError("A spline's knot falls on its boundary, because of ties. Lower df, or give knots = c(...).")
    return knots


def _b_splines(knots: Array, boundary: Array, degree: int) -> Callable[..., Array]:
    from scipy.interpolate import BSpline

    if not boundary[0] < boundary[1] or ((knots <= boundary[0]) | (knots >= boundary[1])).any():
        raise DataError(f"A spline's knots must lie strictly between {boundary[0]:g} and {boundary[1]:g}.")
    every = np.sort(np.r_[np.repeat(boundary, degree + 1), knots])
    splines: Callable[..., Array] = BSpline(every, np.eye(len(every) - degree - 1), degree)
    return splines


def b_splines(knots: Array, boundary: Array, degree: int, intercept: bool) -> Basis:
    splines = _b_splines(knots, boundary, degree)
    return lambda x: splines(x).T[1 - intercept :]


def natural_splines(knots: Array, boundary: Array, intercept: bool) -> Basis:
    """Cubic splines with no curvature at the boundary, and straight beyond it."""
    splines, kept = _b_splines(knots, boundary, 3), slice(1 - intercept, None)
    straight = np.linalg.qr(splines(boundary, 2).T[kept], mode="complete")[0][:, 2:]

    def columns(x: Array) -> Array:
        nearest = x.clip(*boundary)
        return straight.T @ (splines(nearest).T + splines(nearest, 1).T * (x - nearest))[kept]

    return columns
