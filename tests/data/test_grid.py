"""Cells give what a loop of single fits gives."""

import warnings

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers.ways import COEF, close, in_cells, least_squares
from numpy.testing import assert_allclose
from oracle import assert_same_posterior

import bayeslm as blm

PRIOR = blm.MatrixNormalWishart(0, 0.1, 2, 3)


def refuse(*args, **kwargs):
    raise AssertionError("computed too soon")


def test_complete_lazy_cells_pass_the_check_for_gaps(four):
    post = blm.fit("y ~ x", in_cells(four).chunk(), dim="row", missing="raise")
    close(post.coef, [COEF])


@pytest.fixture
def grid(rng):
    coords = {
        "time": pd.date_range("2001", periods=20, freq="YS"),
        "lat": [10.0, 20, 30],
        "lon": [1, 2],
    }
    data = xr.Dataset(
        {name: (tuple(coords), rng.normal(size=(20, 3, 2))) for name in "yzu"}, coords
    )
    return data.assign(w=("time", rng.uniform(1, 2, 20)), height=data.lat * 3).set_coords("height")


@pytest.mark.parametrize("formula", ["y ~ time", "y + z ~ time + u", "y ~ u + C(time > '2010-06')"])
@pytest.mark.parametrize(("weights", "prior"), [(None, None), ("w", PRIOR)])
def test_each_cell_has_its_own_missing_values(grid, formula, weights, prior):
    grid.y[:5, 0, 0] = grid.u[7, 1, 1] = np.nan
    with pytest.warns(UserWarning, match="dropped"):
        post = blm.fit(formula, grid, dim="time", weights=weights, prior=prior)
    assert post.df.dims == ("lat", "lon") and "height" in post.coords
    for i, j in np.ndindex(3, 2):
        with warnings.catch_warnings(action="ignore"):
            alone = blm.fit(
                formula, grid.isel(lat=i, lon=j).to_dataframe(), weights=weights, prior=prior
            )
        assert_same_posterior(post.isel(lat=i, lon=j), alone)
        assert post.n_dropped[i, j] == alone.n_dropped


def test_an_empty_cell_is_nan_or_keeps_its_prior(grid):
    grid.y[:, 1, 0] = np.nan
    with pytest.warns(UserWarning, match="1 of 6 regressions.*lat=20.0, lon=1"):
        assert blm.fit("y ~ u", grid, dim="time").coef.isnull().sum() == 2
    with pytest.warns(UserWarning, match="^dropped 20 rows"):
        cell = blm.fit("y ~ u", grid, dim="time", prior=PRIOR).sel(lat=20, lon=1)
    assert_allclose(cell.se**2, 2 / 3 / 0.1)
    assert_allclose(cell.log_evidence, 0, atol=1e-12)


def test_cells_predict_from_their_own_predictors(grid):
    post = blm.fit("y ~ center(time) + u", grid, dim="time")
    new = grid.isel(time=slice(3), lat=[2, 0, 1]).transpose()
    found = blm.predict(post, new)
    assert found.estimate.dims == ("lat", "lon", "time")
    cell = {"lat": 10, "lon": 2}
    assert_allclose(found.upper.sel(cell), blm.predict(post.sel(cell), new.sel(cell)).upper)


@pytest.mark.parametrize("chunks", [{"lat": 2}, {"time": 7, "lon": 1}])
def test_dask_cells_stay_lazy(grid, chunks):
    formula = "y + z ~ center(time) + u"
    with dask.config.set(scheduler=refuse):
        lazy = blm.fit(
            formula.replace("center(time)", "time"), grid.chunk(chunks), dim="time", prior=PRIOR
        )
        assert lazy.coef.chunks
    lazy = blm.fit(formula, grid.chunk(chunks), dim="time", weights="w")
    assert lazy.coef.chunks
    eager = blm.fit(formula, grid, dim="time", weights="w")
    xr.testing.assert_allclose(lazy.compute(), eager)
    xr.testing.assert_allclose(blm.summary(lazy), blm.summary(eager))


