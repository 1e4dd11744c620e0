"""Each format through one library."""

from __future__ import annotations

import csv
import io
import warnings
from collections.abc import Callable, Mapping
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lmmbridge.errors import DataError, choices
from lmmbridge.files.cells import TOP, typed, under_header, with_decimal_points

SEPARATORS = [",", ";", "\t", "|", " "]
MAX_COLUMNS = 100_000


def read_text(path: str | PathLike[str], limit: int | None = None, encoding: str = "utf-8-sig") -> str:
    try:
        if limit and (size := Path(path).stat().st_size) > limit:
            raise DataError(f"{path} has {size:,} bytes; the limit is {limit:,}.")
        return Path(path).read_text(encoding=encoding)
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from None
    except (UnicodeError, LookupError) as error:
        raise DataError(
            f"{path} is not {encoding.removesuffix('-sig')} text ({error}). Save it as UTF-8; for a data file, "
            "you can also name its encoding, such as cp1252 or utf-16."
        ) from None


def _delimited(path: Path, encoding: str, name: str | None) -> pd.DataFrame:
    from clevercsv import Detector

    text = read_text(path, encoding=encoding)
    top = text.split("\n", 2 * TOP)[: 2 * TOP]
    dialect = Detector().detect("\n".join(top), SEPARATORS)
    separator = (dialect and dialect.delimiter) or ","
    width = max(map(len, csv.reader(top, delimiter=separator, skipinitialspace=True)), default=0) + 1
    if width > MAX_COLUMNS:
        raise DataError(f"{path} has {width:,} columns; the limit is {MAX_COLUMNS:,}.")
    options = {"sep": separator, "skipinitialspace": True, "skip_blank_lines": False, "na_filter": False}
    return pd.read_csv(io.StringIO(text), names=range(width), index_col=False, dtype=object, **options)


def _one(found: Mapping[Any, pd.DataFrame], name: str | None, what: str) -> pd.DataFrame:
    if name is None and len(found) == 1:
        return next(iter(found.values()))
    if name not in found:
        problem = f"has {len(found)} {what}s: name one" if name is None else f"has no {what} {name!r}"
        raise DataError(f"The file {problem}. {choices(name or '', found) if found else ''}")
    return found[name]


def _excel(path: Path, encoding: str, name: str | None) -> pd.DataFrame:
    sheets = pd.read_excel(path, None, header=None, dtype=str, na_filter=False, engine="calamine")
    return _one({title: grid for title, grid in sheets.items() if grid.size}, name, "sheet").astype(object)


def _r(path: Path, encoding: str, name: str | None) -> pd.DataFrame:
    import rdata

    found = {path.stem: rdata.read_rds(path)} if path.suffix.lower() == ".rds" else rdata.read_rda(path)
    frame = _one(
        {str(key): value for key, value in found.items() if isinstance(value, pd.DataFrame)}, name, "data frame"
    )
    return frame.rename(columns=str)


def _labelled(path: Path, encoding: str, name: str | None) -> pd.DataFrame:
    import pyreadstat

    suffix = path.suffix.lower()[1:]
    frame, about = getattr(pyreadstat, f"read_{ {'xpt': 'xport', 'zsav': 'sav'}.get(suffix, suffix) }")(str(path))
    labels = about.variable_value_labels
    if (catalog := path.with_suffix(".sas7bcat")).is_file():
        formats = pyreadstat.read_sas7bcat(str(catalog))[1].value_labels
        labels = {column: formats[key] for column, key in about.variable_to_label.items() if key in formats}
    frame = frame.replace("", None)
    for column, words in labels.items():
        # A measurement with one labelled value, such as its top code, is still a measurement.
        if frame[column].dropna().isin(list(words)).all():
            ordered = [words[code] for code in sorted(words, key=lambda code: (isinstance(code, str), code))]
            frame[column] = pd.Categorical(frame[column].map(words), list(dict.fromkeys(ordered)))
    return frame


Reader = Callable[[Path, str, str | None], pd.DataFrame]
# Each format's reader, its library and the extra that installs it.
FORMATS: dict[str, tuple[Reader, str, str]] = {
    **dict.fromkeys([".parquet", ".pq"], (lambda path, *_: pd.read_parquet(path), "pyarrow", "parquet")),
    **dict.fromkeys([".xlsx", ".xlsm", ".xls", ".ods"], (_excel, "python_calamine", "excel")),
    **dict.fromkeys([".rds", ".rda", ".rdata"], (_r, "rdata", "rdata")),
    **dict.fromkeys([".sas7bdat", ".xpt", ".dta", ".sav", ".zsav", ".por"], (_labelled, "pyreadstat", "stat")),
}


def _read(
    source: str | PathLike[str], name: str | None, decimal: str | None, encoding: str
) -> tuple[pd.DataFrame, bool]:
    """The frame, and whether its cells are still text."""
    if not isinstance(source, str | PathLike) or not (path := Path(source)).is_file():
        raise DataError(f"There is no file {str(source)[:200]!r}.")
    if decimal not in (None, ".", ","):
        raise DataError(f"The decimal mark is '.' or ',', not {decimal!r}.")
    reader, library, extra = FORMATS.get(path.suffix.lower(), (_delimited, "clevercsv", ""))
    if not find_spec(library):
        raise DataError(
            f"Reading {path.suffix} files needs lmmbridge's `{extra}` extra: pip install '.[{extra}]' in a clone."
        )
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            warnings.simplefilter("error", pd.errors.ParserWarning)
            frame = reader(path, encoding, name)
    except DataError:
        raise
    except Exception as error:  # each library has its own errors for a damaged file
        raise DataError(f"Cannot read {path}: {str(error).strip() or type(error).__name__}") from error
    if reader not in (_delimited, _excel):
        return frame, False
    return with_decimal_points(
        under_header(pd.DataFrame(np.frompyfunc(str.strip, 1, 1)(frame.to_numpy(object, na_value="")), dtype=object)),
        decimal,
    ), True


def read_data(
    path: str | PathLike[str], name: str | None = None, *, decimal: str | None = None, encoding: str = "utf-8-sig"
) -> pd.DataFrame:
    """A frame from CSV or TSV text, or by its suffix from Parquet, Excel, R, SAS, Stata or SPSS.

    `name` picks a sheet or one of several frames. `decimal` settles numbers such as 1,234 where the file does not.
    """
    frame, is_text = _read(path, name, decimal, encoding)
    return pd.concat([typed(column) for _, column in frame.items()], axis=1) if is_text else frame


def read_table(path: str | PathLike[str]) -> pd.DataFrame:
    """A printed table, with its numbers as text, since their digits say how exact they are."""
    return _read(path, None, None, "utf-8-sig")[0]
