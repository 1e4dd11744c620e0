"""What every report can do with itself."""

from __future__ import annotations

from os import PathLike
from pathlib import Path
from typing import Any

from lmmbridge.errors import ModelError
from lmmbridge.files import write_text
from lmmbridge.report.document import Document, to_json


class Printable:
    def document(self, full: bool) -> Document:
        """`full` adds the sections that plain text leaves out."""
        raise NotImplementedError

    def to_dict(self) -> dict[str, Any]:
        raise NotImplementedError

    def to_json(self) -> str:
        return to_json(self.to_dict())

    def to_markdown(self) -> str:
        return self.document(True).markdown()

    def to_html(self) -> str:
        """One page that needs no other file."""
        return self.document(True).html()

    def save(self, path: str | PathLike[str]) -> None:
        """As HTML, Markdown, JSON or text, by the suffix."""
        write_text(path, getattr(self, format_of(path))())

    def _repr_html_(self) -> str:
        return self.document(True).html(page=False)

    def __repr__(self) -> str:
        return self.document(False).text()


def format_of(path: str | PathLike[str]) -> str:
    methods = {".html": "to_html", ".md": "to_markdown", ".json": "to_json", ".txt": "__repr__"}
    if (suffix := Path(path).suffix.lower()) not in methods:
        raise ModelError(f"A report's name ends in {', '.join(methods)}, not in {suffix!r}.")
    return methods[suffix]
