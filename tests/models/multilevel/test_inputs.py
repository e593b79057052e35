"""Group effects, smooths, noise= and se= on ordinary and awkward input."""

from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from helpers.memory import peak_megabytes
from numpy.testing import assert_allclose

import bayeslm as blm
from bayeslm import models


def table(n=96):
    rng, i = np.random.default_rng(0), np.arange(n)
    x, z, k = rng.normal(size=n), rng.uniform(1, 5, n), i % 8
    y = x + np.sin(2 * z) + rng.normal(size=8)[k] + rng.normal(size=n) / 2
    labels = {"k": k, "g": [f"g{j}" for j in k], "h": np.array([*"abc"])[i % 3], "half": i // 48}
    sizes = {"w": rng.uniform(0.5, 2, n), "e": rng.uniform(0.5, 1, n)}
    return pd.DataFrame({"y": y, "x": x, "z": z, "t": x > 0, **labels, **sizes})


DATA = table()
ODD = DATA.assign(**{"my g": DATA.g, "my z": DATA.z, "my h": DATA.h})
DAYS = pd.Timestamp("2020-01-01") + pd.to_timedelta(DATA.k, "D")
GROUPED = "y ~ x + (1 | g)"


@cache
def fitted(formula=GROUPED, **options):
    return blm.fit(formula, ODD, **options)


def means(post, rows=ODD):
    return blm.predict(post, rows, kind="mean")[["estimate", "lower", "upper"]].to_array()


def assert_same(found, expected):
    # Rounding can move a peak, and so the nodes; that changes an answer by the integral's error.
    assert_allclose(found, expected, atol=2e-3)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("x + (1 | g)", "(1|C(k)) + x"),
        ("x + (1 | g)", "(x + (1 | `my g`))"),
        ("(x | g)", "(1 + x | g)"),
        ("(x - 1 | g)", "(0 + x | g)"),
        ("(x || g)", "(1 | g) + (0 + x | g)"),
        ("(1 | h/g)", "(1 | h) + (1 | g:h)"),
        ("(0 + t | g)", "(0 + C(t) | g)"),
        ("s(z)", "z + s(z)"),
        ("s(z)", "`my z` + s(`my z`)"),
        ("s(z, by=h, k=6)", "z * h + s(z, by=h, k=6)"),
        ("s(z, by=h, k=6)", "`my h` + s(z, by=`my h`, k=6)"),
    ],
)
def test_two_spellings_give_one_model(one, other):
    assert_same(means(fitted(f"y ~ {other}")), means(fitted(f"y ~ {one}")))


def test_a_dot_leaves_out_what_is_grouped_by_smoothed_or_an_error():
    post = blm.fit("y ~ . + s(z) + (1 | g)", DATA[["y", "x", "z", "g", "e"]], se="e")
    assert list(post.term) == ["Intercept", "x", "s(z)"]


@pytest.mark.parametrize(
    "column",
    [
        DATA.k + 2**60,
        DATA.k / 2,
        DATA.k.astype("Int8"),
        DATA.k.astype(str),
        pd.Categorical(DATA.g, ["unused", *DATA.g[:8]]),
        DAYS,
        DAYS.dt.tz_localize("Europe/Paris"),
        DAYS.dt.to_period("D"),
    ],
    ids=lambda column: str(column.dtype),
)
def test_a_grouping_of_any_type_saves_and_predicts(column, tmp_path):
    rows = DATA.assign(g=column)
    blm.fit(GROUPED, rows).to_netcdf(tmp_path / "post.nc")
    post = xr.load_dataset(tmp_path / "post.nc")
    assert_same(blm.effects(post).estimate, blm.effects(fitted()).estimate)
    assert_same(means(post, rows[5:7]), means(fitted(), DATA[5:7]))


def test_booleans_are_two_levels():
    found = blm.effects(fitted("y ~ (1 | t)"))
    assert found.t.values.tolist() == [False, True]
    assert_same(found.estimate, blm.effects(fitted("y ~ (1 | I(1 * t))")).estimate)


@pytest.mark.parametrize("convert", [pl.from_pandas, lambda d: d.to_dict("list"), xr.Dataset])
def test_any_table_gives_the_same_answer(convert):
    formula, rows = "y ~ s(z) + (1 | g)", convert(DATA)
    post, expected = blm.fit(formula, rows, se="e"), fitted(formula, se="e")
    assert_allclose(means(post, rows), means(expected))
    assert_allclose(blm.loo(post, rows).elpd, blm.loo(expected, DATA).elpd)


def test_a_gap_in_any_column_drops_its_row():
    names = ["g", "z", "h", "e", "w"]
    holed = DATA.assign(**{c: DATA[c].mask(DATA.index == i) for i, c in enumerate(names)})
    options = {"formula": "y ~ s(z, k=5) + (1 | g)", "se": "e"}
    options |= {"noise": "~ I(h == 'a')", "weights": "w"}
    with pytest.warns(UserWarning, match="dropped 5 rows"):
        post = blm.fit(data=holed, **options)
    assert_allclose(post.coef, blm.fit(data=DATA[5:], **options).coef)
    assert blm.predict(post, holed).estimate.isnull().values.tolist() == [True] * 5 + [False] * 91


