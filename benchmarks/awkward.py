"""Small, awkward data sets: how often each engine ends below the best log-likelihood that any of them found."""

from contextlib import suppress

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import lmmbridge as lb
from lmmbridge.engines import Options, estimate
from lmmbridge.validation.referee import Referee

MODELS = [
    ("y ~ x + (1 | g)", {}),
    ("y ~ x + (x | g)", {}),
    ("y ~ x + z + (x | g)", {}),
    ("y ~ x + (x || g)", {}),
    ("y ~ x + z + (x + z | g)", {}),
    ("y ~ x + (1 | g / f)", {}),
    ("y ~ x + (x | g) + (1 | h)", {}),
    ("y ~ x + (1 | g)", {"variance": lb.VarIdent("f")}),
    ("y ~ x + (1 | g)", {"correlation": lb.CorAR1("g", "t")}),
    ("y ~ x + (x | g)", {"variance": lb.VarExp("z")}),
]
RUNS = [("native", False), *((name, own) for name in ("lme4", "nlme", "statsmodels") for own in (True, False))]


def model(seed):
    """5 to 14 groups of 1 to 7 rows; variances from none to large; odd origins and units; heavy tails."""
    rng = np.random.default_rng(seed)
    sizes = np.r_[4, 5, rng.integers(1, 8, rng.integers(3, 13))]
    g, t = np.repeat(np.arange(len(sizes)), sizes), np.concatenate([np.arange(size) for size in sizes])
    x, z, h = t + rng.normal(0, 0.3, len(g)), rng.normal(size=len(g)), rng.permutation(len(g)) % 4
    b = rng.normal(size=(len(sizes), 3)) @ (rng.normal(size=(3, 3)) * rng.choice([0, 0.1, 0.5, 3], (3, 1)))
    y = (
        x
        + b[g, 0]
        + b[g, 1] * x / 3
        + b[g, 2] * z / 3
        + rng.normal(size=4)[h] / 2
        + rng.standard_t(rng.choice([3, 30]), len(g))
    )
    x = x * rng.choice([1, 1, 1e-3, 1e3]) + rng.choice([0, 0, 0, 50])
    formula, options = MODELS[seed % len(MODELS)]
    frame = pd.DataFrame({"y": y, "x": x, "z": z, "g": g, "h": h, "t": t, "f": t % 2})
    return lb.Model(formula, frame, method=rng.choice(["REML", "ML"]), **options)


def heights(seed):
    """The reference's log-likelihood at each engine's parameters: nan if it declined, and -inf if it failed."""
    design, found = model(seed).design, dict.fromkeys(RUNS, -np.inf)
    for name, own in RUNS:
        with suppress(lb.EngineError, np.linalg.LinAlgError):
            try:
                found[name, own] = Referee(design).evaluate(estimate(design, name, Options(60, own)), design.y).loglik
            except lb.UnsupportedModel:
                found[name, own] = np.nan
    return list(found.values())


def measure(count=1000):
    table = pd.DataFrame(Parallel(-1)(map(delayed(heights), range(count))))
    for (name, own), (_, height) in zip(RUNS, table.items()):
        short = (table.max(axis=1) - height).dropna()
        done = short[np.isfinite(short)]
        row = {
            "engine": name,
            "settings": "its defaults" if own else "lmmbridge's",
            "fitted": len(short),
            "errors": len(short) - len(done),
        }
        yield (
            row
            | {f"short by {gap:g}": int((done > gap).sum()) for gap in (1e-6, 1e-4, 1e-2)}
            | {"worst": done.max(), "worst seed": done.idxmax()}
        )
