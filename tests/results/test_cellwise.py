"""The functions of a lazy grid stay lazy, and give what they give in memory."""

import warnings

import dask
import dask.array as da
import dask.dataframe as dd
import every_kind
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from scipy import stats

import bayeslm as blm
from bayeslm.models import fit as fitting

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

CHUNKS = {"lat": 2, "lon": 2}
TABLE = pd.DataFrame({"t": [0.5, np.nan, 30], "u": [1.0, 2, -1], "w": [1, 2, 3]}, list("abc"))


class Counting:
    """A scheduler that counts how often it is asked for anything."""

    calls = 0

    def __call__(self, graph, keys, **options):
        self.calls += 1
        return dask.get(graph, keys)


def lazily(call):
    """What the call returns, having computed nothing."""
    with dask.config.set(scheduler=(counting := Counting())):
        out = call()
    assert counting.calls == 0
    assert all(variable.chunks for variable in out.data_vars.values() if variable.ndim)
    return out


def assert_same(lazy, eager):
    found = lazy.compute(scheduler="synchronous")
    xr.testing.assert_allclose(found, eager, rtol=1e-7)
    xr.testing.assert_identical(found.coords.to_dataset(), eager.coords.to_dataset())
    assert list(lazy.data_vars) == list(eager.data_vars)
    assert all(lazy[name].dtype == found[name].dtype == eager[name].dtype for name in eager)
    assert np.isfinite(eager.estimate).any()


@pytest.fixture
def grid(rng):
    """A map with a gap, a cell of sea, and a whole block of sea."""
    dims, coords = ("time", "lat", "lon"), {"time": np.arange(20), "lat": [10.0, 20, 30]}
    data = xr.Dataset({name: (dims, rng.normal(size=(20, 3, 4))) for name in "yzu"}, coords)
    data["y"] = np.exp(data.y / 4 + data.u / 4)
    data.y[:3, 2, 1] = data.y[:, 2, 3] = data.y[:, :2, :2] = np.nan
    data = data.assign(t=data.time * 1.0, w=("time", rng.uniform(1, 2, 20)))
    depth = (("lat", "lon"), rng.normal(size=(3, 4)))
    return data.assign_coords(lon=list("wxyz"), depth=depth, year=data.time + 2000, run=7)


def both(formula, grid, **options):
    lazy = lazily(lambda: blm.fit(formula, grid.chunk(CHUNKS), dim="time", **options))
    return lazy, blm.fit(formula, grid, dim="time", **options)


CALLS = {
    "summary": lambda post: blm.summary(post, prob=0.8),
    "of one term": lambda post: blm.summary(post.sel(term="t")),
    "of one row of cells": lambda post: blm.summary(post=post.isel(lat=2)),
    "transposed": lambda post: blm.summary(post.transpose("term", "lon", ...)),
    "contrast": lambda post: blm.contrast(post, {"gap": "t - u + 1", "u": "u"}, prob=0.5),
    "predict": lambda post: blm.predict(post, TABLE, prob=0.9),
    "a mean": lambda post: blm.predict(post, new={"t": 1, "u": 2}, kind="mean"),
    "weights": lambda post: blm.predict(post, TABLE, weights=[3, 2, 1]),
    "named weights": lambda post: blm.predict(post, TABLE, weights="w"),
    "polars": lambda post: blm.predict(post, pl.from_pandas(TABLE).lazy()),
    "noise": lambda post: blm.noise(post, prob=0.9),
    "noise at rows": lambda post: blm.noise(post, TABLE),
}


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ t + u", {}),
        ("y + z ~ t + u", {"weights": "w"}),
        ("y ~ t + u", {"prior": blm.Ridge()}),
    ],
)
def test_a_lazy_fit_gives_lazy_answers(grid, formula, options, call):
    lazy, eager = both(formula, grid, **options)
    assert_same(lazily(lambda: CALLS[call](lazy)), CALLS[call](eager))


def test_a_lazy_summary_is_each_cells_least_squares(grid):
    table = blm.summary(both("y ~ t", grid)[0]).sel(term="t").compute()
    line = stats.linregress(grid.t[3:], grid.y[3:, 2, 1])
    assert_allclose([table.estimate[2, 1], table.se[2, 1]], [line.slope, line.stderr])
    assert np.isnan(table.to_array()[:, :2, :2]).all()


