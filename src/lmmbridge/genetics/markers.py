"""The genomic relationship matrix."""

from __future__ import annotations

import numpy as np
import pandas as pd

from lmmbridge.design.relationships import Kinship, check_dense, unique_labels
from lmmbridge.errors import DataError


def genomic(markers: pd.DataFrame) -> Kinship:
    """VanRaden's first matrix, WW' / 2Σp(1 − p), from a frame indexed by individual with a column for each marker.

    Calls are counts from 0 to 2, or run from -1 to 1. A missing call gets its marker's mean.
    """
    if not isinstance(markers, pd.DataFrame) or not markers.size:
        raise DataError("The markers are a DataFrame, with the individuals as its index and a column for each marker.")
    check_dense(len(markers), "The genomic relationship matrix")
    if (words := markers.select_dtypes(exclude=["number", "bool"]).columns).size:
        raise DataError(
            f"The marker column {words[0]!r} does not hold numbers. The individuals' labels go in the index."
        )
    W = markers.to_numpy(float, copy=True, na_value=np.nan)
    called = ~np.isnan(W)
    W += (np.min(W, where=called, initial=0) < 0) * 1.0
    if (wrong := called & ((W < 0) | (W > 2))).any():
        i, j = np.argwhere(wrong)[0]
        raise DataError(
            f"Marker calls run from 0 to 2 or from -1 to 1, but these run from {markers.min().min():g} to "
            f"{markers.max().max():g}: see {markers.columns[j]!r} of {markers.index[i]!r}. A missing call is NaN."
        )
    p = np.sum(W, axis=0, where=called) / np.maximum(2 * called.sum(axis=0), 1)
    W -= 2 * p
    W[~called] = 0
    if not W.any():
        raise DataError("No marker varies between the individuals.")
    labels, total = unique_labels(markers.index, "The marker table"), 2 * float(p @ (1 - p))
    return Kinship(labels, W @ W.T / total, pd.DataFrame(W / total, labels, markers.columns))
