"""From a grid of text, as people save it, to a frame with a header and typed columns."""

from __future__ import annotations

import pandas as pd

from lmmbridge.errors import DataError

MISSING = ("", "NA", ".")
# Beside numbers, these can only mean a missing one. Elsewhere they may be levels.
MISSING_NUMBERS = ("N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null")
LOGICAL = {word: truth for truth in (True, False) for word in (str(truth), str(truth).upper(), str(truth).lower())}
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


def _fits(words: pd.Series, point: str, group: str) -> bool:
    whole = rf"[1-9]\d{{0,2}}(?:[{group} '’  ]\d{{3}})+|\d+"
    number = rf"[-+−]?(?:(?:{whole})(?:[{point}]\d*)?|[{point}]\d+)(?:[eE][-+]?\d+)?|[-+]?[iI]nf"
    return bool(words.head(200).str.fullmatch(number).all() and words.str.fullmatch(number).all())


def with_decimal_points(frame: pd.DataFrame, decimal: str | None) -> pd.DataFrame:
    """Respell numbers that have decimal commas or grouped digits. The other columns settle what 1,234 means."""
    marks = {}
    for i, (_, column) in enumerate(frame.items()):
        words = pd.Series(column.unique(), dtype=object)
        words = words[~words.isin(MISSING + MISSING_NUMBERS)]
        marks[i] = (
            {point for point, group in (".,", ",.") if _fits(words, point, group)},
            words[words.str.contains("[.,]")],
        )
    seen = {mark for fits, _ in marks.values() if len(fits) == 1 for mark in fits}
    frame = frame.copy()
    for i, (fits, marked) in marks.items():
        if len(fits) == 2 and len(marked) and not decimal:
            fits = (
                {"."}
                if "," not in seen and ("." in seen or "," not in marked.iloc[0])
                else seen
                if "," in marked.iloc[0]
                else fits
            )
            if len(fits) != 1:
                raise DataError(
                    f"{frame.columns[i]} has {marked.iloc[0]!r}, which may have a decimal mark or grouped thousands. "
                    "Say which mark is the decimal one, with decimal=',' or decimal='.'."
                )
        if point := decimal if decimal in fits else min(fits, default=None):
            table = str.maketrans({**dict.fromkeys(".,'’   "), point: ".", "−": "-"})
            frame.iloc[:, i] = (
                frame.iloc[:, i].mask(frame.iloc[:, i].isin(MISSING + MISSING_NUMBERS), "").str.translate(table)
            )
    return frame


def typed(column: pd.Series) -> pd.Series:
    """Numbers or logicals if every cell is one, and else text. A model then names any stray word among numbers."""
    text = column.mask(column.isin(MISSING))
    words = pd.Series(text.dropna().unique(), dtype=object)
    if len(words) and words.isin(list(LOGICAL)).all():
        return text.map(LOGICAL).astype("boolean")
    try:
        numbers = pd.to_numeric(text)
    except ValueError:
        return text
    # As numbers, the ids 07 and 7 would be one, and so would long ids that differ in their last digits.
    if numbers.nunique() < len(words) and words.str.isdigit().all():
        return text
    return numbers if numbers.dtype.kind in "iu" else text.astype(float)