def test_an_offset_is_taken_off_and_put_back():
    found = means(fitted("y ~ x + offset(z) + (1 | g)"))
    assert_same(found - DATA.z.values, means(fitted("I(y - z) ~ x + (1 | g)")))


def test_the_weights_scale_is_immaterial():
    post = blm.fit(GROUPED, DATA, weights=1000 * DATA.w)
    assert_same(means(post), means(fitted(weights="w")))


@pytest.mark.parametrize("convert", [pd.Series, list, np.array, pl.Series, xr.DataArray])
def test_standard_errors_as_values_are_those_of_a_column(convert):
    post, expected = blm.fit(GROUPED, DATA, se=convert(DATA.e)), fitted(se="e")
    found = blm.predict(post, DATA, weights=1 / DATA.e**2)
    assert_same(found.upper, blm.predict(expected, DATA).upper)
    with pytest.raises(ValueError, match=r"standard errors.*weights=1 / se\*\*2"):
        blm.predict(post, DATA)


@pytest.mark.parametrize("se", [np.ma.masked_array(DATA.e, DATA.index == 0), [pd.NA, *DATA.e[1:]]])
def test_a_missing_standard_error_drops_its_row(se):
    with pytest.warns(UserWarning, match="dropped 1 row"):
        assert_allclose(blm.fit("y ~ x", DATA, se=se).se, blm.fit("y ~ x", DATA[1:], se="e").se)


def test_arrays_with_standard_errors_give_weighted_least_squares():
    X, y, e = np.vander(DATA.x, 2), DATA.y.to_numpy(), DATA.e.to_numpy()
    post, inverse = blm.fit(X, y, se=e), np.linalg.pinv(X / e[:, None])
    assert_allclose(post.coef, inverse @ (y / e))
    assert_allclose(blm.predict(post, X, kind="mean").sd, np.linalg.norm(X @ inverse, axis=1))


def test_regressions_keep_their_own_levels_and_a_void_one_is_nan(tmp_path):
    parts = [DATA[:48], DATA[48:].query("k > 2"), DATA.query("k == 0").assign(half=2)]
    rows = pd.concat(parts, ignore_index=True)
    with pytest.warns(UserWarning, match="1 of 3 regressions.*only one level"):
        blm.fit(GROUPED, rows, by="half").to_netcdf(tmp_path / "post.nc")
    post = xr.load_dataset(tmp_path / "post.nc")
    effects = blm.effects(post).estimate
    assert effects.count(["g", "term"]).values.tolist() == [8, 5, 0]
    for half, part in enumerate(parts[:2]):
        alone = blm.fit(GROUPED, part)
        assert_same(effects.sel(half=half).dropna("g"), blm.effects(alone).estimate)
        assert_same(means(post, DATA.assign(half=half)), means(alone))
        assert_same(blm.loo(post, rows).elpd[half], blm.loo(alone, part).elpd)
    assert means(post, parts[2]).isnull().all()


def test_each_cell_of_a_grid_has_its_own_smooth_and_effects():
    formula = "y ~ s(z) + (1 | k)"
    grid = DATA[["y", "z", "k"]].to_xarray()
    grid["y"] = grid.y * xr.DataArray([1, -1], {"sign": [1, -1]})
    found = blm.predict(blm.fit(formula, grid, dim="index"), grid, kind="mean").estimate
    for sign in (1, -1):
        assert_same(sign * found.sel(sign=sign), means(fitted(formula))[0])


def test_an_unseen_level_and_an_absent_column_are_a_new_group():
    unseen = means(fitted(), {"x": [0], "g": ["other"]})
    assert_allclose(unseen, means(fitted(), {"x": [0]}))
    assert_allclose(unseen[0], fitted().coef[0])
    assert unseen[2] > blm.summary(fitted()).upper[0] + 1


@pytest.mark.parametrize(
    ("new", "message"), [({"g": ["G1 "]}, "knows 'g1'"), ({"G": ["g1"]}, "did you mean 'G'")]
)
def test_a_slip_is_not_taken_for_a_new_group(new, message):
    with pytest.raises(ValueError, match=message):
        blm.predict(fitted(), {"x": [0], **new})


def test_a_smooth_goes_on_straight_and_a_cyclic_one_repeats():
    beyond = means(fitted("y ~ s(z)"), {"z": [6, 7, 8]})[0]
    assert_allclose(np.diff(beyond, 2), 0, atol=1e-10)
    for formula, period in [("s(z, cyclic=3)", 3), ("s(z, cyclic=True)", np.ptp(DATA.z))]:
        first, again = means(fitted(f"y ~ {formula}"), {"z": [2, 2 + period]}).T
        assert_allclose(first, again)
    months = blm.fit("y ~ s(z, cyclic=True)", DATA.assign(z=DATA.index % 12 + 1))
    assert_allclose(*means(months, {"z": [1, 13]}).T)


