"""Python for a script's model calls, and for what it asks of their fits."""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise
from typing import Any

from lmmbridge.design.functions import FUNCTIONS
from lmmbridge.inference.multiplicity import ADJUSTMENTS
from lmmbridge.migration.calls import READERS, SIGNATURES, read_call
from lmmbridge.migration.constants import fold, update_formula
from lmmbridge.migration.frames import constant, frame
from lmmbridge.migration.scope import DependsOnUntranslated, Scope, Value
from lmmbridge.spec import build_spec
from lmmbridge.spec.statement import arguments, as_python, model_call
from lmmbridge.syntax import (
    Call,
    Constant,
    Expr,
    Name,
    deparse,
    error_at,
    is_call,
    literal,
    match_arguments,
    names_in,
    number,
)

Given = dict[str, Expr]
# These are evaluated among the data's columns. Every other argument is evaluated in the script.
_ON_COLUMNS = ("subset", "offset", "id", "waves")


def _matched(expr: Call) -> Given:
    return match_arguments(expr, SIGNATURES[expr.function].split())


def _call(function: str, given: Given) -> Call:
    return Call(function, tuple(given.values()), tuple(given))


def _resolved(scope: Scope, function: str, name: str, arg: Expr, data: Value, data_expr: Expr) -> Expr:
    if name in _ON_COLUMNS or (name == "weights" and function not in ("lme", "gls")):
        return scope.on_columns(arg, data, data_expr)
    if unknown := [word for word in (names_in(arg) if not is_call(arg, "~") else ()) if scope.is_unknown(word)]:
        raise DependsOnUntranslated(f"It depends on {unknown[0]}, which was not translated.")
    arg = fold(arg, scope.constants)
    return scope.on_columns(arg, data, data_expr, functions=False) if is_call(arg, "~") else arg


def model(scope: Scope, expr: Call) -> Value:
    given = _matched(expr)
    if scope.blocked:
        raise DependsOnUntranslated(scope.blocked)
    if "data" not in given:
        raise error_at(expr, "The call has no `data`, so its variables are not known to be columns.")
    data = frame(scope, source := given.pop("data"))
    given = {name: _resolved(scope, expr.function, name, arg, data, source) for name, arg in given.items()}
    stated = read_call(_call(expr.function, given))
    used = {*names_in(stated["formula"]), *names_in(stated.get("random", Constant(None)))}
    if "." in used and data.lacks:
        raise DependsOnUntranslated("The '.' stands for columns that were not translated.")
    contrasts = {"": scope.contrasts} if scope.contrasts != "treatment" else {}
    contrasts |= {name: kind for name, kind in data.contrasts.items() if name in used} | stated.pop("contrasts", {})
    spec = build_spec(columns=[], is_factor=bool, contrasts=contrasts, **stated)
    variables = [
        spec.response,
        *spec.fixed.variables,
        *(v for term in spec.random for v in (*term.effects.variables, *term.group)),
    ]
    if lacking := [v for v in variables if isinstance(v, Call) and v.function not in FUNCTIONS]:
        raise error_at(expr, f"{lacking[0].function}() cannot be used in a model.")
    plain = arguments(spec)
    if list(contrasts) == [""]:
        plain["contrasts"] = contrasts[""]
    stored = _call(expr.function, given | {"data": source})
    return Value("fit", model_call(plain, data.code, ".fit()", 12), call=stored, model=model_call(plain, data.code))


def _fit(scope: Scope, expr: Expr) -> tuple[Value, Call]:
    if not (value := translate(scope, expr)).call or value.kind != "fit":
        raise error_at(expr, f"{deparse(expr)[:60]} is not a fit that was translated.")
    return value, value.call


def _update(scope: Scope, expr: Call) -> Value:
    _, old = _fit(scope, expr.args[0])
    given, parameters = _matched(old), SIGNATURES[old.function].split()
    for tag, arg in zip(expr.tags[1:], expr.args[1:]):
        if tag is None or tag.rstrip(".") in ("formula", parameters[0]):
            given[parameters[0]] = update_formula(given[parameters[0]], fold(arg, scope.constants))
        else:
            (name,) = match_arguments(Call(old.function, (Name("x"),), (tag,)), parameters)
            given[name] = arg
    return model(scope, _call(old.function, given))


def _method(value: Value, name: str, *plain: Any, kind: Any = "result", **options: Any) -> Value:
    parts = [
        *map(as_python, plain),
        *(f"{key}={as_python(entry)}" for key, entry in options.items() if entry is not None),
    ]
    return Value(kind, f"{value.code}.{name}({', '.join(parts)})")


