"""How often a GEE's 95% intervals cover the truth with few clusters, and what its corrections cost on large ones."""

import numpy as np
import pandas as pd

import lmmbridge as lb
from benchmarks import data
from benchmarks.timing import timed, timed_r

METHODS = {
    "plain, z": ("asymptotic", "robust"),
    "Kauermann-Carroll, t": ("clusters", "kauermann-carroll"),
    "Fay-Graubard, t": ("clusters", "fay-graubard"),
    "Mancl-DeRouen, t": ("clusters", "mancl-derouen"),
}


def measure(match="", runs=2000):
    """A binary outcome at 8 visits, and a treatment with no effect that half of the clusters get."""
    rng = np.random.default_rng(10)
    for clusters in (10, 20, 38):
        d, covered = pd.DataFrame({"id": np.repeat(np.arange(clusters), 8)}), []
        for _ in range(runs):
            y = rng.logistic(size=len(d)) < rng.normal(size=clusters)[d.id]
            fit = lb.Model("y ~ I(id %% 2)", d.assign(y=y), family="binomial", gee=lb.GEE("id", "exchangeable")).fit()
            if fit.converged:
                covered.append(
                    [fit.coef_table(ddf, errors=errors)["p_value"].iloc[1] > 0.05 for ddf, errors in METHODS.values()]
                )
        yield {"clusters": clusters, "fits": len(covered)} | dict(zip(METHODS, np.mean(covered, axis=0)))


def cost(match=""):
    """geepack has no such correction, so its plain fit is the yardstick."""
    call, d = (
        'geeglm(y ~ arm + visit, id = id, family = binomial, corstr = "exchangeable", data = d)',
        data.binary(40, 300),
    )
    theirs, _ = timed_r("geepack", d, call)
    for name, (ddf, errors) in METHODS.items():
        ours, _ = timed(lambda: lb.from_r(call, d).fit().coef_table(ddf, errors=errors))  # noqa: B023
        yield {
            "40 clusters of 300": name,
            "lmmbridge, s": ours,
            "geepack's plain fit, s": theirs,
            "ratio": theirs / ours,
        }
