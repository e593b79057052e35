"""Chunks and Dask give the in-memory answer."""

import io
import os
import signal
import tracemalloc

import dask
import dask.array as da
import dask.dataframe as dd
import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet
import pytest
import xarray as xr
from distributed import Client, LocalCluster
from helpers.ways import close, least_squares
from numpy.testing import assert_allclose
from oracle import assert_same_posterior

import bayeslm as blm

MASS = "body_mass_g ~ "


def cut(frame, size):
    return [frame.iloc[i : i + size] for i in range(0, len(frame), size)]


SOURCES = {
    "list": lambda frame: cut(frame, 50),
    "dask": lambda frame: dd.from_pandas(frame, npartitions=11),
    "polars": lambda frame: [pl.from_pandas(part) for part in cut(frame, 90)],
    "stream": lambda frame: iter(cut(frame, 50)),
    "csv": lambda frame: pd.read_csv(io.StringIO(frame.to_csv(index=False)), chunksize=40),
}


def test_two_halves_with_no_posterior_make_one(four):
    assert_same_posterior(blm.fit("y ~ x", iter(cut(four, 2))), blm.fit("y ~ x", four))


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize(
    "right", ["flipper_length_mm * species + sex", "0 + island:sex + C(year)", "species:sex"]
)
def test_levels_come_from_all_the_chunks(source, right):
    # Reversed, so that the baseline species turns up last.
    data = blm.datasets.load("penguins")[::-1].reset_index(drop=True)
    options = {"weights": "bill_depth_mm", "prior": blm.NormalInverseGamma(0, 0.01, 2, 1e5)}
    with pytest.warns(UserWarning, match="dropped 11 rows") as caught:
        post = blm.fit(MASS + right, SOURCES[source](data), **options)
    assert len(caught) == 1
    with pytest.warns(UserWarning):
        whole = blm.fit(MASS + right, data, **options)
    if right.startswith("0 +"):  # only an intercept's cross-products hold the response's sum
        whole["response_sd"] = np.nan
    xr.testing.assert_allclose(post.drop_vars("design"), whole.drop_vars("design"), rtol=1e-9)
    assert post.checksum == whole.checksum


@pytest.mark.parametrize(
    "right",
    [
        "center(bill_length_mm) + scale(I(center(bill_depth_mm) ** 2))",
        "poly(flipper_length_mm, 3)",
        "bs(bill_length_mm, df=6)",
        "cr(bill_length_mm, df=4, constraints='center')",
        "C(species, contr.sum)",
    ],
)
def test_transforms_come_from_all_the_chunks_or_are_refused(penguins, right):
    whole = blm.fit(MASS + right, penguins)
    for source in ("list", "dask"):
        post = blm.fit(MASS + right, SOURCES[source](penguins))
        assert_same_posterior(post, whole)
        xr.testing.assert_allclose(blm.predict(post, penguins), blm.predict(whole, penguins))
    with pytest.raises(ValueError, match="can be read only once"):
        blm.fit(MASS + right, SOURCES["stream"](penguins))
    again = blm.fit(MASS + right, SOURCES["stream"](penguins), prior=whole)
    assert_allclose(again.coef, whole.coef, rtol=1e-8)


def test_an_iterable_that_runs_dry_is_not_mistaken_for_less_data(penguins):
    class Once:
        chunks = iter(cut(penguins, 100))

        def __iter__(self):
            return self.chunks

    with pytest.raises(ValueError, match="4 on one pass and 0 on the next"):
        blm.fit(MASS + "center(year)", Once())


def test_empty_chunks_and_unused_categories_change_nothing(penguins):
    data = penguins.astype({"sex": pd.CategoricalDtype(["other", "male", "female"])})
    chunks = [data.head(0), *cut(data, 100), data.head(0)]
    assert_same_posterior(blm.fit(MASS + "sex", iter(chunks)), blm.fit(MASS + "sex", data))
    for nothing in ([], [data.head(0)] * 2):
        with pytest.raises(ValueError, match="no rows"):
            blm.fit(MASS + "sex", iter(nothing))


def test_a_column_that_turns_to_text_midway_is_refused(four):
    with pytest.raises(ValueError, match="numbers as text, such as 'n/a'"):
        blm.fit("y ~ x", iter([four, four.assign(x=["5", "n/a", "7", "8"])]))


@pytest.mark.parametrize("source", ["stream", "dask"])
@pytest.mark.parametrize("by", ["species", ["sex", "year"]])
def test_groups_can_span_chunks(penguins, source, by):
    formula = MASS + "flipper_length_mm"
    post = blm.fit(formula, SOURCES[source](penguins[::-1]), by=by)
    xr.testing.assert_allclose(post, blm.fit(formula, penguins, by=by), rtol=1e-10)


