"""R's link functions, each with its inverse and the inverse's first two derivatives."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from lmmbridge.arrays import Array


@dataclass(frozen=True)
class Link:
    """`slope` is dμ/dη, and `bend` is its logarithmic derivative. Both take η and μ."""

    link: Callable[[Array], Array]
    mean: Callable[[Array], Array]
    slope: Callable[[Array, Array], Array]
    bend: Callable[[Array, Array], Array]


def _logistic(eta: Array) -> Array:
    odds_against = np.exp(-eta)  # several times faster than scipy's expit
    odds_against += 1
    return 1 / odds_against


LINKS = {
    "identity": Link(lambda mu: mu, lambda eta: eta, lambda eta, mu: eta * 0 + 1, lambda eta, mu: eta * 0),
    "log": Link(np.log, np.exp, lambda eta, mu: mu, lambda eta, mu: eta * 0 + 1),
    "logit": Link(special.logit, _logistic, lambda eta, mu: mu * (1 - mu), lambda eta, mu: 1 - 2 * mu),
    "probit": Link(
        special.ndtri, special.ndtr, lambda eta, mu: np.exp(-(eta**2) / 2) / np.sqrt(2 * np.pi), lambda eta, mu: -eta
    ),
    "cloglog": Link(
        lambda mu: np.log(-np.log1p(-mu)),
        lambda eta: -np.expm1(-np.exp(eta)),
        lambda eta, mu: np.exp(eta - np.exp(eta)),
        lambda eta, mu: 1 - np.exp(eta),
    ),
    "cauchit": Link(
        lambda mu: np.tan(np.pi * (mu - 0.5)),
        lambda eta: 0.5 + np.arctan(eta) / np.pi,
        lambda eta, mu: 1 / (np.pi * (1 + eta**2)),
        lambda eta, mu: -2 * eta / (1 + eta**2),
    ),
    "inverse": Link(lambda mu: 1 / mu, lambda eta: 1 / eta, lambda eta, mu: -(mu**2), lambda eta, mu: -2 * mu),
    "sqrt": Link(np.sqrt, np.square, lambda eta, mu: 2 * eta, lambda eta, mu: 1 / eta),
}
