"""The clusters and working correlation of a GEE."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lmmbridge.errors import ModelError, choices
from lmmbridge.spec.correlations import CorAR1, CorCompSymm, Correlation, CorSymm
from lmmbridge.spec.terms import Source, sources

WORKING_CORRELATIONS = ("independence", "exchangeable", "ar1", "unstructured")


@dataclass(frozen=True, init=False)
class GEE:
    """`correlation` is a name or a fixed matrix over the visits. Without `time`, row order gives the visits."""

    cluster: tuple[Source, ...]
    correlation: str
    time: tuple[Source, ...]
    fixed: tuple[float, ...]

    def __init__(
        self, cluster: Source | Sequence[Source], correlation: Any = "independence", time: Source | None = None
    ) -> None:
        fixed: tuple[float, ...] = ()
        if not isinstance(correlation, str):
            correlation, fixed = "fixed", _upper_triangle(correlation)
        elif correlation not in WORKING_CORRELATIONS:
            hint = choices(correlation, WORKING_CORRELATIONS)
            raise ModelError(f"Unknown working correlation {correlation!r}. {hint} A fixed one is given as a matrix.")
        if not sources(cluster):
            raise ModelError("A GEE needs the variable that identifies its clusters.")
        vars(self).update(cluster=sources(cluster), correlation=correlation, time=sources(time), fixed=fixed)

    @property
    def structure(self) -> Correlation:
        """The working correlation as a residual structure; independence is a zero exchangeable one."""
        if self.correlation == "fixed":
            return CorSymm(self.cluster, self.time, start=self.fixed, fixed=True)
        if self.correlation == "independence":
            return CorCompSymm(self.cluster, self.time, start=0.0, fixed=True)
        kind = {"exchangeable": CorCompSymm, "ar1": CorAR1, "unstructured": CorSymm}[self.correlation]
        return kind(self.cluster, self.time)


def _upper_triangle(matrix: Any) -> tuple[float, ...]:
    try:
        matrix = np.array(matrix, float)
        valid = np.allclose(matrix, matrix.T) and np.allclose(np.diag(matrix), 1) and np.linalg.eigvalsh(matrix)[0] > 0
    except (TypeError, ValueError):
        valid = False
    if not valid:
        raise ModelError("A fixed working correlation is a symmetric, positive definite matrix with a unit diagonal.")
    return tuple(matrix[np.triu_indices(len(matrix), 1)].tolist())
