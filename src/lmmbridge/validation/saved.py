"""A whole fit as JSON: its model, the columns that it read, and its estimates. Loading runs no code."""

from __future__ import annotations

import hashlib
import json
from dataclasses import fields
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from lmmbridge.design import Design, Factor, Table, build_design, is_factor
from lmmbridge.design.columns import columns
from lmmbridge.design.relationships import Kinship, Pedigree, Relationship
from lmmbridge.errors import DataError
from lmmbridge.estimates import Estimates, Parameters
from lmmbridge.files import write_text
from lmmbridge.inference.result import Result
from lmmbridge.spec import build_spec
from lmmbridge.spec.statement import revived
from lmmbridge.validation.records import Record, about, read_json

FORMAT, VERSION = "lmmbridge fit", 1
MAX_BYTES = 2_000_000_000
_ARRAYS = {"float64": float, "int64": np.int64, "bool": bool, "object": object}


def _encode(value: Any) -> Any:
    """An array becomes its type, shape and values, with text for what JSON has no number for."""
    if isinstance(value, np.ndarray):
        kind = {"f": "float64", "i": "int64", "b": "bool"}.get(value.dtype.kind, "object")
        plain = kind != "object" and np.isfinite(value).all()
        flat = value.ravel().tolist() if kind != "object" else list(value.ravel())
        return {"array": kind, "shape": value.shape, "values": flat if plain else list(map(_encode, flat))}
    if isinstance(value, dict):
        return {key: _encode(entry) for key, entry in value.items()}
    if isinstance(value, tuple | list):
        return list(map(_encode, value))
    value = value.item() if isinstance(value, np.number | np.bool_) else value
    return (
        value
        if isinstance(value, str | int | None) or (isinstance(value, float) and np.isfinite(value))
        else str(value)
    )


def _decode(value: Any) -> Any:
    if isinstance(value, dict) and isinstance(value.get("array"), str) and "values" in value:
        return np.array(value["values"], _ARRAYS[value["array"]]).reshape(value["shape"])
    if isinstance(value, dict):
        return {key: _decode(entry) for key, entry in value.items()}
    return tuple(map(_decode, value)) if isinstance(value, list) else value


def _index(index: pd.Index) -> list[Record]:
    levels = map(index.get_level_values, range(index.nlevels))
    return [
        {
            "name": level.name,
            "dtype": str(level.dtype),
            "labels": np.asarray(level.astype(object) if level.dtype.kind in "mM" else level),
        }
        for level in levels
    ]


def _as_index(levels: list[Record]) -> pd.Index:
    found = [pd.Index(level["labels"], name=level["name"]) for level in levels]
    times = ("datetime64", "timedelta64", "period")
    found = [
        index.astype(level["dtype"]) if level["dtype"].startswith(times) else index
        for index, level in zip(found, levels)
    ]
    return found[0] if len(found) == 1 else pd.MultiIndex.from_arrays(found)


def _relationship(known: Relationship) -> Record:
    markers = getattr(known, "markers", None)
    loadings = {} if markers is None else {"markers": markers.to_numpy(), "marker_names": _index(markers.columns)}
    return {"labels": _index(known.labels), **known.arrays, **loadings}


def _as_relationship(found: Record) -> Relationship:
    labels = _as_index(found["labels"])
    if "parents" in found:
        return Pedigree(labels, found["parents"], found["coefficients"])
    return Kinship(
        labels,
        found["matrix"],
        pd.DataFrame(found["markers"], labels, _as_index(found["marker_names"])) if "markers" in found else None,
    )


def _checksum(parts: Record) -> str:
    return hashlib.sha256(json.dumps({**parts, "checksum": None}, sort_keys=True).encode()).hexdigest()


def save(result: Result, path: str | PathLike[str]) -> None:
    design, table = result.design, result.design.frame.scope.table
    values = {name: table[name] for name in columns(design)}
    contents = {
        "estimates": vars(result.estimates) | {"parameters": vars(result.estimates.parameters)},
        "notes": design.frame.notes,
        "index": _index(table.index),
        "columns": {
            name: {f.name: getattr(v, f.name) for f in fields(v)} if isinstance(v, Factor) else v
            for name, v in values.items()
        },
        "known": {name: _relationship(known) for name, known in design.spec.known.items()},
    }
    parts = {"format": FORMAT, "version": VERSION, **about(result), "names": design.names, **_encode(contents)}
    parts["checksum"] = _checksum(parts)
    lines = (
        f"{json.dumps(key)}: {json.dumps(part, ensure_ascii=False, allow_nan=False)}" for key, part in parts.items()
    )
    write_text(path, "{\n" + ",\n".join(lines) + "\n}\n")


def _design(found: Record) -> Design:
    values = {
        name: Factor(**value) if isinstance(value, dict) else value for name, value in _decode(found["columns"]).items()
    }
    table, model = (
        Table(pd.DataFrame(index=_as_index(_decode(found["index"])))).extended(values),
        revived(found["model"]),
    )
    known = {name: _as_relationship(entry) for name, entry in _decode(found["known"]).items()}
    held = model.pop("held", [])
    spec = build_spec(columns=[], is_factor=lambda expr: is_factor(table, expr), known=known, **model)
    for group, names, value in held:
        spec = spec.holding({group: {tuple(names): value}})
    design = build_design(spec, table)
    design.frame.notes[:] = map(str, found["notes"])
    return design


def _estimates(found: Record) -> Estimates:
    values = _decode(found["estimates"])
    numbers = {name: float(values[name]) for name in ("loglik", "shortfall")}
    reported = {name: float(value) if isinstance(value, str) else value for name, value in values["reported"].items()}
    return Estimates(**values | numbers | {"parameters": Parameters(**values["parameters"]), "reported": reported})


def load(path: str | PathLike[str]) -> tuple[Design, Estimates]:
    found = read_json(path, FORMAT, VERSION, MAX_BYTES)
    try:
        if found["checksum"] != _checksum(found):
            raise ValueError("it was changed after it was saved")
        if (design := _design(found)).names != found["names"]:
            raise ValueError("its coefficients are not those of its model")
        return design, _estimates(found)
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise DataError(f"{path} is damaged: {error!s}.") from None