@pytest.mark.parametrize("back", ["median", "mean"])
@pytest.mark.parametrize("kind", ["observation", "mean"])
def test_answers_in_a_responses_own_units(grid, back, kind):
    lazy, eager = both("log(y) ~ t + offset(u)", grid)
    found = lazily(lambda: blm.predict(lazy, TABLE, back=back, kind=kind))
    assert_same(found, blm.predict(eager, TABLE, back=back, kind=kind))


@pytest.mark.parametrize("prior", [None, blm.Ridge()])
def test_simultaneous_intervals_do_not_depend_on_the_blocks(grid, prior):
    lazy, eager = both("y + z ~ t + u", grid, prior=prior)
    options = {"responses": ["y - z", "z"], "simultaneous": True}
    expected = blm.contrast(eager, ["t", "u"], **options)
    assert_same(lazily(lambda: blm.contrast(lazy, ["t", "u"], **options)), expected)
    alone = blm.contrast(eager.isel(lat=2, lon=1), ["t", "u"], **options)
    width = expected.upper - expected.lower
    assert_allclose(width[2, 1], alone.upper - alone.lower, rtol=0.02)  # fewer draws in a grid
    apart = blm.contrast(eager, ["t", "u"], responses=options["responses"])
    assert (width > 1.1 * (apart.upper - apart.lower))[2, :3].all()


NEW = {
    "the fitted data": lambda new: new,
    "more cells, in another order": lambda new: new.reindex(lat=[30.0, 5, 10, 20]),
    "no rows' dim": lambda new: new.isel(time=4),
    "some of the cells' dims": lambda new: new.isel(lon=0, drop=True),
    "none of them": lambda new: new.isel(lat=0, lon=0, drop=True),
    "bare dims": lambda new: new.drop_vars(["lat", "lon", "time"]),
    "a predictor as a coordinate": lambda new: new.set_coords(["t", "u"]),
    "rows named as a result's dim": lambda new: new.rename(time="obs", year="se"),
    "zoned times": lambda new: new.assign_coords(time=pd.date_range("2001", periods=20, tz="CET")),
}


@pytest.mark.parametrize("form", NEW)
@pytest.mark.parametrize("held", ["post", "new", "both"])
def test_new_data_over_the_cells(grid, form, held):
    lazy, eager = both("y + z ~ t + u", grid)
    new = NEW[form](grid)
    chunked = new.chunk(
        {dim: size for dim, size in {"time": 7, "lon": 3}.items() if dim in new.dims}
    )
    post, given = (eager if held == "new" else lazy), (new if held == "post" else chunked)
    if (held, form) == ("new", "none of them"):  # then no grid is lazy
        assert not blm.predict(post, given).estimate.chunks
    else:
        assert_same(lazily(lambda: blm.predict(post, given)), blm.predict(eager, new))


def test_weights_over_the_cells(grid):
    lazy, eager = both("y ~ t + u", grid)
    weights = (1 + grid.z**2).isel(lat=[2, 0, 1]).reset_coords(drop=True)
    found = lazily(lambda: blm.predict(lazy, grid, weights=weights.chunk(lat=1)))
    assert_same(found, blm.predict(eager, grid, weights=weights))


RELABELLED = {
    "a reserved name": lambda data: data.rename(lat="sigma"),
    "a name that the answer has": lambda data: data.rename(lat="se"),
    "stacked": lambda data: data.stack(cell=["lat", "lon"]),
    "no labels": lambda data: data.drop_vars(["lat", "lon"]),
}


@pytest.mark.parametrize("form", RELABELLED)
def test_cells_of_any_name_and_labels(grid, form):
    data = RELABELLED[form](grid)
    chunked = data.chunk({data.y.dims[1]: 2})
    lazy, eager = (blm.fit("y ~ t + u", each, dim="time") for each in (chunked, data))
    assert_same(lazily(lambda: blm.summary(lazy)), blm.summary(eager))
    assert_same(lazily(lambda: blm.predict(lazy, chunked)), blm.predict(eager, data))


