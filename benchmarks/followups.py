"""What is asked after the fit, and what the bridge adds to a call made directly in R."""

from functools import partial

import numpy as np

import lmmbridge as lb
from benchmarks import data
from benchmarks.timing import timed, timed_r
from lmmbridge.engines import Options
from lmmbridge.engines.dispatch import engine

SMALL = "small", partial(lb.datasets.load, "skin"), "tewl ~ site * group + (1 | id)", "site | group"
LARGE = "large", partial(data.sites, 10_000), "y ~ site * group + (1 | id)", "site | group"
# pbkrtest builds matrices with a side of n, so its large model is smaller.
MEDIUM = "large", partial(data.sites, 1000), *LARGE[2:]
MEANS = 'e <- emmeans(m, ~ site | group, lmer.df = "satterthwaite", lmerTest.limit = 1e6)'
MEANS += "; summary(pairs(e), infer = TRUE); summary(e)"


def _means(fit, by):
    means = fit.emmeans(by)
    means.pairs()
    return means.table["se"].iloc[0]


# Each has its models, lmmbridge's job, R's job on the fit m, and one number that both must give.
JOBS = {
    "Satterthwaite": (
        (SMALL, LARGE),
        lambda fit, _: fit.coef_table()["df"].iloc[0],
        "coef(summary(as_lmerModLmerTest(m)))",
        "fit[1, 3]",
    ),
    "Kenward-Roger": (
        (SMALL, MEDIUM),
        lambda fit, _: fit.coef_table("kenward-roger")["df"].iloc[0],
        'coef(summary(tested, ddf = "Kenward-Roger"))',
        "fit[1, 3]",
    ),
    "emmeans and pairs": ((SMALL, LARGE), _means, MEANS, "fit$SE[1]"),
    "profile intervals": (
        (SMALL, LARGE),
        lambda fit, _: fit.confint("profile")["upper"].iloc[-2],
        "confint(m, quiet = TRUE)",
        "fit[1, 2]",
    ),
    "bootstrap of 200": (
        (SMALL, LARGE),
        lambda fit, _: fit.bootstrap(200).size * np.nan,
        "bootMer(m, fixef, 200)",
        "NaN",
    ),
}


def inference(match=""):
    for name, (models, job, r_job, r_value) in JOBS.items():
        for size, frame, formula, by in models if match in name else ():
            fit = lb.Model(formula, d := frame()).fit()
            ours, value = timed(lambda: job(lb.Fit(fit.design, fit.estimates), by))  # noqa: B023 - a new Fit remembers nothing
            setup = f"m <- lme4::lmer({formula}, d); tested <- as_lmerModLmerTest(m)"
            theirs, expected = timed_r("lmerTest emmeans", d, r_job, r_value, setup)
            same = "not compared" if np.isnan(value) else "yes" if np.isclose(value, expected, 1e-3) else "NO"
            row = {
                "job": name,
                "model": f"{size}, {len(d)} rows",
                "lmmbridge, s": ours,
                "R, s": theirs,
                "ratio": theirs / ours,
            }
            yield row | {"target": 5, "same result": same}


CALLS = [
    ("lme4", partial(lb.datasets.load, "sleepstudy"), "lmer(Reaction ~ Days + (Days | Subject)"),
    ("lme4", partial(data.growth, 10_000), "lmer(y ~ t + x + arm + (t | id)"),
    (
        "nlme",
        partial(lb.datasets.load, "skin"),
        "lme(tewl ~ site * group, random = ~ 1 | id, weights = varIdent(form = ~ 1 | site)",
    ),
    (
        "nlme",
        partial(data.sites, 5000),
        "lme(y ~ site * group, random = ~ 1 | id, weights = varIdent(form = ~ 1 | site)",
    ),
    (
        "geepack",
        partial(data.binary, 400, 4),
        'geeglm(y ~ arm + visit, id = id, family = binomial, corstr = "exchangeable"',
    ),
    (
        "geepack",
        partial(data.binary, 50_000, 4),
        'geeglm(y ~ arm + visit, id = id, family = binomial, corstr = "exchangeable"',
    ),
]


def _through(package, call, frame, defaults):
    """From the frame to normalised estimates, without the optimality check."""
    return next(engine(package).attempts(lb.from_r(f"{call})", frame).design, Options(defaults=defaults)))


def bridge(match=""):
    for package, frame, call in (entry for entry in CALLS if match in entry[0]):
        direct, _ = timed_r(package, d := frame(), f"fit <- {call}, data = d); vcov(fit)")
        same, tight = (timed(partial(_through, package, call, d, defaults))[0] for defaults in (True, False))
        whole, _ = timed(lambda: lb.from_r(f"{call})", d).fit(package))  # noqa: B023
        row = {"engine": package, "rows": len(d), "direct, s": direct, "bridge, same settings, s": same}
        within = "yes" if same <= max(1.2 * direct, direct + 0.03) else "NO"
        yield row | {"within 20% or 30 ms": within, "tight settings, s": tight, "with the check, s": whole}
