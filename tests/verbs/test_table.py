"""The table to read: its numbers, its lines, and its names wherever they go."""

import html
import re
import shutil
import subprocess
from pathlib import Path

import every_kind as every
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
import xarray as xr
from helpers.tables import UNBALANCED as ROWS
from markdown_it import MarkdownIt

import bayeslm as blm
from bayeslm.results.text import rounded

SAVED = Path(__file__).parents[1] / "saved"
ODD = [
    "$5 to $9",
    "a_b _c_",
    "50%",
    "R&D &lt;",
    "<b>",
    "a|b",
    "[x](y)",
    "*a*",
    "a\\b\\",
    "#{~^}",
    "a--b",
]


@pytest.mark.parametrize(
    ("value", "spread", "text"),
    [
        (1.23456, 0.0123, "1.235"),
        (1.23456, 0.0996, "1.23"),
        (123456.7, 2345, "123500"),
        (-0.0004, 0.5, "0.00"),
        (1e9 + 0.123, 0.25, "1000000000.12"),
        (1.23456e-9, 2.2e-11, "1.235e-09"),
        (-9.9996e12, 3e10, "-1.0000e+13"),
        (1e-12, 5e-9, "0"),
        (2.5, 0.0, "2.5"),
        (np.inf, 1.0, "inf"),
    ],
)
def test_a_number_stops_at_the_second_digit_of_its_spread(value, spread, text):
    assert rounded(value, spread) == text


@pytest.mark.parametrize("weights", [None, "w"])
def test_the_numbers_are_those_of_least_squares(weights):
    found = blm.table(blm.fit("y ~ g + x", ROWS, weights=weights), prob=0.9)
    fit = smf.wls("y ~ g + x", ROWS, weights=ROWS.w if weights else 1.0).fit()
    assert list(found.columns) == ["estimate", "se", "90% interval", "P(> 0)"]
    for term, (lower, upper) in fit.conf_int(0.1).iterrows():
        places = 1 - int(np.floor(np.log10(fit.bse[term])))
        b, se, lower, upper = (
            f"{v:.{places}f}" for v in (fit.params[term], fit.bse[term], lower, upper)
        )
        assert list(found.loc[term])[:3] == [b, se, f"[{lower}, {upper}]"]
    assert found.loc["g[T.b]", "P(> 0)"] == ">0.999"
    assert (
        found.loc["g[T.c]", "P(> 0)"]
        == f"{0.5 + np.sign(fit.tvalues['g[T.c]']) * (1 - fit.pvalues['g[T.c]']) / 2:.3f}"
    )
    assert float(found.estimate["σ"]) == pytest.approx(fit.scale**0.5, abs=0.005)
    assert list(found.estimate[-2:]) == [f"{fit.rsquared_adj:.3f}", "90"]


@pytest.mark.parametrize(
    ("terms", "baselines"),
    [
        ("g * h", ["g[a]", "h[u]"]),
        ("0 + g + h", ["h[u]"]),
        ("C(g, Sum)", []),
        ("C(g, Treatment('b'))", ["C(g, Treatment('b'))[b]"]),
        ("g:x", []),
        ("C(hit) + x", ["C(hit)[0]"]),
    ],
)
def test_each_baseline_is_listed_once(terms, baselines):
    found = blm.table(blm.fit(f"y ~ {terms}", ROWS))
    assert list(found.index[found.estimate == "baseline"]) == baselines


def test_models_stand_side_by_side_with_gaps_for_the_terms_that_they_lack():
    posts = {"short": blm.fit("y ~ x", ROWS), 2: blm.fit("y ~ h + x", ROWS[:50])}
    found = blm.table(posts)
    assert list(found.columns) == ["short", "2"]
    assert list(found.index[-3:]) == ["σ", "adjusted R²", "n"]
    assert list(found.loc["n"]) == ["90", "50"] and found.loc["h[T.v]", "short"] == ""
    assert found.loc["x", "2"] == " ".join(blm.table(posts[2]).loc["x"][::2])


def test_each_regression_and_response_has_a_column():
    data = ROWS[(ROWS.g != "c") | (ROWS.h != "v")]
    with pytest.warns(UserWarning, match="no posterior"):
        post = blm.fit("y + y2 ~ x", data, by=["g", "h"])
    found = blm.table(post)
    assert found.shape[1] == 12 and list(found["c, v, y"]) == ["", "", "", "", "0"]
    alone = blm.table(blm.fit("y + y2 ~ x", data.query("g == 'a' and h == 'v'")))
    assert list(found["a, v, y2"]) == list(alone["y2"])
    assert blm.table(post.sel(g="a", h="v", term="x")).loc["x", "y2"] == alone.loc["x", "y2"]


def test_r2_does_not_depend_on_the_route_to_a_fit():
    expected = f"{smf.ols('y ~ x + z', ROWS).fit().rsquared_adj:.3f}"
    post = blm.fit("y ~ x + z", ROWS)
    for each in (
        post.drop_vars("response_sd", errors="ignore"),
        blm.fit(ROWS[["x", "z"]].assign(Intercept=1.0), ROWS.y.values),
        blm.fit("y ~ x + z", ROWS.assign(y=ROWS.y + 1e9)),
        blm.fit("y ~ x + z", iter([ROWS[:40], ROWS[40:]])),
        blm.fit("y ~ x + z", ROWS.to_xarray().expand_dims(k=2), dim="index").isel(k=1),
        blm.fit("y ~ x + z", ROWS.assign(k=1), by="k"),
    ):
        assert blm.table(each).estimate["adjusted R²"] == expected
    ridge = [blm.fit("y ~ x", d, prior=blm.Ridge()) for d in (ROWS, iter([ROWS[:40], ROWS[40:]]))]
    assert blm.table(ridge[0]).equals(blm.table(ridge[1]))
    updated = blm.table(blm.fit("y ~ x + z", ROWS[40:], prior=blm.fit("y ~ x + z", ROWS[:40])))
    assert "adjusted R²" not in updated.index and updated.estimate["n"] == "90"


