"""From a grid of text, as people save it, to a frame with a header and typed columns."""

from __future__ import annotations

import re

import pandas as pd

from lmmbridge.errors import DataError

MISSING = ("", "NA", ".")
# Beside numbers, these can only mean a missing one. Elsewhere they may be levels.
MISSING_NUMBERS = ("N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null")
LOGICAL = {word: truth for truth in (True, False) for word in (str(truth), str(truth).upper(), str(truth).lower())}
# What may group thousands, beside a point or a comma.
GROUPING = " '’\u00a0\u202f"
# How far down the header is looked for.
TOP = 50


def under_header(grid: pd.DataFrame) -> pd.DataFrame:
    """Drop a title, empty rows and columns, and repeats of the header. R's row names become the index."""
    filled = grid != ""
    grid, filled = (part.loc[filled.any(axis=1), filled.any(axis=0)] for part in (grid, filled))
    if len(grid) < 2:
        raise DataError("The file has no rows under a header.")
    counts = filled.head(TOP).sum(axis=1).to_numpy()
    at = int((counts >= max(counts.max() - 1, min(counts.max(), 2))).argmax())
    header, body = grid.iloc[at].tolist(), grid.iloc[at + 1 :]
    if all(pd.to_numeric(pd.Series([name for name in header if name]), errors="coerce").notna()):
        raise DataError(
            f"Line {grid.index[at] + 1} holds only numbers, so the file has no header. Add the columns' names."
        )
    if (
        not header[-1] and header[0]
    ):  # write.table() gives its row names no heading, and a stray separator looks the same
        if not (extra := body.iloc[:, -1] != "").all() or not body.iloc[:, 0].is_unique:
            raise DataError(
                f"Line {extra.idxmax() + 1} has more cells than the header. Quote cells that hold the separator."
            )
        header = ["", *header[:-1]]
    body = body[(body != header).any(axis=1)].set_axis(header, axis=1)
    return (
        body.set_index("").rename_axis(None) if not header[0] and header.count("") == 1 else body.reset_index(drop=True)
    )


def _fits(lines: str, point: str, group: str) -> bool:
    whole = rf"[1-9]\d{{0,2}}(?:[{group}{GROUPING}]\d{{3}})+|\d+"
    number = rf"[-+−]?(?:(?:{whole})(?:[{point}]\d*)?|[{point}]\d+)(?:[eE][-+]?\d+)?|[-+]?[iI]nf"
    return bool(re.fullmatch(rf"(?:(?:{number})?\0)*+", lines))


def with_decimal_points(frame: pd.DataFrame, decimal: str | None) -> pd.DataFrame:
    """Respell numbers that have decimal commas or grouped digits. The other columns settle what 1,234 means."""
    # A column is matched and respelt as one string, which is many times faster than cell by cell.
    texts = ["\0".join([*column.mask(column.isin(MISSING + MISSING_NUMBERS), ""), ""]) for _, column in frame.items()]
    marks = [{point for point, group in (".,", ",.") if _fits(text, point, group)} for text in texts]
    seen, frame = {mark for fits in marks if len(fits) == 1 for mark in fits}, frame.copy()
    for i, (text, fits) in enumerate(zip(texts, marks)):
        if len(fits) == 2 and not decimal and ("," in text or "." in text):
            fits = seen if "," in text else fits if "," in seen else {"."}
            if len(fits) != 1:
                example = next(word for word in text.split("\0") if "," in word or "." in word)
                raise DataError(
                    f"{frame.columns[i]} has {example!r}, which may have a decimal mark or grouped thousands. "
                    "Say which mark is the decimal one, with decimal=',' or decimal='.'."
                )
        if point := decimal if decimal in fits else min(fits, default=None):
            table = str.maketrans({**dict.fromkeys(".," + GROUPING), point: ".", "−": "-"})
            frame.isetitem(i, pd.Series(text.translate(table).split("\0")[:-1], frame.index, object))
    return frame


def typed(column: pd.Series) -> pd.Series:
    """Numbers or logicals if every cell is one, and else text. A model then names any stray word among numbers."""
    text = column.mask(column.isin(MISSING))
    words = text.dropna()
    if len(words) and all(word in LOGICAL for word in words):
        return text.map(LOGICAL).astype("boolean")
    try:
        numbers = pd.to_numeric(text)
    except ValueError:
        return text
    # As numbers, the ids 07 and 7 would be one, and so would long ids that differ in their last digits.
    if all(map(str.isdigit, words)) and numbers.nunique() < words.nunique():
        return text
    return numbers if numbers.dtype.kind in "iu" else text.astype(float)
