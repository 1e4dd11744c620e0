"""A stand-alone script for statsmodels. It builds the columns, since patsy reads R's formulas as other models."""

from __future__ import annotations

from itertools import product

import numpy as np

from lmmbridge.design import Design, Factor
from lmmbridge.design.columns import columns
from lmmbridge.design.frame import variables
from lmmbridge.design.matrix import Coding, contrast_matrix
from lmmbridge.engines import scripts
from lmmbridge.engines.statsmodels import gee, mixed
from lmmbridge.errors import UnsupportedModel
from lmmbridge.spec import Source, sources
from lmmbridge.spec.statement import as_python
from lmmbridge.syntax import Constant, Expr, Name, deparse, is_call

_OPERATORS = {operator: operator for operator in ("+", "-", "*", "/", "==", "!=", "<", ">", "<=", ">=", "&", "|")}
_OPERATORS |= {"^": "**", "%%": "%", "%/%": "//"}
_FUNCTIONS = ("exp", "log", "log2", "log10", "log1p", "sqrt", "abs", "sin", "cos", "tan", "floor")
_SAME_VALUES = ("(", "I", "offset", "factor", "as.factor", "ordered", "as.ordered", "relevel")


class _Writer:
    def __init__(self, design: Design) -> None:
        self.design, self.scope = design, design.frame.scope

    def value(self, source: Source, numeric: bool = False) -> str:
        expr = self.scope.tree(source)
        if isinstance(expr, Constant):
            return as_python(expr.value)
        if isinstance(expr, Name):
            if expr.name not in self.scope.table:
                return {"pi": "np.pi", "T": "True", "F": "False"}[expr.name]
            return f"data[{as_python(expr.name)}]" + ".astype(float)" * numeric
        if expr.function in _SAME_VALUES and (len(expr.args) == 1 or expr.function == "relevel"):
            return self.value(expr.args[0], numeric)
        if expr.function in _FUNCTIONS and len(expr.args) == 1:
            return f"np.{expr.function}({self.value(expr.args[0], True)})"
        if is_call(expr, "scale") and len(expr.args) == 1:
            return "(({0} - {0}.mean()) / {0}.std())".format(self.value(expr.args[0], True))
        if expr.function in _OPERATORS:
            parts = [self.value(arg, expr.function not in ("==", "!=", "&", "|")) for arg in expr.args]
            found = f"({f' {_OPERATORS[expr.function]} '.join([''] * (len(parts) == 1) + parts).strip()})"
            return found + ".astype(float)" * (numeric and isinstance(self.scope.value(expr), Factor))
        raise UnsupportedModel(f"A script for statsmodels cannot compute {deparse(expr)}. Make it a column.")

    def _columns(self, coding: Coding, expr: Expr, i: int, kind: str | None) -> list[str]:
        if kind is None:
            return [self.value(expr, True)]
        factor = self.design.frame.vector(expr)
        assert isinstance(factor, Factor)
        levels = dict(zip(factor.labels, factor.levels.tolist()))
        if is_call(expr, "relevel") and not isinstance(expr.args[0], Name):
            raise UnsupportedModel(f"A script for statsmodels cannot compute {deparse(expr)}. Make it a column.")
        value, own, found = self.value(expr), [levels[word] for word in coding.levels[i]], []
        for row in contrast_matrix(kind, coding.levels[i])[0]:
            dummy = np.count_nonzero(row) == 1 and row.sum() == 1
            weights = as_python(dict(zip(own, row.tolist())))
            found.append(
                f"({value} == {as_python(own[row.argmax()])})" if dummy else f"{value}.map({weights}).astype(float)"
            )
        return found

    def matrix(self, name: str, coding: Coding, wanted: list[str]) -> list[str]:
        values = ["1.0"] * coding.terms.intercept
        for term, kinds in zip(coding.terms.terms, coding.kinds):
            parts = [self._columns(coding, coding.terms.variables[i], i, kind) for i, kind in zip(term, kinds)]
            values += [" * ".join(["1.0"] * (len(term) > 1) + [*reversed(cell)]) for cell in product(*reversed(parts))]
        entries = (f"    {as_python(word)}: {column}," for word, column in zip(coding.names, values) if word in wanted)
        return [f"{name} = pd.DataFrame({{", *entries, "}, data.index, dtype=float)"]

    def groups(self, by: tuple[Source, ...]) -> str:
        return f"data.groupby([{', '.join(map(self.value, by))}], observed=True).ngroup()"


