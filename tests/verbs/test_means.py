"""Adjusted means, average slopes, answers in y's units, and intervals that hold together."""

import json

import every_kind as every
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
import xarray as xr
from helpers.tables import UNBALANCED as ROWS
from numpy.testing import assert_allclose
from scipy import stats
from scipy.interpolate import CubicSpline, make_lsq_spline

import bayeslm as blm
from bayeslm import models

DRAWS = ["chain", "draw"]
COLUMNS = ["estimate", "se", "lower", "upper"]


def assert_same(found, expected, rtol=1e-9):
    for name in COLUMNS:
        assert_allclose(np.ravel(found[name]), np.ravel(expected[name]), rtol=rtol, atol=1e-12)


def classical(formula, rows, data=ROWS):
    """Least squares for combinations of statsmodels' columns, which ``rows`` picks or makes."""
    test = smf.ols(formula, data).fit().t_test(np.atleast_2d(rows))
    return dict(zip(COLUMNS, [test.effect, test.sd, *test.conf_int().T], strict=True))


def row(formula, **values):
    """The mean of statsmodels' design, with some columns set."""
    both = pd.concat([ROWS, ROWS.assign(**values)], ignore_index=True)
    return smf.ols(formula, both).exog[len(ROWS) :].mean(0)


def test_penguins_agree_with_emmeans(shared):
    answer = json.loads((shared / "reference" / "emmeans_penguins.json").read_text())
    data = pd.read_csv(shared / "data" / "penguins.csv").dropna()
    post = blm.fit(answer["formula"], data)
    found = {
        "means_equal_weights_at_mean_flipper": blm.means(post, data, "species", balance=True),
        "means_over_the_rows": blm.means(post, data, "species"),
        "pairs_at_mean_flipper": blm.means(post, data, "species", pairs=True),
        "slopes": blm.slopes(post, data, "flipper_length_mm", "species"),
    }
    for name, own in found.items():
        expected = pd.DataFrame(answer[name]).drop(columns="df")
        assert list(own[expected.columns[0]].values) == list(expected.iloc[:, 0])
        assert_allclose(own[COLUMNS].to_array().T, expected.iloc[:, 1:], rtol=1e-9)


@pytest.mark.parametrize("g", ["g", "C(g, Sum)", "C(g, Helmert)"])
def test_means_are_averages_of_the_design_under_any_coding(g):
    formula = "y ~ g * x + g * h + I(x**2)"
    post = blm.fit(formula.replace("g", g), ROWS)
    a, b, c = rows = [row(formula, g=level) for level in "abc"]
    assert_same(blm.means(post, ROWS, "g"), classical(formula, rows))
    assert_same(blm.means(post, ROWS), classical(formula, row(formula)))
    pairs = blm.means(post, ROWS, "g", pairs=True)
    assert list(pairs.contrast) == ["a - b", "a - c", "b - c"]
    assert_same(pairs, classical(formula, [a - b, a - c, b - c]))
    equal = [(row(formula, g=k, h="u", x=2) + row(formula, g=k, h="v", x=2)) / 2 for k in "abc"]
    assert_same(blm.means(post, ROWS, "g", at={"x": 2}, balance=True), classical(formula, equal))


def test_a_grid_keeps_its_order_and_pairs_are_taken_within_it():
    formula = "y ~ g * x + h"
    post, at = blm.fit(formula, ROWS), {"x": [4, 2]}
    rows = np.array([[row(formula, g=k, x=x) for x in at["x"]] for k in "abc"])
    found = blm.means(post, ROWS, "g", at=at)
    assert found.estimate.dims == ("g", "x") and list(found.x) == [4, 2]
    assert_same(found, classical(formula, np.vstack(rows)))
    pairs = blm.means(post, ROWS, "g", at=at, pairs=True)
    assert_same(pairs.sel(contrast="a - c"), classical(formula, rows[0] - rows[2]))
    pairs = blm.means(post, ROWS, at=at, pairs=True)
    assert_same(
        pairs.sel(contrast="4 - 2"), classical(formula, row(formula, x=4) - row(formula, x=2))
    )


