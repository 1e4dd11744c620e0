"""Links, variances and densities, as the textbook writes them."""

from collections.abc import Callable

import numpy as np
from scipy.special import expit, gammaln, ndtr, xlog1py, xlogy

from lmmbridge.arrays import Array

_LINKS: dict[str, Callable[[Array], tuple[Array, Array]]] = {
    "identity": lambda eta: (eta, np.ones_like(eta)),
    "log": lambda eta: (np.exp(eta), np.exp(eta)),
    "logit": lambda eta: (expit(eta), expit(eta) * expit(-eta)),
    "probit": lambda eta: (ndtr(eta), np.exp(-(eta**2) / 2) / np.sqrt(2 * np.pi)),
    "cloglog": lambda eta: (-np.expm1(-np.exp(eta)), np.exp(eta) * np.exp(-np.exp(eta))),
    "cauchit": lambda eta: (np.arctan(eta) / np.pi + 0.5, 1 / np.pi / (1 + eta**2)),
    "inverse": lambda eta: (1 / eta, -1 / eta**2),
    "sqrt": lambda eta: (eta**2, 2 * eta),
}


def mean_and_slope(link: str, eta: Array) -> tuple[Array, Array]:
    """μ and dμ/dη."""
    return _LINKS[link](eta)


def variance(family: str, mu: Array, theta: float | None = None) -> Array:
    if theta is not None:
        return mu + mu**2 / theta
    if family == "binomial":
        return np.maximum(mu * (1 - mu), 1e-15)
    return mu ** {"gaussian": 0, "poisson": 1, "Gamma": 2}[family]


def log_density(family: str, y: Array, mu: Array, w: Array, theta: float | None) -> Array:
    """A binomial's y is the proportion of w trials. Other weights multiply the log-density."""
    if family == "binomial":
        k = w * y
        ways = np.where((y > 0) & (y < 1), gammaln(w + 1) - gammaln(k + 1) - gammaln(w - k + 1), 0)
        return ways + xlogy(k, mu) + xlog1py(w - k, -mu)
    if theta is None:
        return w * (xlogy(y, mu) - mu - gammaln(y + 1))
    ways = gammaln(y + theta) - gammaln(theta) - gammaln(y + 1)
    return w * (ways - theta * np.log1p(mu / theta) + xlogy(y, mu / (mu + theta)))
