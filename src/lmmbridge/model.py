"""The model: a frozen statement on its data."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from lmmbridge.design import Design, Table, build_design, is_factor
from lmmbridge.engines import Options, estimate
from lmmbridge.fit import Fit
from lmmbridge.spec import GEE, Correlation, Family, Source, Spec, VarianceFunction, build_spec


class Model:
    """A mixed model or a GEE, stated in R's formula language.

    `weights`, `offset` and `subset` each take a column's name, an R expression, or an array with a value for each row.
    """

    def __init__(
        self,
        formula: Source,
        data: Any,
        *,
        random: Source | None = None,
        variance: VarianceFunction | Sequence[VarianceFunction] | None = None,
        correlation: Correlation | None = None,
        family: Family | Source = "gaussian",
        link: str | None = None,
        gee: GEE | None = None,
        method: str | None = None,
        nagq: int = 1,
        weights: Any = None,
        offset: Any = None,
        subset: Any = None,
        contrasts: Mapping[str, str] | str | None = None,
        conventions: str = "default",
    ) -> None:
        table = Table(data)
        spec = build_spec(
            formula,
            table.names,
            partial(is_factor, table),
            random=random,
            variance=variance,
            correlation=correlation,
            family=family,
            link=link,
            gee=gee,
            method=method,
            nagq=nagq,
            weights=table.source("weights", weights),
            offset=table.source("offset", offset),
            subset=table.source("subset", subset),
            contrasts=contrasts,
            conventions=conventions,
        )
        self._design = build_design(spec, table)

    @property
    def design(self) -> Design:
        return self._design

    @property
    def spec(self) -> Spec:
        return self._design.spec

    def fit(self, engine: str = "native", *, variances: Mapping[str, Any] | None = None, timeout: float = 600) -> Fit:
        """Fit by "native", "statsmodels", "lme4", "nlme" or "geepack".

        `variances` holds variance parameters at given values, and `timeout` limits each call to R, in seconds.
        """
        design = self.design if variances is None else self.design.under(self.spec.holding(variances))
        return Fit(design, estimate(design, engine, Options(timeout)))

    def __repr__(self) -> str:
        return f"<Model {self.spec.formula}, {self.spec.method}, {self.design.n} rows>"