X, Z = ROWS.x, ROWS.z
#: A formula for bayeslm, the same span for statsmodels, and the mean slope of each column there.
SLOPES = [
    ("log(x)", "np.log(x)", [0, (1 / X).mean()]),
    ("sqrt(x) + z", "np.sqrt(x) + z", [0, (0.5 / X**0.5).mean(), 0]),
    ("poly(x, 3)", "x + I(x**2) + I(x**3)", [0, 1, 2 * X.mean(), 3 * (X**2).mean()]),
    ("scale(x) * z", "x * z", [0, 1, 0, Z.mean()]),
    ("x * h", "h * x", [0, 0, 1, (ROWS.h == "v").mean()]),
    ("x * log(x)", "x * np.log(x)", [0, 1, (1 / X).mean(), (np.log(X) + 1).mean()]),
    ("I(x * z) + exp(x)", "I(x * z) + np.exp(x)", [0, Z.mean(), np.exp(X).mean()]),
    ("x * I(x > 3)", "x * I(1.0 * (x > 3))", [0, 1, 0, (X > 3).mean()]),
]


@pytest.mark.parametrize(("ours", "theirs", "derivative"), SLOPES, ids=[s[0] for s in SLOPES])
def test_a_slope_is_the_derivative(ours, theirs, derivative):
    found = blm.slopes(blm.fit(f"y ~ {ours}", ROWS), ROWS, "x")
    # At the data's two ends the difference is one-sided, and so good to its step alone.
    assert_same(found, classical(f"y ~ {theirs}", derivative), rtol=2e-6)


def test_a_splines_slope_is_scipys():
    ordered, at = ROWS.sort_values("x"), [X.min(), 2.0, 3.3, X.max()]
    low, *inner, high = np.quantile(X, [0, 1 / 3, 2 / 3, 1])
    curve = make_lsq_spline(ordered.x, ordered.y, [low] * 4 + inner + [high] * 4)
    post = blm.fit("y ~ bs(x, df=5)", ROWS)
    assert_allclose(
        blm.slopes(post, ROWS, "x").estimate, curve(X, 1).mean(), atol=1e-6
    )  # the slopes are of size 1, and nearly cancel
    assert_allclose(blm.slopes(post, ROWS, "x", at={"x": at}).estimate, curve(at, 1), rtol=1e-4)

    knots = [low, 2, 3, 4, high]
    basis = CubicSpline(knots, np.eye(5), bc_type="natural")
    coef = np.linalg.lstsq(basis(X), ROWS.y)[0]
    post = blm.fit("y ~ 0 + cr(x, knots=[2, 3, 4])", ROWS)
    assert_allclose(blm.slopes(post, ROWS, "x", at={"x": at}).estimate, basis(at, 1) @ coef, 1e-6)


@pytest.mark.parametrize("model", ["smooth", "gp"])
def test_a_curves_slope_is_that_of_its_drawn_curves(model):
    kernel = models.Kernel(length=1.5)
    post = (
        blm.fit("y ~ s(x)", ROWS)
        if model == "smooth"
        else models.gp("y ~ 1", ROWS, over="x", kernel=kernel)
    )
    found, ends = blm.slopes(post, ROWS, "x", at={"x": 2.5}), {"x": [2.499, 2.501]}
    assert_allclose(found.estimate, np.diff(blm.predict(post, ends).estimate) / 0.002, rtol=1e-4)
    drawn = blm.sample(post, new=ends, kind="mean", draws=10_000, rng=0).predicted
    assert_allclose(found.sd, drawn.diff("obs").std() / 0.002, rtol=0.03)


@pytest.mark.parametrize("amplitude", [1, 1000])
def test_a_gps_slope_is_that_of_its_kernels_derivative(amplitude):
    kernel = models.Kernel(length=3, amplitude=amplitude)
    found = blm.slopes(models.gp("y ~ 1", ROWS, over="x", kernel=kernel), ROWS, "x", at={"x": 2.5})
    x, y, ones = X.values, ROWS.y.values, np.ones(len(X))
    total = amplitude**2 * np.exp(-((x[:, None] - x) ** 2) / 18) + np.eye(len(x))
    across = amplitude**2 * np.exp(-((x - 2.5) ** 2) / 18) * (x - 2.5) / 9
    pull, level = np.linalg.solve(total, np.c_[across, ones]).T
    residual = y - level @ y / level.sum()
    noise = residual @ np.linalg.solve(total, residual) / (len(x) - 1)
    variance = amplitude**2 / 9 - pull @ across + pull.sum() ** 2 / level.sum()
    assert_allclose(found.estimate, pull @ residual, rtol=1e-4)
    assert_allclose(found.se, (noise * variance) ** 0.5, rtol=0.01)


