"""Seeded data sets, and the public ones that the peers' packages ship."""

import io
import os
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.timing import run_r


def public(package, name, factors):
    """From the folder of CSV files that LMMBRIDGE_DATA names, or else from the R package."""
    path = Path(os.environ.get("LMMBRIDGE_DATA", "."), f"{name}.csv")
    code = f'data({name}, package = "{package}"); write.csv({name}, row.names = FALSE)'
    frame = pd.read_csv(path if path.is_file() else io.StringIO(run_r(code)))
    return frame.astype(dict.fromkeys(factors.split(), "category"))


def growth(groups, sizes=(5, 16), seed=1, columns=0):
    rng = np.random.default_rng(seed)
    counts = rng.integers(*sizes, groups)
    group = np.repeat(np.arange(groups), counts)
    t = np.arange(len(group)) - np.repeat(np.cumsum(counts) - counts, counts)
    d = pd.DataFrame(
        {"id": group, "t": t * 1.0, "x": rng.normal(size=len(t)), "arm": rng.integers(0, 2, groups)[group]}
    )
    b = rng.multivariate_normal([0, 0], [[4, 0.3], [0.3, 0.25]], groups)[group]
    extra = pd.DataFrame(rng.normal(size=(len(t), columns)), columns=[f"x{j}" for j in range(columns)])
    slopes = (extra.to_numpy()[:, :3] * rng.normal(size=(groups, min(columns, 3)))[group]).sum(axis=1)
    y = 1 + 0.5 * t + d.x + d.arm + b[:, 0] + b[:, 1] * t + 0.5 * slopes + rng.normal(size=len(t))
    return pd.concat([d.assign(y=y), extra], axis=1)


def sites(people):
    rng = np.random.default_rng(2)
    person, site = np.divmod(np.arange(4 * people), 4)
    y = (
        site
        + 2.5 * rng.normal(size=people)[person]
        + np.sqrt([1.75, 2.75, 13.75, 3.75])[site] * rng.normal(size=4 * people)
    )
    group = pd.Categorical.from_codes(rng.integers(0, 2, people)[person], ["a", "b"])
    return pd.DataFrame({"id": person, "site": pd.Categorical.from_codes(site, list("pqrs")), "group": group, "y": y})


def series(groups, length):
    rng = np.random.default_rng(3)
    e = rng.normal(size=(length, groups))
    for t in range(1, length):
        e[t] = 0.6 * e[t - 1] + 0.8 * e[t]
    group, t = np.divmod(np.arange(groups * length), length)
    x = rng.normal(size=len(t))
    return pd.DataFrame(
        {"id": group, "t": t + 1, "x": x, "y": x + 0.1 * t / length + rng.normal(size=groups)[group] + e.T.ravel()}
    )


def trial(subjects, visits=8):
    rng = np.random.default_rng(4)
    subject, visit = np.divmod(np.arange(subjects * visits), visits)
    sd, lags = np.linspace(1, 2, visits), np.abs(np.subtract.outer(np.arange(visits), np.arange(visits)))
    e = rng.multivariate_normal(np.zeros(visits), np.outer(sd, sd) * (0.3 + 0.7 * 0.7**lags), subjects).ravel()
    arm, base = rng.integers(0, 2, subjects)[subject], rng.normal(size=subjects)[subject]
    columns = {"id": subject, "visit": visit, "arm": arm}
    d = pd.DataFrame(columns).astype("category").assign(base=base, y=base + 0.2 * arm * visit + e)
    return d[visit < rng.geometric(0.07, subjects)[subject]]


def binary(clusters, size, gaps=0.0, slope=0.0):
    rng = np.random.default_rng(5)
    cluster, visit = np.divmod(np.arange(clusters * size), size)
    arm, b = rng.integers(0, 2, clusters)[cluster], rng.normal(size=(2, clusters))[:, cluster]
    eta = -0.8 + 0.8 * arm - 0.6 * visit / size + 1.5 * b[0] + slope * b[1] * visit
    d = pd.DataFrame({"id": cluster, "visit": visit + 1, "arm": arm, "y": 1 * (rng.logistic(size=len(eta)) < eta)})
    return d[rng.random(len(d)) >= gaps]


def factors(n, *levels, nested=False):
    """Columns a, b, ..., each with a random intercept and a slope in x."""
    rng = np.random.default_rng(6)
    d = pd.DataFrame({"x": rng.normal(size=n)})
    y, inner = d.x + rng.normal(size=n), rng.integers(0, levels[0], n)
    for name, count in zip("abc", levels):
        d[name] = inner * count // levels[0] if nested else rng.integers(0, count, n)
        y += rng.normal(size=count)[d[name]] + 0.4 * rng.normal(size=count)[d[name]] * d.x
    return d.assign(y=y)


def regional(levels, n):
    """Two crossed factors that are linked mostly to their neighbours, as pupils' first and second schools are."""
    rng, d = np.random.default_rng(7), factors(n, levels, levels)
    d["b"] = (d.a + rng.integers(-15, 16, n)) % levels
    return d.assign(y=d.x + rng.normal(size=n) + rng.normal(size=levels)[d.a] + rng.normal(size=levels)[d.b])