def test_lazy_labels_and_dates_as_predictors(grid):
    days = pd.date_range("2001", periods=20).values
    data = grid.assign(g=("time", np.array(list("ab" * 10), object)), day=("time", days))
    post = blm.fit("y ~ g + day", data, dim="time")
    assert_same(lazily(lambda: blm.predict(post, data.chunk(CHUNKS))), blm.predict(post, data))


def test_a_dask_frame_of_new_rows(grid):
    lazy, eager = both("y ~ t + u", grid)
    assert_same(blm.predict(lazy, dd.from_pandas(TABLE, 2)), blm.predict(eager, TABLE))


@pytest.mark.parametrize("chunks", [{}, CHUNKS, {"term": 1, "coef_axis": 2, "lon": 3}])
@pytest.mark.parametrize("prior", [None, blm.Ridge()])
def test_a_saved_grid_opened_in_chunks(grid, tmp_path, chunks, prior):
    post = blm.fit("y + z ~ t + u", grid, dim="time", prior=prior)
    post.to_netcdf(tmp_path / "post.nc")
    loaded = xr.load_dataset(tmp_path / "post.nc")
    with xr.open_dataset(tmp_path / "post.nc", chunks=chunks) as saved:
        for name in ("summary", "contrast", "predict", "noise"):
            assert_same(lazily(lambda name=name: CALLS[name](saved)), CALLS[name](loaded))


@pytest.mark.parametrize("model", every_kind.MODELS)
def test_a_grid_of_any_model(model):
    table = every_kind.DATA
    data = xr.Dataset({name: (("site", "i"), [table[name]] * 3) for name in table}).astype(float)
    data = data.assign_coords(site=list("abc")).where(lambda d: d.site != "b")
    post = every_kind.MODELS[model](data, dim="i")
    for name in ("summary", "contrast", "predict", "noise"):
        call = every_kind.CALLS[name]
        if (model, name) == ("probit", "noise"):
            with pytest.raises(ValueError, match="fixed at 1"):
                call(post.chunk(site=1), table)
            continue
        lazy = call(post.chunk(site=1), table[:5])
        assert lazy.estimate.chunksizes["site"] == (1, 1, 1)
        assert_same(lazy, call(post, table[:5]))


def test_what_is_no_grid_is_answered_at_once(grid):
    table = grid.isel(lon=2).to_dataframe().reset_index()
    groups = blm.fit("y ~ t", table, by="lat")
    assert_same(lazily(lambda: blm.summary(groups.chunk(lat=2))), blm.summary(groups))
    for post in (groups, groups.isel(lat=0)):
        found = blm.predict(post.chunk(), table)
        assert not found.estimate.chunks
        assert_same(found, blm.predict(post, table))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda post, grid: blm.summary(post, prob=2), "prob must be"),
        (lambda post, grid: blm.summary(post.drop_vars("design")), "lacks"),
        (lambda post, grid: blm.contrast(post, "t - v"), "'v'"),
        (lambda post, grid: blm.contrast(post, "t", responses="v"), "'v'"),
        (lambda post, grid: blm.predict(post, TABLE, kind="mode"), "kind must be"),
        (lambda post, grid: blm.predict(post, TABLE, back="mean"), "back= undoes"),
        (lambda post, grid: blm.predict(post, TABLE, weights=[1, 2]), "weights"),
        (lambda post, grid: blm.predict(post, TABLE[["t"]]), "no column 'u'"),
        (lambda post, grid: blm.predict(post, grid.drop_vars("u")), "no column 'u'"),
        (lambda post, grid: blm.predict(post, grid.isel(lat=[0, 1])), "must cover"),
        (lambda post, grid: blm.predict(post, grid.assign_coords(lat=[1, 20, 30])), "must cover"),
        (lambda post, grid: blm.predict(post, grid.expand_dims(k=2)), "one dim beside"),
        (lambda post, grid: blm.predict(post.sel(term=["t"]), TABLE), "lacks the terms"),
    ],
)
def test_a_bad_argument_is_refused_at_once(grid, call, words):
    lazy = both("y ~ t + u", grid)[0]
    counting = Counting()
    with dask.config.set(scheduler=counting), pytest.raises(ValueError, match=words):
        call(lazy, grid.chunk(CHUNKS))
    assert counting.calls == 0