@pytest.mark.parametrize("correlated", [False, True])
def test_dask_arrays_match_numpy(rng, correlated):
    X = rng.normal(size=(9000, 4)) * [1, 1, 30, 0.01] + [0, 5, 1e6, 0]
    X[:, 0], X[:, 3] = 1, X[:, 3] + correlated * X[:, 1]
    Y, w = (X @ rng.normal(size=(4, 2)) + rng.normal(size=(9000, 2)), rng.uniform(1, 2, 9000))
    post = blm.fit(da.from_array(X, (2500, 3)), da.from_array(Y, (700, 1)), weights=w)
    assert_same_posterior(post, blm.fit(X, Y, weights=w), rtol=1e-11)


def test_dask_frames_serve_as_arrays_and_errors_name_the_row(penguins):
    frame, names = dd.from_pandas(penguins, npartitions=3), ["year", "bill_depth_mm"]
    whole = blm.fit(penguins[names], penguins.body_mass_g)
    assert_same_posterior(blm.fit(frame[names], frame.body_mass_g), whole)
    y = np.arange(100.0)
    y[77] = np.inf
    with pytest.raises(ValueError, match="infinite in row 77"):
        blm.fit(da.ones((100, 1), chunks=30), y)
    with pytest.raises(ValueError, match="same rows"):
        blm.fit(da.ones((100, 1), chunks=30), y[:50])


def test_a_stream_takes_no_more_memory_as_it_grows(rng):
    def peak(count):
        chunks = (
            {"x": rng.normal(size=20_000), "y": rng.normal(size=20_000)} for _ in range(count)
        )
        tracemalloc.start()
        assert blm.fit("y ~ x", chunks).n_obs == 20_000 * count
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    assert peak(60) < 1.2 * peak(4)


@pytest.mark.parametrize("source", ["list", "dask"])
def test_progress_is_shown_on_request(penguins, source, capsys):
    blm.fit(MASS + "sex", SOURCES[source](penguins))
    assert not capsys.readouterr().err
    blm.fit(MASS + "sex", SOURCES[source](penguins), progress=True)
    assert "/s]" in capsys.readouterr().err


def test_a_cluster_survives_losing_a_worker(tmp_path, capsys):
    marker = tmp_path / "killed"

    def part(i, fatal=False):
        if fatal and not marker.exists():
            marker.write_text(str(os.getpid()))
            os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
        x, noise = np.random.default_rng(i).normal(size=(2, 2000))
        return pd.DataFrame({"x": x, "g": np.where(x > i / 10, "a", "b"), "y": x + noise})

    lazy = dd.from_delayed(
        [dask.delayed(part)(i, i == 12) for i in range(24)], meta=part(0).head(0)
    )
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster):
        post = blm.fit("y ~ center(x) + g", lazy, progress=True)

    assert int(marker.read_text()) != os.getpid()
    assert "100%" in capsys.readouterr().out
    assert_same_posterior(post, blm.fit("y ~ center(x) + g", pd.concat(map(part, range(24)))))


def labelled(*columns):
    """A chunk for each list of labels, whose responses count up from zero."""
    ys = iter(np.arange(100.0))
    return [pd.DataFrame({"k": k, "y": [next(ys) for _ in k]}) for k in columns]


@pytest.mark.parametrize(
    ("first", "second", "kinds"),
    [
        ([7, 8, 7], ["07", "x", "x"], "numbers.*text"),
        ([7.5, 8.0, 7.5], ["p", "q", "p"], "numbers.*text"),
        (["TRUE", "?", "?"], [True, False, True], "text.*booleans"),
        ([True, False, True], [1.0, 0.0, 1.0], "booleans.*numbers"),
    ],
)
@pytest.mark.parametrize(
    ("formula", "by"), [("y ~ 1", "k"), ("y ~ C(k)", None), ("y ~ C(k, contr.sum)", None)]
)
def test_labels_that_change_type_are_refused(first, second, kinds, formula, by):
    with pytest.raises(ValueError, match=f"k.* is labelled by {kinds}.*one dtype"):
        blm.fit(formula, labelled(first, second), by=by)


def test_an_error_says_which_chunk_its_row_is_in():
    with pytest.raises(ValueError, match=r"(?s)infinite in row 1.*chunk 2"):
        blm.fit("y ~ 1", [{"y": [1.0, 2.0]}, {"y": [3.0, np.inf]}])