def test_lazy_predictors_are_centred_on_all_their_values(grid):
    lazy = blm.fit("y ~ scale(u)", grid.chunk(lat=1), dim="time")
    assert_allclose(lazy.coef, blm.fit("y ~ scale(u)", grid, dim="time").coef)


@pytest.fixture
def record(rng):
    """Two stations over twelve years, the last four of which hold odd predictors."""
    year = np.array([1.0, 2, 3, 4, 5, 6, 7, 8, 50, 60, 70, -80])
    variables = {name: (("station", "year"), rng.normal(size=(2, 12))) for name in "yu"}
    return xr.Dataset(
        variables | {"w": ("year", rng.uniform(1, 2, 12)), "g": ("year", list("bcbcbcbcaaaa"))},
        {"station": ["n", "s"], "year": year},
    ).assign(early=("year", year % 70 < 4), note=("year", np.array(["ok"] * 12, object)))


def kept(data):
    return (data.year > 0) & (data.year < 9)


LOSSES = {
    "response": lambda d: d.assign(y=d.y.where(kept(d))),
    "predictor": lambda d: d.assign(u=d.u.where(kept(d))),
    "no weight": lambda d: d.assign(w=d.w.where(kept(d), 0)),
    "missing weight": lambda d: d.assign(w=d.w.where(kept(d))),
    "blank label": lambda d: d.assign(note=d.note.where(kept(d), " ")),
    "each cell its own cause": lambda d: d.assign(
        y=d.y.where(kept(d) | (d.station == "n")), w=d.w * (kept(d) | (d.station == "s"))
    ),
}


@pytest.mark.filterwarnings("ignore:dropped")
@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("loss", LOSSES)
def test_rows_that_no_cell_uses_teach_nothing(record, loss, lazy):
    data = LOSSES[loss](record)
    formula = "y ~ 0 + I(u * (note == 'ok')) + g + scale(log(year))"
    post = blm.fit(
        formula, data.chunk(station=1, year=5) if lazy else data, dim="year", weights="w"
    )
    assert list(post.term.values[1:3]) == ["g[b]", "g[c]"]
    for i in range(2):
        cell = record.isel(station=i, year=slice(8))
        t, root = np.log(cell.year.values), np.sqrt(cell.w.values)
        X = np.column_stack([cell.u, cell.g == "b", cell.g == "c", (t - t.mean()) / t.std(ddof=1)])
        close(post.coef[i], np.linalg.lstsq(X * root[:, None], cell.y.values * root)[0])


@pytest.mark.filterwarnings("ignore:dropped")
@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("right", ["bs(year, df=5)", "poly(year, 2)", "0 + g:early", "0 + early"])
def test_knots_and_combinations_come_from_the_used_rows(record, right, lazy):
    data = LOSSES["response"](record)
    post = blm.fit("y ~ " + right, data.chunk(station=1) if lazy else data, dim="year")
    alone = blm.fit("y ~ " + right, record.isel(station=1, year=slice(8)).to_dataframe())
    assert_same_posterior(post.isel(station=1).compute(), alone)


@pytest.mark.filterwarnings("ignore:dropped")
def test_a_row_that_one_cell_uses_counts_once(record):
    record.y[0, 4:] = record.y[1, :2] = record.y[1, 8:] = np.nan
    post = blm.fit("y ~ center(year)", record, dim="year")
    close(post.coef[1], np.polyfit(np.arange(3, 9) - 4.5, record.y[1, 2:8], 1)[::-1])


def test_a_bad_value_counts_only_in_a_row_that_is_used(record):
    data = record.assign(y=np.exp(record.y).where(kept(record), -1), u=record.u.where(kept(record)))
    with pytest.warns(UserWarning, match=r"dropped 8 rows with missing values in \['u'\]"):
        post = blm.fit("log(y) ~ u", data, dim="year")
    close(post.coef[0], np.polyfit(record.u[0, :8], record.y[0, :8], 1)[::-1])
    with pytest.raises(ValueError, match="not finite in row -80"):
        blm.fit("y ~ center(log(year))", record.chunk(year=5), dim="year")