@pytest.mark.parametrize("model", [*every.MODELS, "ridge", "smooth", "horseshoe"])
def test_every_kinds_table_is_its_summary(model):
    post = every.fitted(model).isel(response=-1, time=-1, cluster=0, missing_dims="ignore")
    found, expected = blm.table(post), blm.summary(post).to_dataframe()
    shown = found.estimate[expected.index].astype(float)
    assert (abs(shown - expected.estimate) <= 0.05 * expected.se).all()
    assert ("σ" in found.index) == (model != "probit")


def test_sigma_lies_inside_its_interval_where_a_curve_might_pass_through_every_row():
    post = blm.models.gp("y ~ 1", ROWS, over="x")
    lower, upper = blm.sample(post, rng=0).sigma.quantile([0.25, 0.75])
    shown = float(blm.table(post).estimate["σ"])
    assert lower < shown < upper and shown == pytest.approx(post.sigma_hat.item(), abs=0.005)


@pytest.mark.parametrize("path", sorted(SAVED.glob("*.nc")), ids=lambda path: path.stem)
def test_a_saved_file_has_a_table_and_an_anova(path):
    post = xr.load_dataset(path)
    assert {*post.term.values, "n"} <= set(blm.table(post).index)
    found = blm.anova(post)
    assert found.df.sum() == post.sizes["term"] - 1 and found["tail"].notnull().all()


def test_nothing_and_too_much_are_refused():
    with pytest.raises(ValueError, match="nothing to tabulate"):
        blm.table({})
    with pytest.raises(ValueError, match="100 regressions at most"):
        blm.table(blm.fit("y ~ x", ROWS.to_xarray().expand_dims(k=101), dim="index"))


@pytest.fixture(scope="module")
def odd():
    data = ROWS.assign(g=np.resize(ODD, len(ROWS)))
    post = blm.fit(pd.get_dummies(data.g, dtype=float), data.y - 2)
    return blm.table({"a_1 & $b$": post, "<i>|": blm.fit("y ~ g", data)})


def cells(page):
    rows = re.findall(r"<tr.*?</tr>", page, re.S)
    found = [re.findall(r"<t[hd](?: [^>]*)?>(.*?)</t[hd]>", row, re.S) for row in rows]
    assert not any("<" in cell for row in found for cell in row)
    return [[html.unescape(cell) for cell in row] for row in found]


def test_names_stay_text_in_html_and_markdown(odd):
    markdown = MarkdownIt().enable(["table", "strikethrough"]).render(odd.to_markdown())
    for page in (odd.to_html(), odd._repr_html_(), markdown):
        head, *body = cells(page)
        assert head[1:] == list(odd.columns)
        assert body == odd.reset_index().values.tolist()
    assert "$" not in odd.to_markdown().replace(r"\$", "")


def test_a_long_table_prints_whole():
    data = ROWS.assign(g=[f"{'long ' * 12}{i % 70}" for i in range(90)])
    found = blm.table(blm.fit("y ~ g", data))
    for text in (repr(found), found._repr_html_(), found.to_latex(), found.to_markdown()):
        assert all(name in text for name in data.g)


@pytest.mark.parametrize("engine", ["pdflatex", "xelatex"])
def test_names_stay_text_in_latex(odd, engine, tmp_path):
    if not (shutil.which(engine) and shutil.which("gs")):
        pytest.skip(f"needs {engine} and Ghostscript")
    start = r"\documentclass{article}\usepackage{booktabs}"
    # LaTeX's oldest encoding draws some signs, which then cannot be read back.
    start += r"\usepackage[T1]{fontenc}\usepackage{times}"
    single = blm.table(blm.fit("y ~ g", ROWS))
    body = "\n\n".join([odd.to_latex(), single.to_latex()])
    (tmp_path / "t.tex").write_text(start + rf"\begin{{document}}\tiny {body}\end{{document}}")
    options = {"cwd": tmp_path, "check": True, "capture_output": True, "encoding": "utf-8"}
    subprocess.run([engine, "-halt-on-error", "-interaction=nonstopmode", "t.tex"], **options)
    text = subprocess.run(["gs", "-q", "-sDEVICE=txtwrite", "-o", "-", "t.pdf"], **options).stdout
    text = text.replace(" ", "")
    for name in (*ODD, *odd.columns, odd.columns.name, "95% interval", ">0.999"):
        assert name.replace(" ", "") in text


def test_adjusted_means_are_tabulated_as_a_fits_terms_are():
    data = {"g": [*"aaabbb"], "y": [1, 2, 3, 11, 12, 13]}
    found = blm.table(blm.means(blm.fit("y ~ g", data), data, "g"))
    # The pooled sd is 1, and t on 4 df gives 2.776 / sqrt(3) either side.
    assert found.loc["b"].to_dict() == {"estimate": "12.00", "95% interval": "[10.40, 13.60]"}
