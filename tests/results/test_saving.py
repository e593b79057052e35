"""A posterior goes to a netCDF file and comes back able to do all that it did."""

import json
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import BSpline
from xarray.testing import assert_equal

import bayeslm as blm

# xarray remarks, harmlessly, when text that it loaded is saved at another width.
pytestmark = pytest.mark.filterwarnings("ignore:String dimension naming mismatch")

SAVED = Path(__file__).parents[1] / "saved"
HDF5 = "h5netcdf" if find_spec("h5netcdf") else "netcdf4"
ODD = " prix/m² en $ <5% é "


def table():
    """The rows behind the files in saved/, which must outlive any random generator."""
    i = np.arange(60)
    return pd.DataFrame(
        {
            "x": 2 + np.sin(i),
            "z": np.cos(1.7 * i),
            "y": np.sin(i**2) + i / 20,
            "y2": np.cos(i**2) - i % 3,
            "w": 1.0 + i % 4,
            "g": np.array(["a", "café", "<5% $/m"])[i % 3],
            "k": i // 30,
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(i * 7 % 61, "D"),
        }
    )


ROWS = table().assign(**{ODD: lambda d: d.x, "lag": lambda d: d.day - d.day[0]})
X, Y = ROWS[["x", "z"]].to_numpy(), ROWS[["y", "y2"]].to_numpy()
DAYS = pd.to_datetime(["2020-01-01", "2021-03-04 05:06:07.000008"], format="ISO8601")
GROUPS = {
    "text": ["São Paulo", ODD],
    "padded text": [" b", "a "],
    "category": pd.Categorical(["b", "a"], ["b", "c", "a"]),
    "intervals": pd.cut([1, 9], 2),
    "integer": [1, 2],
    "past 32 bits": [2**40, 2**40 + 1],
    "unsigned": np.array([1, 2**53 - 1], np.uint64),
    "past 53 bits": [2**60, 2**60 + 1],
    "nullable": pd.array([1, 2], "Int64"),
    "float": [0.1, 0.25],
    "boolean": [False, True],
    "date": DAYS.normalize(),
    "instant": DAYS,
    "zoned": DAYS.normalize().tz_localize("Europe/Paris"),
    "plain date": DAYS.date,
    "month": DAYS.to_period("M"),
    "duration": pd.to_timedelta([1, 36], "h"),
}
FACTORS = """center(x) scale(x) standardize(x) poly(x,3) poly(x,2,raw=True) bs(x,df=5)
cr(x,df=4,constraints='center') cc(x,df=4,constraints='center') log(x) I(x>2) g*z C(k)
C(x>2) C(g,Treatment('café')) C(g,Sum) C(g,Helmert) C(g,Diff) C(g,Poly) C(g,contr.SAS)
day center(day) lag C(day>'2020-02-01')""".split()
PRIOR = blm.NormalInverseGamma(0, 1, 2, 1)


@pytest.fixture(params=["scipy", HDF5])
def reload(request, tmp_path):
    def there_and_back(post):
        post.to_netcdf(tmp_path / "post.nc", engine=request.param)
        loaded = xr.load_dataset(tmp_path / "post.nc")
        if find_spec("netCDF4"):  # then it is xarray's first choice, and has read the file
            assert_equal(xr.load_dataset(tmp_path / "post.nc", engine=request.param), loaded)
        return loaded

    return there_and_back


#: For labels that SciPy's older format cannot hold.
by_default = pytest.mark.parametrize("reload", [HDF5], indirect=True)


def assert_survives(reload, model, data, new=None, **options):
    post = blm.fit(model, data, **options)
    loaded, new = reload(reload(post)), data if new is None else new
    assert_equal(blm.summary(loaded), blm.summary(post))
    given = {"weights": options.get("weights")}
    assert_equal(blm.predict(loaded, new, **given), blm.predict(post, new, **given))
    again = [blm.fit(model, data, **options | {"prior": p}) for p in (loaded, post)]
    assert_equal(*again)
    assert_equal(reload(again[0]).coef, again[1].coef)
    assert again[0].coef.shape == post.coef.shape