def test_each_block_is_fitted_once_on_the_way_to_files(grid, tmp_path, monkeypatch):
    lazy, eager = both("y ~ t + u", grid)
    tables = {"summary": blm.summary(lazy), "predict": blm.predict(lazy, grid.chunk(lon=1))}
    fitted, fit_linear = [], fitting.fit_linear

    def counted(data, prior):
        fitted.append(data.batch.shape)
        return fit_linear(data, prior)

    monkeypatch.setattr(fitting, "fit_linear", counted)
    tables["summary"].to_netcdf(tmp_path / "alone.nc")
    assert sorted(fitted) == [(1, 2), (1, 2), (2, 2), (2, 2)]
    fitted.clear()
    xr.DataTree.from_dict(tables).to_netcdf(tmp_path / "tree.nc")
    assert len(fitted) == 4
    fitted.clear()
    dask.compute(
        [tables[name].to_netcdf(tmp_path / f"{name}.nc", compute=False) for name in tables]
    )
    assert len(fitted) == 4
    xr.testing.assert_allclose(xr.load_dataset(tmp_path / "summary.nc"), blm.summary(eager))
    xr.testing.assert_allclose(xr.load_dataset(tmp_path / "predict.nc"), blm.predict(eager, grid))


def test_a_variable_that_the_formula_does_not_use_is_not_read(grid):
    def unreadable(block):
        raise OSError

    post, new = blm.fit("y ~ u", grid, dim="time"), grid.chunk(CHUNKS)
    new["z"] = (new.z.dims, da.map_blocks(unreadable, new.z.data, meta=np.empty((0, 0, 0))))
    assert_same(blm.predict(post, new), blm.predict(post, grid))


def test_blocks_are_cut_where_the_answer_would_be_too_large(grid):
    post, new = blm.fit("y ~ t", grid, dim="time"), {"t": np.arange(1000.0)}
    with dask.config.set({"array.chunk-size": 32_000}):
        found = blm.predict(post.chunk(), new)
    assert 8 * np.prod(found.estimate.data.chunksize) <= 32_000
    assert_same(found, blm.predict(post, new))


def test_jobs_on_the_same_data_are_kept_apart(grid):
    priors = [blm.NormalInverseGamma(0, precision, 2, 2) for precision in (1, 100)]
    lazy, eager = zip(*(both("y ~ t", grid, prior=prior) for prior in priors), strict=True)
    gap = blm.summary(lazy[0]).upper - blm.summary(lazy[1], prob=0.5).upper
    assert_allclose(gap, blm.summary(eager[0]).upper - blm.summary(eager[1], prob=0.5).upper)


def test_a_later_change_to_the_new_rows_changes_nothing(grid):
    lazy, eager = both("y ~ t + u", grid)
    new = TABLE.copy()
    found = blm.predict(lazy, new)
    new["t"] = 99.0
    assert_same(found, blm.predict(eager, TABLE))


def test_tiles_joined_with_a_design_for_each_cell(grid):
    post = blm.fit("y ~ t", grid.drop_vars("depth"), dim="time")
    with warnings.catch_warnings(action="ignore"):
        tiles = xr.concat([post.isel(lat=[0]), post.isel(lat=[2])], "lat", data_vars="all")
    tiles = tiles.reindex(lat=[20.0, 10, 30])
    assert_same(blm.summary(tiles.chunk(lat=1)), blm.summary(tiles))


def test_from_file_to_file_on_a_cluster(grid, tmp_path):
    grid.to_netcdf(tmp_path / "grid.nc")
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with (
        LocalCluster(n_workers=2, **options) as cluster,
        Client(cluster),
        xr.open_dataset(tmp_path / "grid.nc", chunks=CHUNKS) as data,
    ):
        post = blm.fit("y ~ t + u", data, dim="time")
        tables = {"summary": blm.summary(post), "predict": blm.predict(post, data)}
        xr.DataTree.from_dict(tables).to_netcdf(tmp_path / "out.nc")
    post = blm.fit("y ~ t + u", grid, dim="time")
    for name, table in {"summary": blm.summary(post), "predict": blm.predict(post, grid)}.items():
        xr.testing.assert_allclose(xr.load_dataset(tmp_path / "out.nc", group=name), table)