def test_terms_can_be_reordered_or_selected():
    post = fitted()
    assert_allclose(means(post.isel(term=[1, 0])), means(post))
    slope = post.sel(term=["x"])
    assert_allclose(blm.summary(slope).upper, blm.summary(post).upper[1:])
    with pytest.raises(ValueError, match="lacks the terms"):
        blm.effects(slope)


def test_noise_at_rows_needs_only_its_own_columns():
    rows = DATA.assign(y=np.random.default_rng(1).normal(size=96) * np.where(DATA.t, 10, 1))
    found = blm.noise(blm.fit("y ~ z", rows, noise="t"), {"t": [False, True, None]}).estimate
    assert_allclose(found, [*rows.groupby("t").y.std(), np.nan], rtol=0.05)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y + z ~ (1 | g)", {}, "one response"),
        ("y ~ g + (1 | g)", {}, "already give each level of 'g'"),
        ("y ~ (1 | x)", {}, "no level of 'x' has more than 1 row"),
        ("I(k**2) ~ (1 | g)", {}, "within the levels of 'g'"),
        ("y ~ (1 | g)", {"by": "k"}, "only one level"),
        ("y ~ s(t)", {}, "3 distinct values"),
        ("y ~ (g | h)", {}, "36 settings"),
        ("y ~ s(z, by=x)", {}, "96 settings.*every value"),
        ("y ~ x", {"noise": "~ log(abs(y))"}, "cannot use the response"),
        ("y ~ x", {"noise": "y ~ h"}, "plain terms"),
        ("y ~ x", {"noise": "~ s(z)"}, "plain terms"),
        ("y ~ x", {"noise": "~ (h"}, r"in noise=, cannot read the formula '~ \(h'"),
        ("y ~ x", {"se": "x"}, "'x' is -0.13.* in row 1"),
        ("y ~ x", {"se": [np.nan, -2.0] * 48}, "one is -2"),
        ("y ~ x", {"se": [1, np.inf] * 48}, "one is inf"),
        ("y ~ x", {"se": DATA.g}, "'se' must hold numbers"),
        ("y ~ x", {"se": DATA.e, "weights": "w"}, "without weights="),
    ],
)
def test_a_refusal_names_its_cause(formula, options, message):
    with pytest.raises(ValueError, match=message):
        blm.fit(formula, DATA, **options)


def test_chunks_and_an_earlier_posterior_are_refused():
    with pytest.raises(ValueError, match="rows in memory"):
        blm.fit(GROUPED, [DATA, DATA])
    with pytest.raises(ValueError, match="earlier posterior"):
        blm.fit(GROUPED, DATA, prior=fitted("y ~ x"))


@pytest.mark.parametrize("formula", [GROUPED, "y ~ s(z)"])
@pytest.mark.parametrize(
    "function",
    [
        *(blm.average, blm.ridge_path, models.arma, models.dynamic, models.gp),
        *(models.robust, models.impute, models.probit),
        lambda *both: blm.sample_prior(*both, prior=blm.Informative(0, 1, 1)),
    ],
)
def test_only_fit_takes_these_terms(function, formula):
    with pytest.raises(ValueError, match="only fit takes"):
        function(formula, DATA)


@cache
def large(n=200_000):
    rng, g = np.random.default_rng(0), np.arange(n) % 100_000
    x, y = rng.normal(size=(2, n))
    return pd.DataFrame({"x": x, "y": y + rng.normal(size=100_000)[g], "g": g})


def test_many_levels_need_no_dense_matrix():
    def job():
        post = blm.fit(GROUPED, large())
        assert_allclose(blm.settings(post).estimate, 1, atol=0.02)
        assert blm.effects(post).sizes["g"] == 100_000
        blm.predict(post, large()[:1000])

    assert peak_megabytes(job) < 150  # rows by levels would be 160,000


@pytest.mark.parametrize(
    ("formula", "noise", "message"),
    [
        ("y ~ (C(g % 1000) | g)", None, "500,500 settings"),
        ("y ~ s(x, by=g % 1000)", None, "1,000 settings"),
        ("y ~ x", "~ C(g % 1000)", "999 settings"),
        ("y ~ (1 | I(g * (g >= 7000))) + (1 | I(g % 7000))", None, "7,001 columns"),
    ],
)
def test_a_limit_is_met_before_the_memory_is_spent(formula, noise, message):
    def job():
        with pytest.raises(ValueError, match=message):
            blm.fit(formula, large()[:50_000], noise=noise)

    assert peak_megabytes(job) < 100  # a thousand columns would be 400
