import re
import runpy
import shlex
import subprocess
import sys

import pytest
from support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(\w+)(?: title=(\S+))?\n(.*?)^```", re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda page: page.name
)
def test_the_examples_run(page, tmp_path, monkeypatch, capsys):
    """A block with a title is a file. Python runs in order, as do `console` commands, and `text` is in the output."""
    monkeypatch.chdir(tmp_path)
    names, output = {}, ""
    for language, title, body in BLOCK.findall(page.read_text("utf-8")):
        if title:
            (tmp_path / title).write_text(body, "utf-8")
        elif language == "python":
            (tmp_path / "example.py").write_text(body, "utf-8")
            names = runpy.run_path("example.py", names)
            output = capsys.readouterr().out
        elif language == "console":
            for program, *arguments in (shlex.split(line[2:]) for line in body.splitlines()):
                command = [sys.executable, *["-m", program] * (program != "python"), *arguments]
                done = subprocess.run(command, capture_output=True, text=True, check=False)
                assert done.returncode == 0, done.stdout + done.stderr
                output = done.stdout
        elif language == "text":
            assert " ".join(body.split()) in " ".join(output.split())


def test_the_generated_pages_are_current():
    for path, text in runpy.run_path(str(ROOT / "docs/generate.py"))["pages"]().items():
        assert path.read_text("utf-8") == text, "run `make docs`"


def test_links_lead_somewhere():
    links = [
        page.parent / target for page in PAGES for target in re.findall(r"\]\(([\w./-]+)[)#]", page.read_text("utf-8"))
    ]
    assert [link for link in links if not link.exists()] == []
    assert {link.resolve() for link in links} >= set(PAGES[1:])
