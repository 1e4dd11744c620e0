"""Memory, growth with the data, and start-up."""

import subprocess
import sys
import tracemalloc

import lmmbridge as lb
from benchmarks import data
from benchmarks.timing import timed

FORMULA = "y ~ t + x + arm + (t | id)"
JOBS = {
    "fit": lambda d: lb.Model(FORMULA, d).fit().se,
    "fit and summary": lambda d: str(lb.Model(FORMULA, d).fit().summary()),
    "fit and Kenward-Roger": lambda d: lb.Model(FORMULA, d).fit().coef_table("kenward-roger"),
    "fit and prediction intervals": lambda d: lb.Model(FORMULA, d).fit().predict(d, interval="prediction"),
    "fit and the reference's check": lambda d: lb.Model(FORMULA, d).compare(["native"]).ok,
}


def _peak(job, frame):
    tracemalloc.start()
    job(frame)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def growth(match=""):
    frames = data.growth(10_000), data.growth(100_000)
    for name, job in ((name, job) for name, job in JOBS.items() if match in name):
        small, large = (timed(lambda: job(frame))[0] for frame in frames)  # noqa: B023
        few, many = (_peak(job, frame) for frame in frames)
        yield {
            "job": name,
            "1M rows, s": large,
            "times that of 100,000": large / small,
            "1M rows, MB": many,
            "times": many / few,
        }


def start(match=""):
    model = ["Reaction ~ Days + (Days | Subject)", "sleepstudy"]
    for arguments in (["--help"], ["fit", *model], ["compare", *model]):
        command = [sys.executable, "-m", "lmmbridge", *arguments]
        seconds, _ = timed(lambda: subprocess.run(command, capture_output=True, check=True))  # noqa: B023
        yield {"command": f"lmmbridge {arguments[0]}", "s": seconds}
