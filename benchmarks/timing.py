"""Warm timings, in Python and in R."""

import json
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import pandas as pd

from lmmbridge.spec.terms import expand
from lmmbridge.syntax import parse

# Each side repeats for about this long, and the fastest run counts.
BUDGET = 2.0
# R is stopped after this long, and its time is then a lower bound.
PATIENCE = 100


def timed(job):
    """Seconds and the value. The first run warms up, unless it is so long that warmth cannot matter."""
    times = []
    while sum(times) < BUDGET or (len(times) < 3 and sum(times) < 5 * BUDGET):
        parse.cache_clear()  # so that the formula is handled each time
        expand.cache_clear()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            start = time.perf_counter()
            value = job()
        times.append(time.perf_counter() - start)
    return min(times), value


def rscript():
    return shutil.which("Rscript", path=str(Path(sys.executable).parent)) or shutil.which("Rscript")


def run_r(code, timeout=None):
    with tempfile.NamedTemporaryFile("w", suffix=".R") as script:
        print(code, file=script, flush=True)
        done = subprocess.run([rscript(), script.name], capture_output=True, text=True, timeout=timeout, check=False)
    if done.returncode:
        raise RuntimeError(done.stderr.strip().splitlines()[-2:])
    return done.stdout


def timed_r(packages, data, job, value="0", setup=""):
    """`job` sees the frame as d, and `value` sees its result as fit. Reading the data and `setup` are not timed."""
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(path := Path(folder, "d.csv"), index=False)
        factors = {name: list(column.cat.categories) for name, column in data.select_dtypes("category").items()}
        Path(folder, "levels.json").write_text(json.dumps(factors))
        code = f"""
            for (package in strsplit("{packages}", " ")[[1]]) library(package, character.only = TRUE)
            d <- read.csv("{path}"); levels <- jsonlite::fromJSON("{folder}/levels.json")
            for (name in names(levels)) d[[name]] <- factor(d[[name]], levels[[name]])
            {setup}
            times <- c()
            while (sum(times) < {BUDGET} || (length(times) < 3 && sum(times) < {5 * BUDGET})) {{
              start <- Sys.time(); fit <- {{ {job} }}; times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
            }}
            cat("\\n", sprintf("%.12g", c(min(times), {value})))"""
        try:
            seconds, *values = map(float, run_r(code, PATIENCE).splitlines()[-1].split())
        except subprocess.TimeoutExpired:
            return PATIENCE, float("nan")
    return seconds, values[0]


def show(rows):
    table = pd.DataFrame(rows).fillna("")
    print(table.to_markdown(index=False, floatfmt=".3g"), flush=True)
