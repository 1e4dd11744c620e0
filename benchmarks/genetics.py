"""Known relationships, cross-validation and many responses."""

import resource
from functools import partial

import numpy as np
import pandas as pd

import lmmbridge as lb
from benchmarks import data
from benchmarks.timing import timed, timed_r

READ_K = "K <- as.matrix(d[-1]); y <- d$y"


def _lines(n):
    rng = np.random.default_rng(8)
    markers = pd.DataFrame(rng.binomial(2, rng.uniform(0.1, 0.9, 3000), (n, 3000)))
    y = markers.to_numpy() @ rng.normal(0, 0.03, 3000) + rng.normal(size=n)
    return pd.DataFrame({"y": y, "line": markers.index}), lb.genetics.genomic(markers).to_frame()


def _model(d, K):
    return lb.Model("y ~ 1 + (1 | line)", d, known={"line": K})


def gblup():
    d, K = _lines(2000)
    ours, (fit, _) = timed(lambda: (fit := _model(d, K).fit(), (fit.se, fit.ranef)))
    theirs, variance = timed_r("rrBLUP", d[["y"]].join(K), "mixed.solve(y, K = K)", "fit$Vu", READ_K)
    yield "GBLUP, 2,000 lines", ours, "rrBLUP", theirs, 4, np.isclose(fit.varcorr["vcov"][0], variance, 1e-3)


def cross_validation():
    d, K = _lines(2000)
    ours, run = timed(lambda: _model(d, K).cross_validate(5))
    folds = f"fold <- c({', '.join(map(str, run.predictions.fold.sort_index()))})"
    loop = "p <- y; for (k in 0:4) { m <- mixed.solve(replace(y, fold == k, NA), K = K)"
    loop += "; p[fold == k] <- (m$u + c(m$beta))[fold == k] }; p"
    theirs, hold = timed_r("rrBLUP", d[["y"]].join(K), loop, "cor(fit, y)", f"{READ_K}; {folds}")
    yield "five-fold cross-validation, 2,000 lines", ours, "rrBLUP loop", theirs, 5, np.isclose(run.hold, hold, 1e-3)


def pedigree():
    rng, size = np.random.default_rng(9), 10_000
    parents, merit = np.zeros((10 * size, 2), int), np.r_[0, rng.normal(size=10 * size)]
    for start in range(size, 10 * size, size):  # the first half of a generation is male, and 100 of those are sires
        born = slice(start, start + size)
        parents[born] = start - size + 1 + np.c_[rng.integers(0, 100, size), rng.integers(size // 2, size, size)]
        merit[1:][born] = merit[parents[born]].mean(axis=1) + merit[1:][born] * 0.5**0.5
    d = pd.DataFrame({"animal": np.arange(1, 10 * size + 1), "sire": parents[:, 0], "dam": parents[:, 1]})
    d["y"] = merit[1:] + 1.5 * rng.normal(size=len(d))
    ours, fit = timed(lambda: lb.Model("y ~ 1 + (1 | animal)", d, known={"animal": lb.genetics.pedigree(d)}).fit())
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    theirs, _ = timed_r(
        "lme4",
        data.public("lme4", "InstEval", "s d dept service"),
        "lmer(y ~ service + (1 | s) + (1 | d) + (1 | dept), d)",
    )
    yield f"pedigree of 100,000 (peak {memory:.2f} GB)", ours, "lme4 on InstEval", theirs, 0.1, fit.converged


def responses(groups):
    import glmm

    d = data.growth(groups).astype({"id": "category"})
    model = lb.Model(formula := "y ~ t + (t | id)", d)
    Y = model.fit().simulate(2000).add_prefix("y")
    ours, table = timed(lambda: lb.fit_many(model, Y))
    # The peers' loops are linear in the responses, so a tenth of them is timed.
    some, name = Y.iloc[:, :200], f"2,000 responses, {len(d):,} rows"
    loop = "for (name in paste0('y', 0:199)) vcov(r <- refit(m, d[[name]])); r"
    theirs, last = timed_r("lme4", d.join(some), loop, "logLik(fit)", f"m <- lmer({formula}, d)")
    own = table.loc[table["response"] == "y199", "loglik"].iloc[0]
    yield name, ours, "lme4 refit loop", 10 * theirs, 10, own > last - 1e-4
    theirs, last = timed(
        lambda: [glmm.fit(d.assign(y=y), formula, satterthwaite=False).loglik for _, y in some.items()][-1]
    )
    yield name, ours, "glmm loop", 10 * theirs, None, own > last - 1e-4


JOBS = {"pedigree": pedigree, "GBLUP": gblup, "cross-validation": cross_validation}
JOBS |= {f"responses {groups}": partial(responses, groups) for groups in (20, 100, 1000)}


def measure(match=""):
    for job in (job for name, job in JOBS.items() if match in name):
        for name, ours, peer, theirs, target, same in job():
            row = {"workload": name, "lmmbridge, s": ours, "peer": peer, "peer, s": theirs, "ratio": theirs / ours}
            yield row | {"target": target, "checked": "yes" if same else "NO"}
