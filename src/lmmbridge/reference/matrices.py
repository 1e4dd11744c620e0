"""GLS and BLUP in closed form, for y = Xb + Za + e with Var(a) = G and Var(e) = R."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lmmbridge.arrays import Array
from lmmbridge.errors import DataError


@dataclass(frozen=True, eq=False)
class Solution:
    """`pev` is the covariance of the BLUPs' errors, which includes the error in `beta`."""

    beta: Array
    vcov: Array
    blup: Array
    pev: Array
    loglik: float
    reml_loglik: float


def _array(value: Any, name: str, *shape: int | None) -> Array:
    try:
        array = np.asarray(value, float)
    except (TypeError, ValueError):
        raise DataError(f"{name} must hold numbers.") from None
    if array.ndim == 1 and len(shape) == 2 and shape[1] is None:
        array = array[:, None]
    if array.ndim != len(shape) or any(wanted not in (None, size) for wanted, size in zip(shape, array.shape)):
        wanted = ", ".join("any" if size is None else str(size) for size in shape)
        raise DataError(f"{name} has the shape {array.shape}, where ({wanted}) is needed.")
    if not np.isfinite(array).all():
        raise DataError(f"{name} has missing or infinite values.")
    return array


def _covariance(value: Any, name: str, size: int) -> Array:
    matrix = _array(value, name, size, size)
    noise = 1e-9 * np.abs(matrix).max(initial=0)
    if np.abs(matrix - matrix.T).max(initial=0) > noise or np.linalg.eigvalsh(matrix).min(initial=0) < -noise:
        raise DataError(f"{name} is not a covariance matrix: it must be symmetric and positive semi-definite.")
    return matrix


def _inverse(matrix: Array, problem: str) -> Array:
    scale = np.sqrt(matrix.diagonal())
    if not scale.all() or np.linalg.matrix_rank(matrix / np.outer(scale, scale), hermitian=True) < len(matrix):
        raise DataError(problem)
    return np.linalg.inv(matrix)


def blup(G: Any, Z: Any, V: Any, r: Any) -> Array:
    """G Z' V⁻¹ r, where r = y − Xb."""
    r = _array(r, "r", None)
    Z = _array(Z, "Z", len(r), None)
    V_inverse = _inverse(_covariance(V, "V", len(r)), "V is singular.")
    return _covariance(G, "G", Z.shape[1]) @ Z.T @ V_inverse @ r


def solve(y: Any, X: Any, Z: Any, G: Any, R: Any) -> Solution:
    y = _array(y, "y", None)
    X, Z = _array(X, "X", len(y), None), _array(Z, "Z", len(y), None)
    G, R = _covariance(G, "G", Z.shape[1]), _covariance(R, "R", len(y))
    n, p = X.shape
    V = Z @ G @ Z.T + R
    V_inverse = _inverse(V, "V = ZGZ' + R is singular.")
    vcov = _inverse(X.T @ V_inverse @ X, "The columns of X are collinear.")
    beta = vcov @ X.T @ V_inverse @ y
    r = y - X @ beta
    P = V_inverse - V_inverse @ X @ vcov @ X.T @ V_inverse
    loglik = -(n * np.log(2 * np.pi) + np.linalg.slogdet(V)[1] + r @ V_inverse @ r) / 2
    reml_loglik = loglik + (p * np.log(2 * np.pi) + np.linalg.slogdet(vcov)[1]) / 2
    return Solution(beta, vcov, G @ Z.T @ V_inverse @ r, G - G @ Z.T @ P @ Z @ G, float(loglik), float(reml_loglik))
