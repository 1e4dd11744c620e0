"""The response and its weights, in the form that each family needs."""

import numpy as np

from lmmbridge.arrays import Array
from lmmbridge.design.frame import Frame
from lmmbridge.design.values import Factor, Matrix
from lmmbridge.errors import DataError
from lmmbridge.spec import Binomial, Gamma, Gaussian, Spec, describe
from lmmbridge.syntax import deparse


def _is_whole(values: Array) -> bool:
    return bool(np.abs(values - np.round(values)).max() < 1e-6)


def read_response(spec: Spec, frame: Frame) -> tuple[Array, Array | None]:
    """A binomial response becomes a proportion, with its trials as the weights."""
    name, weights = deparse(spec.response), None
    if spec.weights is not None:
        weights = frame.numbers(spec.weights)
        if weights.min() <= 0:
            raise DataError(
                f"Weights must be positive, but {describe(spec.weights)} is not in {np.sum(weights <= 0)} row(s). "
                "Leave those rows out with `subset`."
            )
    if isinstance(spec.family, Binomial):
        y, weights = _binomial(spec, frame, weights)
    else:
        y = frame.numbers(spec.response)
    if y.min() == y.max():
        raise DataError(f"The response {name} is {y[0]:g} in every row, so there is nothing to model.")
    if isinstance(spec.family, Gamma) and y.min() <= 0:
        raise DataError(f"A Gamma response is positive, but {name} goes down to {y.min():g}.")
    if not isinstance(spec.family, Gaussian | Binomial | Gamma) and (y.min() < 0 or not (spec.gee or _is_whole(y))):
        raise DataError(f"A {spec.family.name} response holds counts, but {name} has negative or fractional values.")
    return y, weights


def _binomial(spec: Spec, frame: Frame, weights: Array | None) -> tuple[Array, Array | None]:
    name, value = deparse(spec.response), frame[spec.response]
    if isinstance(value, Factor) and value.origin != "logical":
        factor = value.compact().in_order()
        if len(factor.levels) > 2:
            raise DataError(
                f"A binomial response has two levels, but {name} has {len(factor.levels)}. "
                f'Say which is the event: I({name} == "{factor.labels[-1]}").'
            )
        if len(factor.levels) == 2:
            frame.notes.append(f"The model is for the probability that {name} is {factor.labels[1]!r}.")
        y = factor.codes.astype(float)
    elif isinstance(value, Matrix) and len(value.columns) == 2:
        trials = value.columns.sum(axis=0)
        if value.columns.min() < 0 or trials.min() == 0:
            raise DataError(
                f"{name} must hold successes and failures: none negative, and at least one trial in each row. "
                "Leave rows with no trials out with `subset`."
            )
        y = value.columns[0] / trials
        if weights is not None and not spec.gee:
            raise DataError(f"{name} already gives the trials, so a binomial mixed model takes no further weights.")
        weights = trials if weights is None else weights * trials
    else:
        y = frame.numbers(spec.response)
    if y.min() < 0 or y.max() > 1:
        raise DataError(
            f"A binomial response lies between 0 and 1, but {name} runs from {y.min():g} to {y.max():g}. "
            "For counts, write cbind(successes, failures)."
        )
    mixed = (y > 0) & (y < 1)
    if not spec.gee and mixed.any():
        trials = np.ones(1) if weights is None else weights[mixed]
        if not (_is_whole(trials) and _is_whole(np.round(y[mixed] * trials, 3))):
            raise DataError(f"{name} is not a whole number of successes. Give a proportion's trials as `weights`.")
    return y, weights