@pytest.mark.parametrize("factor", [*FACTORS, f"`{ODD}`", f"poly(`{ODD}`, 2)"])
def test_every_kind_of_factor_survives(reload, factor):
    assert_survives(reload, f"y ~ {factor}", ROWS)


@pytest.mark.parametrize("left", ["y", f"log(`{ODD}`) + y"])
@pytest.mark.parametrize("options", [{}, {"weights": "w"}, {"by": ["g", "k"]}])
def test_responses_weights_and_two_group_columns_survive(reload, left, options):
    assert_survives(reload, f"{left} ~ z", ROWS, **options)


def test_an_evidence_with_dropped_rows_survives(reload):
    with pytest.warns(UserWarning):
        holed = ROWS.assign(y=ROWS.y.where(ROWS.x > 1.2))
        assert_survives(reload, "y ~ x", holed, prior=PRIOR)


@pytest.mark.parametrize("y", [Y[:, 0], Y[:, :1], Y], ids=["1-D", "column", "two"])
@pytest.mark.parametrize("options", [{}, {"weights": ROWS.w.values, "by": ROWS.k}])
def test_a_fit_to_arrays_survives(reload, y, options):
    assert_survives(reload, X, y, X, **options)


@by_default
@pytest.mark.parametrize("kind", GROUPS)
def test_every_kind_of_group_label_survives(reload, kind):
    data = ROWS.assign(site=pd.Series(GROUPS[kind]).take(ROWS.k).array)
    assert_survives(reload, "y ~ x", data, by="site")


@pytest.mark.parametrize("kind", GROUPS)
def test_every_kind_of_level_survives(reload, kind):
    data = ROWS.assign(site=pd.Series(GROUPS[kind]).take(ROWS.k).array)
    assert_survives(reload, "y ~ C(site)", data)


NAMES = ["région", "a b", "cost $", "int", "term", "string1", "km/h", "年"]
if HDF5 == "h5netcdf":  # netCDF4 refuses a name that starts with a sign or a space
    NAMES += ["% <5", " m² "]


@by_default
@pytest.mark.parametrize("name", NAMES)
def test_any_name_of_a_group_column_survives(reload, name):
    assert_survives(reload, "y ~ z", ROWS.assign(**{name: ROWS.g}), by=name)


def test_a_file_with_a_slash_in_a_dim_still_predicts_by_group(tmp_path):
    data = ROWS.assign(**{"km/h": ROWS.k})
    post = blm.fit("y ~ z", data, by="km/h")
    post.rename(km_over_h="km/h").to_netcdf(tmp_path / "post.nc", engine="scipy")
    loaded = xr.load_dataset(tmp_path / "post.nc", engine="scipy")
    assert_equal(blm.predict(loaded, data), blm.predict(post, data))


i = np.arange(len(ROWS))
HOURS = pd.date_range("2021-10-30", periods=len(i), freq="h", tz="Europe/Paris")
ROW_LABELS = {kind: pd.Index(pd.Series(labels).take(i % 2)) for kind, labels in GROUPS.items()} | {
    "clocks going back": HOURS,
    "mixed": pd.Index([1, "a", None] * 20),
    "text with gaps": pd.Index(["é", None] * 30, dtype="string"),
    "numbers with gaps": pd.Index([1, None] * 30, dtype="Int64"),
    "tuples": pd.Index([(1, "a"), (2, "b")] * 30, tupleize_cols=False),
    "zoned categories": pd.CategoricalIndex(HOURS),
    "arrow": pd.Index(HOURS, dtype="timestamp[s, tz=Europe/Paris][pyarrow]"),
    "levels": pd.MultiIndex.from_arrays(
        [HOURS, pd.cut(i, 3), i > 9, ROWS.g.where(i > 0)], names=["é/s", None, "sd", "g"]
    ),
}


