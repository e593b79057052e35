"""Wide factors, which enter through their codes, against the same columns as an array."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers.memory import peak_megabytes
from numerics.problems import spy
from numpy.testing import assert_allclose
from scipy import sparse

import bayeslm as blm
from bayeslm.data.read import read
from bayeslm.data.request import Request
from bayeslm.formula import matrix, thin

FIRM = "y ~ x + C(firm)"


def panel(n=7000, firms=130):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"firm": rng.permutation(n) % firms, "x": rng.normal(size=n)})
    data["worker"], data["year"] = rng.integers(firms, size=n), rng.integers(2000, 2020, n)
    data["arm"], data["w"] = rng.choice(["a", "b"], n), rng.uniform(1, 3, n)
    data["y"] = data.x + rng.normal(size=firms)[data.firm] + rng.normal(size=n)
    return data.assign(z=rng.normal(size=n) + data.y)


def is_sparse(formula, data):
    return sparse.issparse(read(formula, data, Request(sparse="if large")).X)


def assert_same(post, expected, tolerance=1e-9):
    assert_allclose(post.se, expected.se, tolerance)
    assert (abs(post.coef.values - expected.coef.values) <= tolerance * post.se.values).all()
    assert_allclose(post.sigma_hat, expected.sigma_hat, tolerance)


@pytest.mark.parametrize(
    "formula",
    [
        FIRM,
        "y ~ 0 + C(firm) + x",
        "y ~ x * C(firm)",
        "y ~ C(firm) + C(firm):year",
        "y ~ year + I(year**2) + C(firm) + C(worker)",
        "y ~ bs(x, df=5) + C(year) + C(firm, contr.sum)",
        "y ~ 0 + C(firm):arm + offset(x)",
        "y + z ~ x + C(firm)",
    ],
)
@pytest.mark.parametrize("weights", [None, "w"])
def test_the_fit_is_that_of_householder_on_the_dense_columns(formula, weights):
    data = panel().query("firm != 5 or arm == 'a'")
    request = Request(weights=weights)
    assert is_sparse(formula, data)
    rows = read(formula, data, request)
    (n, p), q = rows.X.shape, rows.Y.shape[1]
    R = np.linalg.qr(np.c_[rows.X, rows.Y] * np.sqrt(rows.w)[:, None], mode="r")
    root = np.linalg.inv(R[:p, :p])
    sigma = np.linalg.norm(R[p:, p:], axis=0) / np.sqrt(n - p - q + 1)
    se = np.outer(np.linalg.norm(root, axis=1), sigma)

    post = blm.fit(formula, data, weights=weights)
    assert_allclose(post.se.values.reshape(p, q), se, 1e-9)
    assert (abs(post.coef.values.reshape(p, q) - root @ R[:p, p:]) <= 1e-8 * se).all()
    chunks = [chunk for _, chunk in data.groupby(data.firm // 40 * 2 + (data.x > 0))]
    assert_same(blm.fit(formula, chunks, weights=weights), post)


@pytest.mark.parametrize(
    "prior",
    [
        blm.NormalInverseGamma(0, 2, 1, 1),
        blm.GPrior(),
        blm.Ridge(),
        blm.HyperG(),
        blm.Informative(0, 3, sigma=1),
    ],
)
def test_priors_see_the_same_rows(prior):
    data = panel().eval("x = x + 1000")
    rows = read(FIRM, data, Request())
    post, expected = blm.fit(FIRM, data, prior=prior), blm.fit(rows.X, data.y, prior=prior)
    assert_same(post, expected)
    assert_allclose(post.log_evidence, expected.log_evidence, 1e-11)


def test_an_update_equals_one_fit():
    data = panel()
    first = blm.fit(FIRM, data[:600])
    assert_same(blm.fit(FIRM, data[600:], prior=first), blm.fit(FIRM, data))


def test_no_digit_is_lost_to_large_offsets_or_a_rare_baseline():
    data = panel().sort_values("firm")[53:]
    data[["x", "y"]] = (data[["x", "y"]] * 2**20).round() / 2**20
    x, y = (data[name] - data.groupby("firm")[name].transform("mean") for name in "xy")
    slope = x @ y / (x @ x)
    se = np.sqrt(((y - slope * x) ** 2).sum() / (len(data) - 131) / (x @ x))
    moved = data.assign(x=data.x + 1e7 * data.firm, y=data.y + 2e9 - 1e7 * data.firm)
    post = blm.fit(FIRM, moved).sel(term="x")
    assert_allclose([post.coef, post.se], [slope, se], 1e-13)


def test_a_column_that_is_constant_within_levels_is_refused_by_name():
    data = panel().eval("size = firm ** 0.5")
    with pytest.raises(ValueError, match=r"'size', 'C\(firm\)'\] are collinear.*out 'size'"):
        blm.fit("y ~ x + size + C(firm)", data)


def test_an_overflow_names_its_row():
    data = panel()
    data.loc[77, ["x", "z", "firm"]] = 1e200, 1e200, 3
    with pytest.raises(ValueError, match="overflows in row 77"):
        blm.fit("y ~ C(firm) + x:z", data)


def test_a_level_that_fills_too_long_a_row_keeps_the_design_dense(monkeypatch):
    monkeypatch.setattr(thin, "_FULLEST", 100)
    assert is_sparse(FIRM, panel())
    assert not is_sparse("y ~ C(firm, contr.sum)", panel())


def test_memory_does_not_grow_with_rows_times_levels():
    data = panel(100_000, 400)
    assert peak_megabytes(lambda: blm.fit(FIRM, data)) < 8 * 100_000 * 400 / 1e6 / 10


READERS = {
    "predict": blm.predict,
    "loo": blm.loo,
    "diagnose": blm.diagnose,
    "means": lambda post, data: blm.means(post, data, at={"x": [0, 1]}),
    "slopes": lambda post, data: blm.slopes(post, data, "x"),
    "sample": lambda post, data: blm.sample(post, new=data, draws=3, rng=0),
}


@pytest.mark.filterwarnings("ignore:.*(dropped|predicted from the others|reweighting)")
@pytest.mark.parametrize(
    ("formula", "prior"),
    [
        (FIRM + " + x:z", None),
        (FIRM + " + x:z", blm.Ridge()),
        ("y ~ x + I(x > 0) + C(firm) + offset(z)", None),
    ],
)
def test_new_rows_give_the_same_answers_sparse_as_dense(formula, prior, monkeypatch):
    data = panel()
    data.loc[0, "x"], data.loc[1, "w"], data.loc[2, "firm"] = np.nan, 0, 999
    post = blm.fit(formula, data, weights="w", prior=prior)
    built = spy(monkeypatch, matrix, "sparse_columns")
    found = {name: call(post, data) for name, call in READERS.items()}
    assert len(built) >= len(READERS)
    monkeypatch.setattr(matrix, "is_thin", lambda *_: False)
    for name, call in READERS.items():
        xr.testing.assert_allclose(found[name], call(post, data), rtol=1e-7, atol=1e-9)
