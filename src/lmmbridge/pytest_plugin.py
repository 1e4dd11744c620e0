"""The `lmm_snapshot` fixture. pytest loads this in every project, so it imports the rest only when used."""

from __future__ import annotations

import hashlib
import itertools
import re
from collections.abc import Callable
from typing import Any

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        "--lmm-update", action="store_true", help="write lmmbridge's snapshots, and do not compare with them"
    )


def _file_name(name: str) -> str:
    """Safe on any file system, and still distinct where case or punctuation had to go."""
    safe = re.sub(r"[^a-z0-9_.-]+", "_", name.lower()).strip(".")[:100]
    return f"{safe}.json" if safe == name else f"{safe}-{hashlib.sha256(name.encode()).hexdigest()[:8]}.json"


@pytest.fixture
def lmm_snapshot(request: pytest.FixtureRequest) -> Callable[..., None]:
    """lmm_snapshot(fit) compares with the record in lmm_snapshots/ beside the test file.

    Records go by the test's name, or by `name`, which several tests may share.
    """
    calls = itertools.count(1)

    def check(fit: Any, name: str | None = None, *, tolerance: float = 1.0) -> None:
        __tracebackhide__ = True
        from lmmbridge.testing import assert_matches_snapshot

        if name is None:
            test, number = request.node.nodeid.partition("::")[2].replace("::", "."), next(calls)
            name = test if number == 1 else f"{test}.{number}"
        path = request.path.parent / "lmm_snapshots" / request.path.stem / _file_name(name)
        assert_matches_snapshot(fit, path, update=request.config.getoption("--lmm-update"), tolerance=tolerance)

    return check