@by_default
@pytest.mark.parametrize("kind", ROW_LABELS)
def test_results_for_rows_survive_with_labels_as_distinct_as_they_were(reload, kind):
    data = ROWS.set_axis(ROW_LABELS[kind])
    post = blm.fit("y ~ x", data)
    robust = blm.models.robust("y ~ x", data, rng=0)
    drawn = blm.sample(post, new=data, draws=2, rng=0)
    for result in (blm.predict(post, data), blm.loo(post, data), drawn, robust):
        loaded = reload(result)
        assert_equal(loaded, result)
        codes = [labels.factorize()[0] for labels in (loaded.indexes["obs"], data.index)]
        assert_array_equal(*(pd.factorize(each)[0] for each in codes))


@by_default
@pytest.mark.parametrize("kind", GROUPS)
def test_every_kind_of_cell_label_survives(reload, kind):
    labels = pd.Index(pd.Series(GROUPS[kind]))
    data = grid().assign_coords(site=labels, also=("site", labels))
    for each in (data, data.drop_vars("also").chunk(site=1), data.isel(site=0)):
        assert_survives(reload, "y ~ x", each, dim="time")


@by_default
@pytest.mark.parametrize("names", [["é", "a/b"], [1, "b"], [(1, 2), (1, 3)], GROUPS["month"]])
def test_a_comparison_survives(reload, names):
    posts = [blm.fit(formula, ROWS, prior=PRIOR) for formula in ("y ~ x", "y ~ z")]
    found = blm.compare(dict(zip(names, posts, strict=True)))
    assert_equal(reload(found), found)


@by_default
@pytest.mark.parametrize("kind", ["zoned", "month"])
def test_series_and_their_forecasts_survive(reload, kind):
    times = HOURS if kind == "zoned" else pd.period_range("2001", periods=len(i), freq="M")
    data = ROWS[["y"]].set_axis(times)
    for post in (blm.models.var(data), blm.models.arma("y ~ 1", data)):
        found = blm.models.forecast(reload(post), 3, rng=0)
        assert_equal(reload(found), blm.models.forecast(post, 3, rng=0))
    path = blm.models.dynamic("y ~ 1", data, prior=PRIOR)
    assert_equal(reload(path), path)


def test_summaries_loaded_apart_and_joined_keep_their_whole_terms(reload):
    parts = [reload(blm.summary(blm.fit(f"y ~ 0 + {x}", ROWS))) for x in ("x", "log(x)")]
    assert list(reload(xr.concat(parts, "term")).term.values) == ["x", "log(x)"]


def grid(name="site"):
    return xr.Dataset(
        {"y": ((name, "time"), Y.T), "x": ("time", X[:, 0])},
        {
            name: ["Nîmes", "a/b"],
            "time": ROWS.day.values,
            "height": (name, [1.5, np.nan], {"units": "m"}),
            "run": 3,
        },
    )


@by_default
@pytest.mark.parametrize("name", NAMES)
def test_any_name_of_a_dim_survives(reload, name):
    assert_survives(reload, "y ~ x", grid(name), dim="time")


@by_default
def test_a_lazy_posterior_survives(reload):
    pytest.importorskip("dask")
    data = grid().assign_coords(site=[2**40, 7])
    loaded = reload(blm.fit("y ~ x", data.chunk(site=1), dim="time"))
    post = blm.fit("y ~ x", data, dim="time")
    xr.testing.assert_allclose(blm.predict(loaded, data), blm.predict(post, data))
    assert data.site.encoding == {}


def test_cells_with_no_posterior_survive(reload):
    with pytest.warns(UserWarning):
        post = blm.fit("y ~ x", ROWS[:32], by=["g", "k"])
    assert post.df.isnull().sum() == 3
    assert_equal(blm.predict(reload(post), ROWS), blm.predict(post, ROWS))