def test_an_offset_adds_its_mean_and_its_slope():
    post = blm.fit("y ~ x + offset(log(x))", ROWS)
    alone = classical("I(y - np.log(x)) ~ x", [0, 1])
    found = blm.slopes(post, ROWS, "x")
    assert_allclose(found.estimate, alone["estimate"] + (1 / X).mean(), rtol=1e-6)
    assert_allclose(found.se, alone["se"], rtol=1e-9)
    assert_allclose(blm.means(post, ROWS).estimate, ROWS.y.mean())


@pytest.mark.parametrize("zone", [None, "Europe/Paris"])
def test_the_slope_along_dates_is_per_day(zone):
    start = pd.Timestamp("2020-01-01", tz=zone)
    data = ROWS.assign(days=(100 * X).round(), day=start + pd.to_timedelta((100 * X).round(), "D"))
    post, formula = blm.fit("y ~ poly(day, 2)", data), "y ~ days + I(days**2)"
    expected = classical(formula, [0, 1, 2 * data.days.mean()], data)
    assert_same(blm.slopes(post, data, "day"), expected, rtol=1e-6)
    at = {"day": [start + pd.Timedelta(days=d) for d in (200, 300)]}
    expected = classical(formula, [[1, 200, 200**2], [1, 300, 300**2]], data)
    assert_same(blm.means(post, data, at=at), expected)
    expected = classical(formula, [0, 1, 400], data)
    assert_same(blm.slopes(post, data, "day", at={"day": at["day"][0]}), expected, rtol=1e-6)


@pytest.mark.parametrize(
    "jump", ["I(x > 3)", "I(x >= 3)", "floor(x)", "sign(x - 3)", "floor(333 * x)"]
)
def test_a_jump_adds_nothing_even_at_a_row_that_lies_on_it(jump):
    data = ROWS.assign(x=X.round(1))
    post = blm.fit(f"y ~ x + {jump}", data)
    assert (data.x == 3).any()
    assert_same(blm.slopes(post, data, "x"), blm.summary(post).sel(term="x"))
    assert_same(blm.slopes(post, data, "x", at={"x": 3}), blm.summary(post).sel(term="x"))


def test_a_hinge_is_not_taken_for_a_jump():
    post = blm.fit("y ~ I((x - 3) * (x > 3))", ROWS)
    for x, share in ((2.999, 0), (3, 0.5), (3.001, 1)):
        assert_allclose(blm.slopes(post, ROWS, "x", at={"x": x}).estimate, share * post.coef[1])


@pytest.mark.parametrize("seconds", [0.1, 60])
def test_a_slope_along_a_short_time_keeps_its_digits(seconds):
    data = ROWS.assign(t=pd.Timestamp("2024-05-01") + pd.to_timedelta(seconds * X, "s"))
    post = blm.fit("y ~ t", data)
    assert_same(blm.slopes(post, data, "t"), blm.summary(post).sel(term="t"))


def test_a_row_that_is_left_out_lends_nothing_to_a_slope():
    post = blm.fit("y ~ x + g", ROWS)
    data = pd.concat([ROWS[:1].assign(x=np.nan, g="unseen"), ROWS])
    assert_same(blm.slopes(post, data, "x"), blm.summary(post).sel(term="x"))


def test_a_combination_of_levels_with_no_rows_has_no_mean():
    data = ROWS[(ROWS.g != "c") | (ROWS.h != "v")]
    post = blm.fit("y ~ 0 + g:h", data)
    found = blm.means(post, data, "g", at={"h": "u"})
    assert_allclose(found.estimate, data[data.h == "u"].groupby("g").y.mean())
    with pytest.raises(ValueError, match="'c'.*'v'"):
        blm.means(post, data, "g")


@pytest.mark.parametrize("terms", ["x * g", "poly(x, 2)", "bs(x, df=4)"])
@pytest.mark.parametrize("column", ["x", "y"])
def test_slopes_survive_a_large_offset(terms, column):
    far = ROWS.assign(**{column: ROWS[column] + 1e9})
    near = far.assign(**{column: far[column] - 1e9})
    found, expected = (blm.slopes(blm.fit(f"y ~ {terms}", d), d, "x") for d in (far, near))
    assert_same(found, expected, rtol=1e-5)


