import os

# Small matrices gain nothing from threads, and the tests run in several processes.
for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(name, "1")

import pytest  # noqa: E402
from support import trial_data  # noqa: E402

import lmmbridge as lb  # noqa: E402
from lmmbridge.engines.versions import survey  # noqa: E402

pytest_plugins = ["pytester"]


@pytest.fixture(scope="session")
def r_problem():
    return next((words for found, words in survey().values() if not found), None)


@pytest.fixture(autouse=True)
def _needs_r(request):
    if request.node.get_closest_marker("r") and (problem := request.getfixturevalue("r_problem")):
        (pytest.fail if os.environ.get("LMMBRIDGE_REQUIRE_R") else pytest.skip)(problem)


@pytest.fixture
def sleep():
    return lb.datasets.load("sleepstudy")


@pytest.fixture
def skin():
    return lb.datasets.load("skin")


@pytest.fixture
def readmission():
    return lb.datasets.load("readmission")


@pytest.fixture
def trial():
    return trial_data()