@pytest.mark.parametrize(
    "choice", [{"term": "x"}, {"term": ["z", "x"]}, {"response": "y2"}, {"g": "café"}]
)
def test_a_slice_survives(reload, choice):
    post = blm.fit("y + y2 ~ x + z", ROWS, by="g")
    for part in (reload(post.sel(choice)), reload(reload(post).sel(choice))):
        assert_equal(blm.summary(part), blm.summary(post.sel(choice)))


def test_a_concatenation_survives(reload):
    posts = [blm.fit("y ~ x", ROWS), blm.fit("y ~ x", ROWS, weights="w")]
    for parts in (posts, list(map(reload, posts))):
        joined = reload(xr.concat(parts, pd.Index(["plain", "pesé"], name="fit")))
        assert_allclose(
            blm.predict(joined, ROWS, kind="mean").upper,
            [blm.predict(post, ROWS, kind="mean").upper for post in posts],
            rtol=1e-13,
        )


def test_groups_loaded_apart_and_joined_keep_their_whole_labels(reload):
    parts = [blm.fit("y ~ x", ROWS[ROWS.g == g], by="g") for g in ("a", "café")]
    joined = xr.concat(list(map(reload, parts)), "g", data_vars="all")
    assert list(reload(joined).g.values) == ["a", "café"]


def test_a_new_process_needs_only_the_file(tmp_path):
    formula = "y ~ poly(x, 2) + g"
    post = blm.fit(formula, ROWS[:40])
    post.to_netcdf(tmp_path / "post.nc", engine="scipy")
    script = f"""
import json, sys, xarray, bayeslm
post, new = xarray.load_dataset("post.nc", engine="scipy"), json.load(sys.stdin)
for each in post, bayeslm.fit({formula!r}, new, prior=post):
    print(bayeslm.predict(each, new).upper.values.tolist())
"""
    new = json.dumps(ROWS[40:][["x", "g", "y"]].to_dict("list"))
    printed = subprocess.check_output(
        [sys.executable, "-c", script], input=new, text=True, cwd=tmp_path
    )
    before, after = map(json.loads, printed.splitlines())
    assert_array_equal(before, blm.predict(post, ROWS[40:]).upper)
    assert_allclose(after, blm.predict(blm.fit(formula, ROWS), ROWS[40:]).upper, 1e-12)


def least_squares(X, Y, w):
    """Each row's fitted value and its standard error, from the normal equations."""
    inverse = np.linalg.inv(X.T @ (w[:, None] * X))
    fitted = X @ inverse @ X.T @ (w[:, None] * Y)
    df = len(X) - X.shape[1] - Y.shape[1] + 1
    leverage = np.einsum("ij,jk,ik->i", X, inverse, X)
    return fitted, np.sqrt(np.outer(leverage, w @ (Y - fitted) ** 2 / df))


def test_a_format_1_file_still_predicts():
    # fit("y + y2 ~ bs(x, df=5) + poly(z, 2) + C(g, Sum) * scale(day)", table(), weights="w")
    post = xr.load_dataset(SAVED / "format1_single.nc")
    lower, *inner, upper = np.quantile(ROWS.x, [0, 1 / 3, 2 / 3, 1])
    spline = BSpline.design_matrix(ROWS.x, [lower] * 4 + inner + [upper] * 4, 3)
    dummies, days = pd.get_dummies(ROWS.g).values, ROWS.lag.dt.days.values[:, None]
    columns = [spline.toarray(), ROWS.z, ROWS.z**2, dummies[:, 1:], dummies * days / 60]
    fitted, se = least_squares(np.column_stack(columns), Y, ROWS.w.values)
    found = blm.predict(post, ROWS[:7], kind="mean")
    assert_allclose(found.estimate, fitted[:7], rtol=1e-10)
    assert_allclose(found.se, se[:7], rtol=1e-10)