def test_a_probits_means_and_slopes_are_those_of_its_draws():
    post = models.probit("hit ~ x * h + z", ROWS, draws=250, rng=0)
    b = {name: post.coef.sel(term=name).values.reshape(-1, 1) for name in post.term.values}

    def latent(v):
        slope = b["x"] + b["x:h[T.v]"] * v
        return b["Intercept"] + b["h[T.v]"] * v + b["z"] * Z.values + slope * X.values, slope

    chances = np.array([stats.norm.cdf(latent(v)[0]).mean(1) for v in (0, 1)])
    mean, slope = latent((ROWS.h == "v").values)
    for found, drawn in (
        (blm.means(post, ROWS, "h"), chances),
        (blm.means(post, ROWS, "h", pairs=True), chances[0] - chances[1]),
        (blm.slopes(post, ROWS, "x"), (stats.norm.pdf(mean) * slope).mean(1)),
    ):
        assert_allclose(found.estimate, drawn.mean(-1), rtol=1e-6)
        assert_allclose(found.sd, drawn.std(-1), rtol=1e-3)
        assert_allclose(found.upper, np.quantile(drawn, 0.975, axis=-1), atol=0.03 * drawn.std())


@pytest.mark.parametrize("log", ["log", "log2", "log10", "log1p"])
def test_answers_in_the_responses_units_agree_with_simulation(log, rng):
    undo = {"log": np.exp, "log2": np.exp2, "log10": lambda v: 10**v, "log1p": np.expm1}[log]
    post, new = blm.fit(f"{log}(size) ~ x + h", ROWS), ROWS[:3]
    # The posterior by hand; then each draw's mean by quadrature over its noise.
    fit = smf.ols(f"np.{log}(size) ~ x + h", ROWS).fit()
    sigma = np.sqrt(fit.ssr / rng.chisquare(fit.df_resid, (40_000, 1)))
    coef = fit.params.values + sigma * rng.multivariate_normal(
        np.zeros(3), fit.normalized_cov_params, len(sigma)
    )
    centre = coef @ fit.model.exog[:3].T
    nodes, weights = np.polynomial.hermite_e.hermegauss(8)
    mean = undo(centre[..., None] + sigma[..., None] * nodes) @ weights / weights.sum()
    observed = undo(centre + sigma * rng.normal(size=centre.shape))

    def check(found, centres, spread, back):
        limits = np.quantile(spread, [0.025, 0.975], axis=0)
        assert found.statistic == back and "se" not in found
        assert_allclose(found.estimate, np.median(centres, 0), rtol=0.004)
        assert_allclose([found.lower, found.upper], limits, atol=0.15 * spread.std(0).max())

    for back, drawn in (("median", undo(centre)), ("mean", mean)):
        check(blm.predict(post, new, back=back), drawn, observed, back)
        check(blm.predict(post, new, back=back, kind="mean"), drawn, drawn, back)
    check(blm.means(post, new, back="mean"), mean.mean(1), mean.mean(1), "mean")
    check(blm.means(post, new, back="median"), *[undo(centre.mean(1))] * 2, "median")


def test_pairs_of_medians_are_ratios():
    found = blm.means(blm.fit("log(size) ~ h + x", ROWS), ROWS, "h", pairs=True, back="median")
    expected = classical("np.log(size) ~ h + x", [0, -1, 0])
    assert list(found.contrast) == ["u / v"]
    for name in ("estimate", "lower", "upper"):
        assert_allclose(found[name], np.exp(expected[name]))


@pytest.mark.parametrize("prob", [0.8, 0.95])
def test_simultaneous_pairs_of_balanced_groups_are_tukeys(prob):
    data = ROWS[:20].assign(g=list("abcd") * 5)
    post, options = blm.fit("y ~ 0 + g", data), {"simultaneous": True, "prob": prob}
    expected = stats.studentized_range.ppf(prob, 4, 16) / 2**0.5
    spec = [f"g[{a}] - g[{b}]" for a, b in ("ab", "ac", "ad", "bc", "bd", "cd")]
    pairs = blm.means(post, data, "g", pairs=True, **options)
    for found in (pairs, blm.contrast(post, spec, **options)):
        # A quantile of 100,000 draws is good to 0.3%.
        assert_allclose((found.upper - found.estimate) / found.se, expected, rtol=0.01)
        assert_allclose(found.lower + found.upper, 2 * found.estimate)