def _ddf(given: Given, name: str = "ddf") -> str | None:
    if name not in given:
        return None
    word = literal(given[name], "").lower()
    for method in ("satterthwaite", "kenward-roger", "asymptotic"):
        if word and method.startswith(word):
            return method
    raise error_at(given[name], f"The degrees of freedom {word!r} have no translation.")


def _summary(scope: Scope, expr: Call) -> Value:
    given = match_arguments(expr, ["object", "ddf", "correlation"])
    if (value := translate(scope, expr.args[0])).kind == "means":
        return Value("result", f"{value.code}.table")
    return value if value.kind == "result" else _method(_fit(scope, expr.args[0])[0], "summary", ddf=_ddf(given))


def _anova(scope: Scope, expr: Call) -> Value:
    fits = [_fit(scope, arg) for tag, arg in zip(expr.tags, expr.args) if not tag]
    given = match_arguments(
        _call("anova", {t: a for t, a in zip(expr.tags, expr.args) if t}), ["type", "ddf", "refit", "test"]
    )
    function = fits[0][1].function
    if function in ("geeglm", "mmrm"):
        raise error_at(expr, f"anova() of a {function} fit has no translation. The fit's anova() gives Wald tests.")
    if len(fits) > 1:  # R refers the ratio to the plain chi-square, and lme4 always refits by ML
        options = ", boundary=False" + ', method="ML"' * (function == "lmer" and literal(given.get("refit"), True))
        tests = [f"{second.code}.lr_test({first.code}{options})" for (first, _), (second, _) in pairwise(fits)]
        return Value("result", tests[0] if len(tests) == 1 else f"[{', '.join(tests)}]")
    kind = "3" if function == "lmer" and "lmerTest" in scope.packages else "sequential"
    kind = deparse(given["type"]).strip('"') if "type" in given else kind
    kind = {"I": "1", "II": "2", "III": "3", "m": "marginal"}.get(kind, kind)
    if kind not in ("1", "2", "3", "marginal", "sequential"):
        raise error_at(expr, "This type of test has no translation.")
    return _method(fits[0][0], "anova", type=int(kind) if kind.isdigit() else kind, ddf=_ddf(given))


def _confint(scope: Scope, expr: Call) -> Value:
    value, stated = _fit(scope, expr.args[0])
    given = match_arguments(
        expr,
        ["object", "level", "method", "nsim", "oldNames", "quiet"]
        if expr.function == "confint"
        else ["object", "level"],
    )
    lme4 = stated.function.startswith(("lmer", "glmer"))
    word = literal(given.get("method"), "profile" if lme4 else "Wald").lower()
    method = next((name for name in ("profile", "wald", "bootstrap") if name.startswith(word)), word)
    level, count = (number(given[name]) if name in given else None for name in ("level", "nsim"))
    # confint()'s Wald intervals use the normal distribution, and those of intervals() use t.
    normal = method == "wald" and expr.function == "confint" and stated.function != "mmrm"
    return _method(value, "confint", method, level=level, n=count and int(count), ddf="asymptotic" if normal else None)


def _predict(scope: Scope, expr: Call) -> Value:
    value, stated = _fit(scope, expr.args[0])
    own = ["level"] if stated.function == "lme" else ["re.form", "type", "allow.new.levels"]
    given, parts = match_arguments(expr, ["object", "newdata", *own]), []
    parts += [frame(scope, given["newdata"]).code] if "newdata" in given else []
    if level := given.get("re.form") or given.get("level"):
        if deparse(level) not in ("NA", "~0", "0"):
            raise error_at(level, "Only predictions with all of the random effects, or with none, are translated.")
        parts.append('level="population"')
    parts += (
        ['scale="link"']
        * ("family" in _matched(stated) or stated.function == "glmer.nb")
        * (literal(given.get("type"), "link") == "link")
    )
    parts += ["new_groups=True"] * literal(given.get("allow.new.levels"), False)
    return Value("result", f"{value.code}.predict({', '.join(parts)})")


def _compared(means: Value, method: str, adjust: Expr | None) -> Value:
    name = {"dunnettx": "dunnett"}.get(word := literal(adjust, "").lower(), word) or None
    if method not in ("pairwise", "revpairwise", "trt.vs.ctrl", "trt.vs.ctrl1") or name not in (None, *ADJUSTMENTS):
        raise error_at(adjust or Name(method), "These contrasts, or this adjustment, have no translation.")
    if method.startswith("trt"):
        return _method(means, "against", adjust=name)
    return _method(means, "pairs", adjust=name, reverse=method == "revpairwise" or None)