def test_nothing_can_be_learnt_from_cells_that_are_all_empty(record):
    with pytest.raises(ValueError, match="no rows to fit"):
        blm.fit("y ~ center(year)", record.assign(y=record.y * np.nan), dim="year")


@pytest.mark.parametrize(
    "right",
    [
        "year * u + offset(u)",
        "early / u + I(u > 0)",
        "scale(u, center=1, scale=2) + poly(year, 2, raw=True)",
        "bs(u, knots=[0], lower_bound=-9, upper_bound=9)",
        "C(g, levels=['a', 'b', 'c'])",
    ],
)
def test_a_formula_that_learns_nothing_computes_nothing(record, right):
    with dask.config.set(scheduler=refuse):
        post = blm.fit("y ~ " + right, record.chunk(station=1), dim="year", weights="w")
    xr.testing.assert_allclose(post, blm.fit("y ~ " + right, record, dim="year", weights="w"))


def test_learning_reads_a_lazy_response_once(record):
    reads = []

    def read(block):
        reads.append(block.shape)
        return block

    y = da.from_array(record.y.values, (1, 12)).map_blocks(read, meta=np.empty((0, 0)))
    blm.fit("y ~ poly(year, 3) + scale(u) + g", record.assign(y=(record.y.dims, y)), dim="year")
    assert reads == [(1, 12)] * 2


@pytest.mark.parametrize("chunks", [{"station": 1}, {"year": 5}])
def test_a_lazy_response_may_stand_beside_what_dask_cannot_hold(record, chunks):
    rows = pd.MultiIndex.from_product([range(3), range(4)], names=["decade", "step"])
    data = record.drop_vars("year").assign(
        g=("year", pd.Categorical(list("ba" * 6), ["b", "a"])),
        w=("station", pd.array([2, 3], "Int64")),
    )
    data = data.assign_coords(xr.Coordinates.from_pandas_multiindex(rows, "year"))
    data["y"] = data.y.variable.chunk(chunks)
    post = blm.fit("y ~ g + step", data, dim="year", weights="w")
    for i in range(2):
        close(post.coef[i], least_squares(record.y[i], [0, 1] * 6, [0, 1, 2, 3] * 3))


def test_a_lazy_dataset_with_only_the_rows_dim_is_one_regression():
    x = np.arange(20.0)
    data = xr.Dataset({"x": ("i", x), "y": ("i", np.sin(x))}).chunk(9)
    np.testing.assert_allclose(
        blm.fit("y ~ x", data, dim="i").coef, np.polyfit(x, np.sin(x), 1)[::-1]
    )


@pytest.mark.parametrize("formula", ["y ~ z + u", "y ~ z + log(u)", "y ~ z:u"])
def test_what_stands_beside_a_missing_response_is_ignored(grid, formula):
    grid["u"] = abs(grid.u)
    grid.y[3, 1, 0], grid.z[3, 1, 0], grid.u[3, 1, 0] = np.nan, 1e308, -1e308
    with pytest.warns(UserWarning, match="dropped 1 row"):
        post = blm.fit(formula, grid, dim="time")
    alone = blm.fit(formula, grid.isel(lat=1, lon=0).to_dataframe().dropna())
    assert_allclose(post.coef.isel(lat=1, lon=0), alone.coef, 1e-12)


def test_an_infinity_is_refused_only_where_it_is_used(grid):
    grid.z[0, 0, 0], grid.z[4, 2, 1] = np.nan, np.inf
    with pytest.raises(ValueError, match=r"'z' is infinite in row .*30.*2005"):
        blm.fit("y ~ z", grid, dim="time")
    grid.y[4, 2, 1] = np.nan
    with pytest.warns(UserWarning, match="dropped 2 rows"):
        post = blm.fit("y ~ z", grid, dim="time")
    alone = blm.fit("y ~ z", grid.isel(lat=2, lon=1).to_dataframe().dropna())
    assert_allclose(post.coef.isel(lat=2, lon=1), alone.coef, 1e-12)