def test_simultaneous_slopes_hold_together_for_each_response():
    post = blm.fit("y + y2 ~ 0 + g + g:x", ROWS)
    found = blm.slopes(post, ROWS, "x", "g", simultaneous=True, prob=0.9)
    drawn = blm.sample(post, draws=10_000, rng=1).coef[..., 3:, :].values
    inside = ((found.lower.values < drawn) & (drawn < found.upper.values)).all(-2)
    assert_allclose(inside.mean((0, 1)), 0.9, atol=0.007)


@pytest.mark.parametrize("model", [m for m in [*every.MODELS, "ridge", "smooth"] if m != "var"])
def test_every_kinds_means_are_those_of_its_predictions(model):
    post, data = every.fitted(model), every.DATA[:8]
    both = pd.concat([data.assign(z=0.0), data.assign(z=1.0)], ignore_index=True)
    drawn = blm.sample(post, new=both, kind="mean", draws=2000, rng=0).predicted
    gap = drawn.isel(obs=slice(8)).mean("obs") - drawn.isel(obs=slice(8, 16)).mean("obs")
    found = blm.means(post, data, at={"z": [0.0, 1.0]}, pairs=True).isel(contrast=0)
    assert (abs(found.estimate - gap.mean(DRAWS)) < 0.06 * found.sd).all()
    assert_allclose(found.sd, gap.std(DRAWS), rtol=0.06)
    up, down = (blm.predict(post, data.assign(x=data.x + h), kind="mean") for h in (1e-4, -1e-4))
    expected = (up.estimate - down.estimate).mean("obs") / 2e-4
    assert_allclose(blm.slopes(post, data, "x").estimate, expected, rtol=1e-5)


def test_groups_are_averaged_over_as_the_rows_have_them_or_as_a_population():
    data = ROWS.assign(site=np.arange(len(ROWS)) % 9).eval("y = y + site / 3")
    post = blm.fit("y ~ x + (x | site)", data)
    expected = blm.predict(post, data.assign(x=2.0)).estimate.mean()
    assert_allclose(blm.means(post, data, at={"x": 2}).estimate, expected)
    assert_same(blm.slopes(post, data[["x"]], "x"), blm.summary(post).sel(term="x"), rtol=1e-6)
    ends = [blm.predict(post, {"x": x, "site": range(9)}).estimate for x in ([1] * 9, [2] * 9)]
    assert_allclose(blm.slopes(post, data, "x", "site").estimate, ends[1] - ends[0], rtol=1e-6)


FORMS = {
    "polars": lambda data: pl.DataFrame(data.to_dict("list")),
    "lazy": lambda data: pl.DataFrame(data.to_dict("list")).lazy(),
    "dict": lambda data: data.to_dict("list"),
    "dataset": lambda data: data.to_xarray(),
    "nullable": lambda data: data.convert_dtypes(),
    "repeated index": lambda data: data.set_axis([7] * len(data)),
    "categories": lambda data: data.astype({"g": pd.CategoricalDtype(list("abzc"))}),
    "gaps": lambda data: pd.concat([data[:2].assign(x=np.nan), data, data[:2].assign(g=None)]),
}


@pytest.mark.filterwarnings("ignore:dropped")
@pytest.mark.parametrize("form", FORMS)
def test_the_form_of_the_data_does_not_matter(form):
    def answers(data):
        post = blm.fit("y ~ log(x) * g + h", data)
        return blm.means(post, data, "g"), blm.slopes(post, data, "x", "g", balance=True)

    for found, expected in zip(answers(FORMS[form](ROWS)), answers(ROWS), strict=True):
        assert list(found.g) == list("abc")
        assert_same(found, expected, rtol=1e-8)


@pytest.mark.parametrize(
    ("term", "column", "levels"),
    [
        ("k", ROWS.h == "v", [False, True]),
        ("k", (ROWS.h == "v").astype("boolean"), [False, True]),
        ("C(k)", ROWS.h.map({"u": 2, "v": 10}), [2, 10]),
        ("k", ROWS.h.map({"u": 2, "v": 10}), [2, 10]),
        ("k", ROWS.h.map({"u": 2, "v": 10}).astype("category"), [2, 10]),
        (
            "k",
            pd.Categorical(ROWS.h.map({"u": "low", "v": "high"}), ["low", "high"]),
            ["low", "high"],
        ),
    ],
)
def test_a_factor_may_be_of_any_type(term, column, levels, tmp_path):
    data, plain = ROWS.assign(k=column), blm.fit("y ~ h * x + g", ROWS)
    post = blm.fit(f"y ~ {term} * x + g", data)
    found = blm.means(post, data, "k")
    found.to_netcdf(tmp_path / "means.nc")
    assert found.k.values.tolist() == levels
    assert_same(found, blm.means(plain, ROWS, "h"))
    assert_same(blm.means(post, data, "g"), blm.means(plain, ROWS, "g"))
    expected = blm.slopes(plain, ROWS, "x", at={"h": "v"})
    assert_same(blm.slopes(post, data, "x", at={"k": levels[1]}), expected)


