import random

import numpy as np
import pytest
from support import INTERCEPTS, SLOPES, close, recorded

import lmmbridge as lb


@pytest.mark.parametrize(
    ("formula", "change", "options", "words"),
    [
        ("y ~ vist + (1 | id)", None, {}, "no column 'vist'. Did you mean 'visit'"),
        ("y ~ x + (1 | id", None, {}, "ends too early"),
        ("y ~ x y", None, {}, r"unexpected 'y'.*\n.*\n +\^"),
        ("~ x", None, {}, "with a response"),
        ("y ~ x", lambda d: d[:0], {}, "no rows"),
        ("y ~ x", lambda d: d.assign(x=np.nan), {}, "No rows are left.*x"),
        ("y ~ log(visit - 1)", None, {}, "infinite"),
        ("y ~ x + (1 | id)", lambda d: d.assign(id=1), {}, "one group"),
        ("y ~ x + (1 | id)", lambda d: d.assign(id=range(len(d))), {}, "its own group"),
        ("y ~ x", lambda d: d.assign(visit=d.visit // 2), {"gee": lb.GEE("id", "ar1", "visit")}, "visit is repeated"),
        ("y ~ x", None, {"correlation": lb.CorAR1("id", "east")}, "CorCAR1"),
        ("arm ~ x", None, {}, "arm is text"),
        ("arm ~ x + (1 | id)", None, {"family": "binomial"}, "two levels"),
        ("count ~ x + (1 | id)", None, {"family": "binomial"}, "cbind"),
        ("cost ~ x + (1 | id)", None, {"family": "poisson"}, "counts"),
        ("y ~ x", lambda d: d.assign(w=d.w * (d.visit > 1)), {"weights": "w"}, "positive"),
        ("y ~ x", None, {"weights": [1, 2]}, "one value for each"),
        ("y ~ x", lambda d: d.assign(x=d.x.astype(object).mask(d.index == 4, "n.d.")), {}, "also text such as 'n.d.'"),
        ("y ~ open('f')", None, {}, "cannot be used"),
        ("y ~ x", None, {"method": "RELM"}, "REML or ML"),
        ("y ~ x", None, {"conventions": "sas"}, "Unknown conventions"),
        ("y ~ x", None, {"contrasts": {"arms": "sum"}}, "not a factor"),
        ("event ~ x + (x | id)", None, {"family": "binomial", "nagq": 5}, "single random effect"),
        ("y ~ " + "(" * 200 + "x" + ")" * 200, None, {}, "nested more than"),
        ("y ~ x" + " + x" * 30_000, None, {}, "limit is 100,000"),
        ("y ~ " + " * ".join(f"v{i}" for i in range(40)), None, {}, "more than 5,000 terms"),
        ("y ~ factor(x):factor(y)", None, {}, "limits are"),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "",
)
def test_the_error_names_the_cause(trial, formula, change, options, words):
    with pytest.raises(lb.LmmBridgeError, match=words):
        lb.Model(formula, change(trial) if change else trial, **options).fit()


@pytest.mark.parametrize(
    "call",
    [
        f"m <- lme4::lmer({SLOPES}, sleepstudy)",
        f"fit = lmer(  # slopes\n  data = d,\n  form = {SLOPES},\n  RE = T, control = lmerControl('bobyqa'));",
        f"lmer('{SLOPES}', d, na.action = na.omit, weights = NULL) -> m",
        "nlme::lme(Reaction ~ Days, d, ~ Days | Subject, meth = 'REML', control = list(opt = 'optim'))",
        "lme(fixed = d$Reaction ~ Days, random = list(Subject = pdSymm(form = ~ Days)), data = d)",
    ],
)
def test_calls_as_people_type_them(sleep, call):
    close(lb.from_r(call, sleep).fit().loglik, -871.8141, atol=1e-4)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("lme(y ~ x, d, ~ 1 | id, control = lmeControl(sigma = 1))", "sigma = 1 changes"),
        ("lme(y ~ x, d, ~ 1 | id, control = ctrl)", "Write the control out"),
        ("lme(y ~ x, d, ~ 1 | id, weights = varConstPower())", "supported variance function"),
        ("gls(y ~ x, d, corExp(form = ~ east, metric = 'manhattan'))", "Euclidean"),
        ("geeglm(y ~ x, data = d, id = id, scale.fix = TRUE)", "scale.fix"),
        ("geeglm(y ~ x, data = d, id = id, std.err = 'jack')", "std.err"),
        ("geeglm(y ~ x, data = d, id = id, zcor = z)", "zcor"),
        ("glmer(event ~ x + (1 | id), d, binomial, nAGQ = 0)", "nAGQ"),
        ("lmer(y ~ x + (1 | id), d, na.action = na.pass)", "na.action"),
        ("lmer(y ~ x + (1 | id), d[d$x > 0, ])", "plain name"),
        ("lmer(y ~ x + (1 | id), d, method = 'ML')", "no argument 'method'"),
        ("lmer(y ~ other$x + (1 | id), d)", "name alone"),
        ("lmer(f, d)", "Write the formula out"),
        ("mmrm(y ~ x + us(period | subject), d, method = 'Kenward-Roger')", "method"),
    ],
)
def test_an_argument_that_would_change_the_model_is_pointed_at(trial, call, words):
    with pytest.raises(lb.FormulaError, match=rf"(?s){words}.*\^"):
        lb.from_r(call, trial)


def test_awkward_names(sleep):
    d = sleep.rename(columns={"Reaction": "yield", "Days": "day of.study", "Subject": "class"})
    assert lb.Model("yield ~ . - class + (1 | class)", d).fit().coef.index[1] == "`day of.study`"


def test_levels_that_differ_only_in_case_are_remarked(trial):
    assert (
        "differ only in case"
        in lb.Model("y ~ sex", trial.assign(sex=trial.sex.mask(trial.id == 1, "m "))).design.notes[0]
    )


PIECES = [
    *"()~|+-*/:^,=$'\"`[]{}#\n.%!<>",
    "||",
    "%in%",
    "[[",
    " <- ",
    "1",
    "0",
    "1e308",
    "NA",
    "NULL",
    "TRUE",
    "x",
    "id",
    "arm",
    "c()",
    "list(",
    "I(",
    "poly(",
]


def mutated(text, rng):
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(text) + 1)
        text = text[:at] + rng.choice(["", *PIECES]) + text[at + rng.choice([0, 0, 1, 2, 6]) :]
    return text


def fuzz_calls(data, seed, count):
    """Every outcome is a result or one of our errors."""
    rng, outcomes = random.Random(seed), set()
    calls = [case["call"] for name in ("fits", "patterns", "mmrm") for case in recorded(name)]
    calls += [f"gls(y ~ {case['formula']}, d)" for case in recorded("matrices")]
    for _ in range(count):
        text = mutated(rng.choice(calls), rng)
        try:
            lb.migrate(f"m <- {text}\nsummary(update(m, . ~ . + x))")
            outcomes.add(type(str(lb.from_r(text, data).fit().summary())))
        except lb.LmmBridgeError as error:
            outcomes.add(type(error))
        except Exception as error:
            raise AssertionError(text) from error
    return outcomes


def test_fuzzed_calls(trial):
    assert fuzz_calls(trial, 0, 800) >= {str, lb.FormulaError, lb.DataError}


def test_unknown_engine(sleep):
    with pytest.raises(lb.ModelError, match="Did you mean 'lme4'"):
        lb.Model(INTERCEPTS, sleep).fit("lme-4")