def _mixed(writer: _Writer, plan: mixed.Plan) -> list[str]:
    design, lines = writer.design, []
    for t, effects in enumerate(design.random):
        lines += writer.matrix(f"Z{t}", effects.coding, effects.names)
    top = next((effects.term.group for effects in design.random if effects.groups is plan.top), None)
    lines.append(f"groups = {writer.groups(top) if top else 'pd.Series(0, data.index)'}")
    options = "" if plan.main is None else f", exog_re=Z{plan.main}"
    if plan.components:
        lines += [
            "",
            "",
            "def component(Z, levels):",
            "    blocks = [(z, pd.get_dummies(levels[z.index])) for _, z in Z.groupby(groups)]",
            "    return [np.hstack([dummies.mul(z[name], axis=0) for name in z]) for z, dummies in blocks]",
            "",
            "",
            "blocks = [",
            *(
                f"    component(Z{t}.iloc[:, {own}], {writer.groups(design.random[t].term.group)}),"
                for t, own in plan.components
            ),
            "]",
            "columns = [[list(map(str, range(block.shape[1]))) for block in part] for part in blocks]",
        ]
        names = [f"{design.random[t].name} {design.random[t].names[own[0]]}" for t, own in plan.components]
        options += f", exog_vc=sm.regression.mixed_linear_model.VCSpec({as_python(names)}, columns, blocks)"
    return [
        *lines,
        "# Powell's method gets closer to the maximum than the default. The printed errors are from the joint Hessian.",
        f"model = sm.MixedLM(y, X, groups{options})",
        f'fit = model.fit(reml={design.spec.reml}, method="powell", ftol=1e-12, maxiter=200)',
    ]


def _gee(writer: _Writer, offset: str) -> list[str]:
    spec = writer.design.spec
    assert spec.gee
    if not gee.has_own(writer.design):
        raise UnsupportedModel("statsmodels' own estimator of this working correlation is not the model's.")
    structure = "Autoregressive(grid=True)" if spec.gee.correlation == "ar1" else f"{spec.gee.correlation.title()}()"
    visit = (
        f"{writer.groups(spec.gee.time)}.to_numpy()"
        if spec.gee.time
        else "groups.groupby(groups).cumcount().to_numpy()"
    )
    return [
        f"groups = {writer.groups(spec.gee.cluster)}",
        f"family = sm.families.{gee.FAMILIES[spec.family.name]}(sm.families.links.{gee.LINKS[spec.family.link]}())",
        f"model = sm.GEE(y, X, groups, {visit}, family, sm.cov_struct.{structure}, offset={offset or None}"
        + (f", weights={writer.value(spec.weights, True)})" if spec.weights else ")"),
        f'fit = model.fit(ctol=1e-9, maxiter=200, scale="X2"{", ddof_scale=0" * (spec.rules.moments == "geepack")})',
    ]


def script(design: Design, path: str) -> list[str]:
    spec, writer = design.spec, _Writer(design)
    scripts.check_rows_may_go_first(design, "statsmodels")
    if not spec.gee and (design.weights is not None or spec.variance):
        raise UnsupportedModel("A script for statsmodels' mixed models takes no weights.")
    lines = [
        "import numpy as np",
        "import pandas as pd",
        "import statsmodels.api as sm",
        "",
        *scripts.python_reading(design, path),
    ]
    if design.frame.rows is not None:
        lines += [f"data = data[{writer.value(source)}]" for source in sources(spec.subset)]
        lines.append(f"data = data.dropna(subset={as_python(columns(design, tuple(variables(spec))))})")
    if spec.gee and spec.gee.time:
        lines.append(f"data = data.iloc[np.argsort({writer.groups(spec.gee.time)}.to_numpy(), kind='stable')]")
    y, response = writer.value(spec.response), design.frame[spec.response]
    if isinstance(response, Factor):
        y = f"({y} == {as_python(response.compact().in_order().levels.tolist()[-1])})"
    offset = " + ".join(writer.value(source, True) for source in (*spec.fixed.offsets, *sources(spec.offset)))
    lines += [
        f"y = {y}.astype(float)" + f" - ({offset})" * bool(offset and not spec.gee),
        *writer.matrix("X", design.coding, design.names),
    ]
    if spec.gee:
        lines += _gee(writer, offset)
    elif design.random and isinstance(plan := mixed.arrange(design), mixed.Plan):
        lines += _mixed(writer, plan)
    else:
        lines.append("fit = sm.OLS(y, X).fit()")
    return [*lines, "print(fit.summary())"]