def test_a_fit_to_arrays_has_means_and_slopes():
    X = np.column_stack([np.ones(len(ROWS)), ROWS.x, ROWS.z])
    post, named = blm.fit(X, ROWS.y.values), blm.fit("y ~ x + z", ROWS)
    name = post.term.values[1]
    for data in (X, (X, ROWS.y.values)):
        assert_same(
            blm.means(post, data, at={name: [1, 2]}), blm.means(named, ROWS, at={"x": [1, 2]})
        )
        assert_same(blm.slopes(post, data, name), blm.summary(named).sel(term="x"))


@pytest.mark.parametrize("route", ["by", "dim"])
def test_each_regression_of_a_batch_averages_over_its_own_rows(route):
    formula, data = "y + y2 ~ log(x) * h", ROWS.assign(g=np.repeat(list("cab"), 30))
    parts = {name: part.reset_index(drop=True) for name, part in data.groupby("g")}
    if route == "dim":
        cells = [part.drop(columns="g").to_xarray() for part in parts.values()]
        data = xr.concat(cells, pd.Index(list(parts), name="g")).assign(h=cells[0].h)
        parts = {name: part.assign(h=cells[0].h.values) for name, part in parts.items()}
    post = blm.fit(formula, data, **{route: "g" if route == "by" else "index"})
    for call in (lambda p, d: blm.means(p, d, "h"), lambda p, d: blm.slopes(p, d, "x", "h")):
        found = call(post, data)
        for name, part in parts.items():
            expected = call(blm.fit(formula, part), part)
            assert_same(found.sel(g=name), expected, rtol=1e-7)
        assert_same(call(post.sel(g="c", response="y2"), part), expected.sel(response="y2"), 1e-7)


@pytest.mark.parametrize(
    "fit",
    [
        blm.fit,
        lambda *given, **options: blm.fit(*given, prior=blm.Ridge(), **options),
        lambda *given, **options: models.dynamic(*given, discount=0.98, time=False, **options),
        lambda *given, **options: models.arma(*given, order=(1, 0), time=False, **options),
    ],
    ids=["flat", "ridge", "dynamic", "arma"],
)
@pytest.mark.parametrize("formula", ["y ~ log(x) * h + offset(z)", "y ~ h"])
def test_a_batch_with_gaps_answers_as_its_regressions_do_alone(fit, formula):
    post = fit(formula, ROWS, by="g")
    data = ROWS.assign(x=ROWS.x.mask(ROWS.index % 7 == 0), g=ROWS.g.mask(ROWS.index % 11 == 0))
    for options in ({}, {"by": "h", "pairs": True}, {"by": "h", "simultaneous": True}):
        own, shared = (blm.means(post, d, **options) for d in (data, data.drop(columns="g")))
        for name, part in data.groupby("g"):
            assert_same(own.sel(g=name), blm.means(post.sel(g=name), part, **options))
            assert_same(shared.sel(g=name), blm.means(post.sel(g=name), data, **options))


@pytest.mark.parametrize("dims", [("t",), ("lon", "t"), ("t", "lon", "lat")])
def test_the_mean_over_a_grids_fitted_rows_is_that_of_its_response(dims, rng):
    sizes = {"lat": 2, "lon": 3, "t": 12}
    grid = xr.Dataset(
        {
            "y": (tuple(sizes), rng.normal(size=tuple(sizes.values()))),
            "x": (dims, rng.normal(size=[sizes[dim] for dim in dims])),
        },
        {"lon": [30, 10, 20]},
    )
    found = blm.means(blm.fit("y ~ x", grid, dim="t"), grid.sortby("lon")).estimate
    assert_allclose(found.transpose("lat", "lon"), grid.y.mean("t"))


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ g * h + log(x) + offset(z)",
        "y ~ g + h + x + offset(z * (g == 'a'))",
        "y ~ h + x + (1 | g)",
        "y ~ h + x + (1 + z | g)",
        "y ~ h + g + x + s(z, by=g)",
    ],
)
def test_columns_apart_from_the_set_ones_still_count_row_by_row(formula):
    post = blm.fit(formula, ROWS)
    found = blm.means(post, ROWS, "g")
    for level in "abc":
        rows = ROWS.assign(g=level)
        assert_allclose(
            found.estimate.sel(g=level), blm.predict(post, rows, kind="mean").estimate.mean()
        )
        assert_same(found.sel(g=level), blm.means(post, rows), 1e-7)


