"""Random unbalanced designs and structures, held to the reference and to what must leave a fit alone."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from support import SLOPES, close

import lmmbridge as lb

RANDOM = [
    "",
    "(1 | g)",
    "(x | g)",
    "(1 | h / g)",
    "(x | g) + (1 | r)",
    "(x + z | g)",
    "(1 | g) + (x | h)",
    "cs(0 + f | h)",
]
VARIANCE = [None, None, lb.VarIdent("f"), lb.VarExp("z"), lb.VarComb(lb.VarPower("w", "f"), lb.VarFixed("w"))]
CORRELATION = [
    *[None] * 3,
    *(kind("g", "t") for kind in (lb.CorAR1, lb.CorCAR1, lb.CorCompSymm, lb.CorToeplitz, lb.CorAntedependence)),
    lb.CorARMA("g", "t", q=1),
    lb.CorExp("g", ["t", "z"], nugget=True),
    lb.CorAR1("h", "row"),
]


def draw(seed):
    rng = np.random.default_rng(seed)
    g, t = np.divmod(np.flatnonzero(rng.random(40 * 6) < 0.75), 6)
    n = len(g)
    d = pd.DataFrame(
        {"g": g, "h": g // 5, "t": t, "r": rng.integers(0, 6, n), "f": rng.choice(list("abc"), n), "row": np.arange(n)}
    )
    d = d.assign(x=t + rng.normal(size=n), z=rng.normal(size=n), w=rng.uniform(0.5, 3, n))
    b = rng.normal(size=(40, 3)) * rng.choice([0, 0.5, 1.5], 3)
    d["y"] = d.x + b[g, 0] + b[g, 1] * d.x / 3 + b[g // 5, 2] + rng.normal(size=6)[d.r] / 2 + rng.normal(size=n)
    random, variance, correlation = (options[rng.integers(len(options))] for options in (RANDOM, VARIANCE, CORRELATION))
    if isinstance(correlation, lb.CorToeplitz):  # beside a group's own effects its supremum is often a singular matrix
        random = "(1 | r)" * bool(random)
    options = {
        "variance": variance,
        "correlation": correlation,
        "method": rng.choice(["REML", "ML"]),
        "weights": rng.choice([None, "w"]),
    }
    return " + ".join(filter(None, ["y ~ x + f", random])), d, options


@pytest.mark.parametrize("seed", range(60))
def test_the_reference_confirms_a_random_model(seed):
    formula, d, options = draw(seed)
    report = lb.Model(formula, d, **options).compare(["native"])
    assert report.ok
    assert report.best.converged
    assert report.checks["shortfall"].iloc[0] < 1e-6


@pytest.mark.parametrize("seed", range(100, 130))
def test_order_labels_units_and_origin_change_nothing(seed):
    formula, d, options = draw(seed)
    changed = d.assign(x=1000 * d.x + 2e6, g="s" + (99 - d.g).astype(str), t=2 * d.t + 7, y=d.y / 100).sample(
        frac=1, random_state=seed
    )
    first, second = (lb.Model(formula, frame, **options).fit() for frame in (d, changed))
    shift = (first.nobs - first.design.p * first.spec.reml) * np.log(100) - np.log(1000) * first.spec.reml
    if isinstance(options["correlation"], lb.CorExp):  # its distances mix the time with another coordinate
        second = lb.Model(formula, changed.assign(z=2 * d.z), **options).fit()
    close(second.loglik - shift, first.loglik, atol=1e-6)
    close(second.coef["x"] * 1e5, first.coef["x"], atol=1e-3 * first.se["x"])
    close(second.se["x"] * 1e5, first.se["x"], 1e-3)


@pytest.mark.parametrize("seed", range(16))
def test_a_random_glmm_or_gee_is_confirmed_and_free_of_units(seed):
    _, d, _ = draw(seed)
    rng = np.random.default_rng(seed)
    family = ["binomial", 'binomial("cloglog")', "poisson", "negative.binomial"][seed % 4]
    eta = (d.y - d.y.mean()) / 3
    d["y"] = (
        rng.binomial(1, 1 / (1 + np.exp(-eta))) if seed % 4 < 2 else rng.negative_binomial(2, 2 / (2 + np.exp(eta + 1)))
    )
    if seed % 3 == 2 and seed % 4 < 3:
        formula, options = "y ~ x + z", {"gee": lb.GEE("g", rng.choice(["exchangeable", "ar1"]), "t"), "weights": "w"}
    else:
        formula, options = f"y ~ x + z + {RANDOM[1 + seed // 4]}", {}
    report = lb.Model(formula, d, family=family, **options).compare(["native"])
    assert report.ok
    other = lb.Model(
        formula, d.assign(x=d.x / 1e4 - 3, w=10 * d.w).sample(frac=1, random_state=0), family=family, **options
    ).fit()
    close([other.coef["x"] / 1e4, other.se["x"] / 1e4], [report.best.coef["x"], report.best.se["x"]], 1e-3, 1e-5)


@pytest.mark.parametrize("seed", range(200, 212))
def test_holding_a_parameter_at_its_estimate_changes_nothing_and_elsewhere_costs(seed):
    formula, d, options = draw(seed)
    model = lb.Model(formula, d, **options)
    free = model.fit()
    variance = free.estimates.parameters.sigma**2
    held = model.fit(variances={"Residual": variance})
    close(held.loglik, free.loglik, atol=1e-6)
    assert held.n_parameters == free.n_parameters - 1
    assert model.fit(variances={"Residual": 30 * variance}).loglik < free.loglik - 1e-3


def test_held_random_effects_match_the_smaller_models(sleep):
    model = lb.Model(SLOPES, sleep)
    close(model.fit(variances={"Subject": {("(Intercept)", "Days"): 0}}).loglik, -871.83465, atol=1e-5)
    close(-2 * model.fit(variances={"Subject": {"Days": 0}}).loglik, 1786.465, atol=1e-3)


def test_a_zero_variance_is_reached_and_is_no_failure():
    d = pd.DataFrame({"g": np.repeat(np.arange(6), 4), "y": np.tile([1.0, 2, 4, 8], 6) + np.repeat([0, 0.01] * 3, 4)})
    fit = lb.Model("y ~ 1 + (1 | g)", d).fit()
    assert fit.converged
    assert fit.singular
    close(fit.varcorr["vcov"], [0, d.y.var()], 1e-12)


def test_frames_are_left_alone_and_polars_agrees(sleep):
    sleep.loc[3, "Reaction"] = np.nan
    before = sleep.copy()
    fit = lb.Model(SLOPES, sleep).fit()
    pd.testing.assert_frame_equal(sleep, before)
    other = lb.Model(SLOPES, pl.DataFrame(sleep.astype({"Subject": str}).to_dict("list"), nan_to_null=True)).fit()
    assert (fit.nobs, fit.n_missing, other.n_missing) == (179, 1, 1)
    assert 3 not in fit.fitted.index
    lb.testing.assert_fits_close(other, fit, 1e-3)


def test_a_long_series_builds_no_dense_matrix():
    rng = np.random.default_rng(0)
    e = np.convolve(rng.normal(size=100_100), 0.6 ** np.arange(101), "valid")
    fit = lb.Model("y ~ 1", pd.DataFrame({"y": e, "t": np.arange(len(e))}), correlation=lb.CorAR1(time="t")).fit()
    close(fit.correlation_parameters["phi"], np.corrcoef(e[1:], e[:-1])[0, 1], atol=1e-4)


def test_the_sparse_solver_matches_the_reference_on_many_crossed_levels():
    rng = np.random.default_rng(0)
    a = rng.integers(0, 300, 1500)
    d = pd.DataFrame({"a": a, "b": (a + rng.integers(0, 5, 1500)) % 250, "x": rng.normal(size=1500)})
    d["y"] = rng.normal(size=300)[d.a] * (1 + d.x / 2) + rng.normal(size=250)[d.b] + rng.normal(size=1500)
    assert lb.Model("y ~ x + (x | a) + (1 | b)", d).compare(["native"]).ok