@pytest.mark.parametrize("kind", "single grouped average arma gp robust impute probit".split())
def test_a_format_1_files_means_are_those_of_its_predictions(kind):
    post = xr.load_dataset(SAVED / f"format1_{kind}.nc")
    post = post.isel(g=0, k=0) if kind == "grouped" else post
    up, down = (blm.predict(post, ROWS.assign(x=x), kind="mean").estimate for x in (2.0001, 1.9999))
    at = {"x": 2}
    assert_allclose(blm.means(post, ROWS, at=at).estimate, (up + down).mean("obs") / 2, rtol=1e-5)
    slope = (up - down).mean("obs") / 2e-4
    assert_allclose(blm.slopes(post, ROWS, "x", at=at).estimate, slope, rtol=1e-4)


@pytest.mark.parametrize("kind", ["single", "grouped"])
def test_a_format_1_file_knows_its_fitted_rows(kind):
    post = xr.load_dataset(SAVED / f"format1_{kind}.nc")
    found = blm.diagnose(post, ROWS)
    assert_allclose(found.fitted, blm.predict(post, ROWS).estimate)
    assert_allclose(found.leverage.sum(), post.coef.size)


def test_a_grouped_format_1_file_still_predicts():
    # fit("y ~ center(x)", table(), by=["g", "k"])
    post = xr.load_dataset(SAVED / "format1_grouped.nc")
    for _, rows in ROWS.groupby(["g", "k"]):
        line = np.vander(rows.x, 2)
        fitted, se = least_squares(line, rows[["y"]].values, np.ones(len(rows)))
        found = blm.predict(post, rows, kind="mean")
        assert_allclose(found.estimate, fitted[:, 0], rtol=1e-10)
        assert_allclose(found.se, se[:, 0], rtol=1e-10)


@pytest.mark.parametrize(
    ("version", "kind"),
    [(1, kind) for kind in "average var arma dynamic gp robust impute probit".split()]
    + [(2, kind) for kind in "ridge ridge_grouped var arma gp dynamic".split()]
    + [
        (2, kind) for kind in "multilevel multilevel_grouped known_errors mixture horseshoe".split()
    ],
)
def test_a_models_file_still_gives_the_answers_stored_with_it(version, kind):
    # Each was fitted to table(), and answered so when it was saved. Never rewrite them.
    post = xr.load_dataset(SAVED / f"format{version}_{kind}.nc")
    stored = json.loads((SAVED / f"format{version}_answers.json").read_text())[kind]
    found = {"summary": blm.summary(post), "predict": blm.predict(post, ROWS[:4])}
    if version > 1:
        found |= {"settings": blm.settings(post), "noise": blm.noise(post)}
    if kind in ("var", "arma"):
        new = ROWS[:1] if kind == "arma" else None
        found["forecast"] = blm.models.forecast(post, 1, new=new)
    assert found.keys() == stored.keys()
    if (version, kind) == (2, "gp"):
        # Its stored estimate is a mean precision that lies outside its own interval.
        sigma = stored["noise"]
        assert sigma.pop("estimate") < sigma["lower"] < found["noise"].estimate < sigma["upper"]
    for verb, columns in stored.items():
        for name, values in columns.items():
            assert_allclose(
                found[verb][name], np.array(values, float), rtol=1e-7, err_msg=f"{verb}: {name}"
            )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda post: grid(), "not a bayeslm posterior"),
        (blm.summary, "not a bayeslm posterior"),
        (lambda post: post.assign(design="a factorial"), "not a bayeslm posterior"),
        (lambda post: post.assign(design=("a", [])), "not a bayeslm posterior"),
        (lambda post: post.assign(design='{"format": 3}'), "newer.*upgrade"),
        (lambda post: xr.Dataset({"design": '{"format": 3}'}), "newer.*upgrade"),
    ],
)
def test_another_kind_of_dataset_says_so(change, message):
    other = change(blm.fit("y ~ x", ROWS))
    with pytest.raises(ValueError, match=message):
        blm.predict(other, ROWS)
    with pytest.raises(ValueError, match=message):
        blm.fit("y ~ x", ROWS, prior=other)
