"""The hypotheses that an ANOVA table tests, as rows of combinations of the coefficients (Goodnight, 1978)."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import linalg

from lmmbridge.arrays import Array
from lmmbridge.design import Design
from lmmbridge.design.rank import independent_columns


def in_coefficients(design: Design, columns: Array) -> Array:
    """The A with X·A = columns."""
    return linalg.cho_solve((design.root, False), design.X.T @ columns)


def containing(design: Design, term: int) -> list[int]:
    """The terms with the same numeric variables as this one, and its factors and more. Terms count from 1."""
    terms, factors = [set(variables) for variables in design.coding.terms.terms], set(design.coding.levels)
    if design.spec.rules.tests_first_cell:  # only a variable without which the term is in the model too counts
        terms = [
            {i for i in own if any(own - {i} <= other for other in [set(), *terms[:t]])} for t, own in enumerate(terms)
        ]
    return [t for t, other in enumerate(terms, 1) if terms[term - 1] < other and other - terms[term - 1] <= factors]


def _sequential(root: Array, assign: Array, term: int, later: Array) -> Array:
    """The term after every column but those marked `later`."""
    order = np.argsort(np.where(assign == term, 1, 2 * later), kind="stable")
    triangle = linalg.qr(root[:, order], mode="r")[0]
    return (triangle / triangle.diagonal()[:, None])[assign[order] == term][:, np.argsort(order)]


def _third(design: Design) -> dict[int, Array]:
    """With a dummy for every cell, a term's estimable functions that are orthogonal to those of its containers."""

    def recoded(name: str) -> tuple[Array, Array]:
        kinds = tuple(
            tuple(kind and (kind if kind == "full" else name) for kind in term) for term in design.coding.kinds
        )
        coding = replace(design.coding, kinds=kinds)
        return coding.matrix(design.frame), coding.assign

    matrix, assign = recoded("treatment")
    kept = independent_columns(matrix)[0]
    to_treatment, assign = np.linalg.inv(in_coefficients(design, matrix[:, kept])), assign[kept]
    estimable, found = to_treatment @ in_coefficients(design, recoded("full")[0]), {}
    for term in np.unique(assign[assign > 0]):
        own, above = assign == term, np.isin(assign, containing(design, term))
        share = np.linalg.lstsq(estimable[above].T, estimable[own].T)[0].T
        found[term] = to_treatment[own] - share @ to_treatment[above]
    return found


def hypotheses(design: Design, kind: int | str, root: Array) -> dict[str, Array]:
    """`root` is triangular and gives the inner product of the columns. "marginal" tests the coefficients as coded."""
    assign, labels = design.coding.assign[design.kept], design.coding.terms.labels
    terms = np.unique(assign[assign > 0])
    if kind == "marginal":
        found = {term: np.eye(design.p)[assign == term] for term in terms}
    elif kind == 3 and len(terms) > 1:
        found = _third(design)
    else:
        later = {t: assign > t if kind == 1 else np.isin(assign, containing(design, t)) for t in terms}
        found = {term: _sequential(root, assign, term, later[term]) for term in terms}
    return {labels[term - 1]: L for term, L in found.items()}


def estimable(design: Design, rows: Array) -> Array:
    """From rows over all the coding's columns to rows over those kept, with nan where the data do not fix the value."""
    if design.p == rows.shape[1]:
        return rows
    dropped = np.delete(np.arange(rows.shape[1]), design.kept)
    columns, kept = design.coding.matrix(design.frame)[:, dropped], rows[:, design.kept]
    implied = in_coefficients(design, columns)
    size = np.abs(kept) @ np.abs(implied) + np.abs(rows[:, dropped]) + np.abs(columns).max(axis=0)
    return np.where((np.abs(kept @ implied - rows[:, dropped]) > 1e-7 * size).any(axis=1, keepdims=True), np.nan, kept)