def test_groups_that_no_dtype_holds_together_are_refused():
    with pytest.raises(ValueError, match="no one dtype holds them all"):
        blm.fit("y ~ 1", labelled([2**60 + 1] * 3, [0.5] * 3), by="k")


@pytest.mark.filterwarnings("ignore:dropped")
@pytest.mark.parametrize(
    ("a", "b", "drifted"),
    [
        (3, 5, [3.0, 5.0, np.nan]),
        (3, 5, pd.array([3, 5, None], "Int8")),
        (3, 5, np.array([3, 5.0, None])),
        (3, 5, pd.Categorical([3, 5, None])),
        (False, True, [False, True, None]),
        ("p", "q", pd.Categorical(["p", "q", None])),
    ],
)
def test_labels_that_only_change_dtype_lose_no_row(a, b, drifted):
    chunks = labelled([np.nan] * 2, [a, b, a, b], [None], drifted)
    means = [np.mean([2, 4, 7]), np.mean([3, 5, 8])]
    groups = blm.fit("y ~ 1", iter(chunks), by="k")
    assert list(groups.k.values) == [a, b]
    close(groups.coef[:, 0], means)
    close(blm.fit("y ~ 0 + C(k)", iter(chunks)).coef, means)


@pytest.mark.filterwarnings("ignore:dropped")
def test_a_chunk_of_gaps_does_not_undo_a_declared_order():
    chunks = labelled([np.nan], pd.Categorical(list("pqpq"), ["q", "p"]), [None])
    assert list(blm.fit("y ~ 1", chunks, by="k").k.values) == ["q", "p"]


@pytest.mark.filterwarnings("ignore:dropped")
def test_groups_have_one_zone_in_all_the_chunks():
    days = pd.date_range("2024-03-01", periods=2, tz="Asia/Tokyo").repeat(2)
    post = blm.fit("y ~ 1", labelled([None], days), by="k")
    close(blm.predict(post, {"k": days[::2].tz_convert("UTC")}).estimate, [1.5, 3.5])
    with pytest.raises(ValueError, match="zone in only some chunks"):
        blm.fit("y ~ 1", labelled(days, days.tz_localize(None)), by="k")


BATCHES = {
    "list": lambda path: pa.parquet.read_table(path).to_batches(4),
    "reader": lambda path: pa.parquet.read_table(path).to_reader(4),
    "file": lambda path: pa.parquet.ParquetFile(path).iter_batches(4),
    "scanner": lambda path: pa.dataset.dataset(path).scanner(batch_size=4).to_batches(),
    "tagged": lambda path: pa.dataset.dataset(path).scanner(batch_size=4).scan_batches(),
    "just one": lambda path: pa.parquet.read_table(path).combine_chunks().to_batches()[0],
}


@pytest.mark.parametrize("source", BATCHES)
def test_arrow_batches_are_tables(rng, tmp_path, source):
    x, y = rng.normal(size=(2, 18))
    g = pd.Categorical([None] * 4 + ["lo"] * 7 + ["hi"] * 7, ["lo", "hi"])
    pd.DataFrame({"x": x, "y": y, "g": g}).to_parquet(tmp_path / "rows", row_group_size=6)
    with pytest.warns(UserWarning, match="dropped 4 rows"):
        post = blm.fit("y ~ .", BATCHES[source](tmp_path / "rows"))
    close(post.coef, least_squares(y[4:], x[4:], g[4:] == "hi"))


def test_new_rows_may_be_a_dask_frame_that_narwhals_never_sees(six, monkeypatch):
    def from_native(data, original=nw.from_native, **options):
        assert not dask.is_dask_collection(data)
        return original(data, **options)

    monkeypatch.setattr(nw, "from_native", from_native)
    six = six.set_axis(pd.Index([2, 3, 5, 7, 11, 13], name="day"))
    frame = dd.from_pandas(six, npartitions=2)
    X = np.column_stack([np.ones(6), six.x, six.index])
    post = blm.fit("y ~ x + day", six)
    found = blm.predict(post, frame, weights=frame.x)
    assert list(found.obs.values) == list(six.index)
    close(found.estimate, X @ least_squares(six.y, six.x, six.index))
    xr.testing.assert_allclose(blm.loo(post, frame), blm.loo(post, six))
    close(blm.predict(blm.fit("y ~ 1", six), frame).estimate, [six.y.mean()] * 6)
    slope = six.x @ six.y / (six.x @ six.x)
    close(blm.predict(blm.fit(six[["x"]], six.y), frame).estimate, slope * six.x)