def test_a_group_that_has_a_posterior_needs_rows():
    with pytest.raises(ValueError, match="no complete row"):
        blm.means(blm.fit("y ~ x", ROWS, by="g"), ROWS[ROWS.g != "c"])


def test_a_slope_among_more_columns_than_an_array_has_axes(rng):
    data = pd.DataFrame(rng.normal(size=(200, 80))).add_prefix("x").assign(y=rng.normal(size=200))
    post = blm.fit("y ~ .", data)
    assert_same(blm.slopes(post, data, "x3"), blm.summary(post).sel(term="x3"), 1e-7)


def test_a_cell_with_no_rows_is_nan():
    data = ROWS[(ROWS.g != "c") | (ROWS.h != "v")]
    with pytest.warns(UserWarning, match="no posterior"):
        post = blm.fit("y ~ x", data, by=["g", "h"])
    expected = data.groupby(["g", "h"]).y.mean().unstack()
    assert_allclose(blm.means(post, data).estimate, expected)
    assert_allclose(blm.slopes(post, data, "x").estimate, post.coef.sel(term="x"))


def test_what_has_no_answer_is_refused():
    post = blm.fit("y ~ x + g", ROWS)
    weighted = blm.fit("log(size) ~ x", ROWS, weights="w")
    shifted = blm.fit("log1p(size) ~ g", ROWS)
    for words, call in {
        "does not depend on 'h'": lambda: blm.means(post, ROWS, "h"),
        "does not depend on 'z'": lambda: blm.slopes(post, ROWS, "z"),
        "is a factor": lambda: blm.slopes(post, ROWS, "g"),
        "90 values": lambda: blm.means(post, ROWS, "x"),
        "two levels": lambda: blm.means(post, ROWS, pairs=True),
        "not missing": lambda: blm.means(post, ROWS, at={"x": [1, np.nan]}),
        "'d'": lambda: blm.means(post, ROWS, at={"g": "d"}),
        "no complete row": lambda: blm.means(post, ROWS.assign(x=np.nan)),
        "complete row": lambda: blm.slopes(post, ROWS.assign(x=np.nan), "x"),
        "too rough": lambda: blm.slopes(
            models.gp("y ~ x", ROWS, kernel=models.Kernel("matern12", 1, 1)), ROWS, "x"
        ),
        "lacks": lambda: blm.means(post.sel(term=["x"]), ROWS),
        "undoes log": lambda: blm.predict(post, ROWS, back="mean"),
        "back must": lambda: blm.means(weighted, ROWS, back=True),
        "each row's weight": lambda: blm.means(weighted, ROWS, back="mean"),
        "no ratio": lambda: blm.means(shifted, ROWS, "g", pairs=True, back="median"),
        "has no mean": lambda: blm.predict(
            models.robust("log(size) ~ x", ROWS, rng=0), ROWS, back="mean"
        ),
    }.items():
        with pytest.raises(ValueError, match=words):
            call()


@pytest.mark.parametrize(
    "form",
    [
        lambda grid: (grid.rename(cell="a/b"),) * 2,
        lambda grid: (
            grid.assign_coords(cell=[True, False]),
            grid.assign_coords(cell=[True, False]),
        ),
        lambda grid: (grid, grid.assign_coords(cell=[1, 0])),
    ],
)
def test_each_cell_averages_its_own_rows_whatever_its_name_and_labels(form, rng):
    x, y = rng.normal(size=(2, 2, 30)) + np.array([[0], [5]])
    fitted, data = form(xr.Dataset({"x": (("cell", "t"), x), "y": (("cell", "t"), y)}))
    found = blm.means(blm.fit("y ~ x", fitted, dim="t"), data)
    assert_allclose(found.estimate, y.mean(1))  # least squares passes through the means