def _emmeans(scope: Scope, expr: Call) -> Value:
    value, stated = _fit(scope, expr.args[0])
    given = match_arguments(expr, ["object", "specs", "by", "at", "type", "weights", "adjust", "lmer.df", "level"])
    given = {name: fold(arg, scope.constants) for name, arg in given.items() if name != "object"}
    if not (specs := given.get("specs")) or not is_call(at := given.get("at", Call("list", (), ())), "list"):
        raise error_at(expr, "emmeans() needs its variables, and `at` as a list.")
    reml = literal(_matched(stated).get("REML"), True)
    options: dict[str, Any] = {name: constant(given[name]) for name in ("by", "weights", "level") if name in given}
    options |= {"at": {tag: constant(arg) for tag, arg in zip(at.tags, at.args)} or None}
    options |= {"scale": "response" if literal(given.get("type"), "link") == "response" else None}
    options |= {
        "ddf": _ddf(given, "lmer.df")
        or {"lmer": "kenward-roger" if reml else None, "gls": "satterthwaite"}.get(stated.function)
    }
    means = _method(
        value, "emmeans", deparse(specs.args[-1]) if is_call(specs, "~") else constant(specs), kind="means", **options
    )
    if is_call(specs, "~") and len(specs.args) == 2:
        compared = _compared(means, deparse(specs.args[0]), given.get("adjust"))
        return Value("result", f'{{"emmeans": {means.code}.table, "contrasts": {compared.code}}}')
    return means


def _contrast(scope: Scope, expr: Call) -> Value:
    given = match_arguments(
        expr, ["x", "reverse", "adjust"] if expr.function == "pairs" else ["object", "method", "adjust"]
    )
    if (means := translate(scope, expr.args[0])).kind != "means":
        raise error_at(expr, f"{expr.function}() is translated for marginal means alone.")
    pairs = "revpairwise" if literal(given.get("reverse"), False) else "pairwise"
    return _compared(
        means, pairs if expr.function == "pairs" else literal(given.get("method"), "eff"), given.get("adjust")
    )


_ATTRIBUTES = {
    "fixef": "coef",
    "fixed.effects": "coef",
    "ranef": "ranef",
    "random.effects": "ranef",
    "VarCorr": "varcorr",
}
_ATTRIBUTES |= {
    "vcov": "vcov",
    "logLik": "loglik",
    "AIC": "aic",
    "BIC": "bic",
    "nobs": "nobs",
    "fitted": "fitted",
    "isSingular": "singular",
}


def _attribute(scope: Scope, expr: Call) -> Value:
    match_arguments(expr, ["object"])
    if expr.function == "coef" and is_call(inner := expr.args[0], "summary") and inner.args:
        return _method(_fit(scope, inner.args[0])[0], "coef_table", ddf=_ddf(match_arguments(inner, ["object", "ddf"])))
    value, stated = _fit(scope, expr.args[0])
    plain = stated.function in ("gls", "geeglm", "mmrm")
    # Elsewhere R's values are other things: effects by group, deviance residuals, or a sigma that goes by row order.
    own = {"coef": plain and "coef", "sigma": stated.function == "lmer" and "sigma"}
    own |= dict.fromkeys(["resid", "residuals"], stated.function in ("lmer", "lme", "gls", "mmrm") and "residuals")
    if not (name := own.get(expr.function, _ATTRIBUTES.get(expr.function))):
        raise error_at(expr, f"{expr.function}() of a {stated.function} fit has no translation.")
    return Value("result", f"{value.code}.{name}")


RESULTS: dict[str, Callable[[Scope, Call], Value]] = {
    **dict.fromkeys(READERS, model),
    **dict.fromkeys([*_ATTRIBUTES, "coef", "sigma", "resid", "residuals"], _attribute),
    **dict.fromkeys(["confint", "intervals"], _confint),
    **dict.fromkeys(["emmeans", "lsmeans"], _emmeans),
    **dict.fromkeys(["pairs", "contrast"], _contrast),
    "update": _update,
    "summary": _summary,
    "anova": _anova,
    "predict": _predict,
}


def translate(scope: Scope, expr: Expr) -> Value:
    while is_call(expr, "print", "(") and len(expr.args) == 1:
        expr = expr.args[0]
    if isinstance(expr, Name) and expr.name in scope.values:
        if scope.is_unknown(expr.name):
            raise DependsOnUntranslated(f"It depends on {expr.name}, which was not translated.")
        return scope.values[expr.name]
    if is_call(expr, *RESULTS) and expr.args and not scope.is_unknown(expr.function):
        return RESULTS[expr.function](scope, expr)
    return frame(scope, expr)
