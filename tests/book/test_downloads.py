"""The notebooks, sheets and wheel that the site offers, and the marking of the sheets."""

import csv
import importlib
import json
import os
import re
import subprocess
import sys
import types
import zipfile
from pathlib import Path

import nbformat
import psutil
import pytest

import bayeslm as blm
from bayeslm.checks.displays import find_displays, lines_of

ROOT = Path(__file__).parents[2]
PAGES = {
    path.relative_to(ROOT).with_suffix("").as_posix()
    for pattern in ("*.ipynb", "*.md")
    for path in ROOT.glob(f"book/*/{pattern}")
}
NOTEBOOKS = sorted(page for page in PAGES if (ROOT / f"{page}.ipynb").exists())
CHAPTERS = [page for page in NOTEBOOKS if "/chapters/" in page]
FOURTH = "book/chapters/04-multivariate-t"
SITE = "https://example.org/course/"
MYST = r":::|```\{|(?<!_)\{[a-z:]+\}`|^:\w+:|\$\$ *\(eq"


def read(path):
    return nbformat.read(f"{path}.ipynb", as_version=4)


def sources(notebook, kind):
    return [cell.source for cell in notebook.cells if cell.cell_type == kind]


def prose(notebook):
    """Less its examples of code, where a page may show MyST on purpose."""
    text = "\n\n".join(sources(notebook, "markdown"))
    return re.sub(r"(?ms)^```\w+$.*?^```$", "", text)


def printed(notebook):
    return "".join(o.get("text", "") for c in notebook.cells for o in c.get("outputs", []))


@pytest.fixture(scope="module")
def downloads():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ROOT / "book" / "_ext")
        module = importlib.import_module("downloads")
        # The whole book, whatever course.yml withholds.
        patch.setattr(module, "published", lambda path: nbformat.read(path, as_version=4))
        yield module


@pytest.fixture(scope="module")
def site(downloads, tmp_path_factory):
    downloads.write(folder := tmp_path_factory.mktemp("site"), PAGES, SITE, "bayeslm.whl", {})
    return folder


@pytest.mark.parametrize("page", NOTEBOOKS)
def test_a_download_and_its_sheet_hold_no_myst_and_no_dead_link(site, page):
    sheets = [site / "sheets" / Path(page).name] * (page in CHAPTERS)
    for path in site / "_sources" / page, *sheets:
        text = prose(read(path))
        assert re.findall(MYST, text, re.M) == []
        assert f"({SITE}bayeslm.whl)" in text
        words = re.sub(r"\$\$.*?\$\$|\$[^$]+\$|`[^`]+`", "", text, flags=re.S)
        for link in re.findall(r"\]\(([^)\s]+)\)", words):
            if link.startswith("#"):
                assert f'id="{link[1:]}"' in text
            elif link.startswith(SITE):
                assert link.removeprefix(SITE).split(".html")[0] in {*PAGES, "bayeslm.whl"}
            else:
                assert link.startswith(("https://", "http://", "data:image/png"))


@pytest.mark.parametrize("page", CHAPTERS)
def test_a_download_keeps_the_printed_lines_and_captions_and_folds_solutions(site, page):
    stored, download = read(ROOT / page), read(site / "_sources" / page)
    for label in re.findall(r"\{prf:\w+\}.*\n:label: *(\S+)", prose(stored)):
        before, after = (
            lines_of(find_displays(label, folder / f"{page}.ipynb"))
            for folder in (ROOT, site / "_sources")
        )
        assert after == before, label
    figures = sum("figure" in cell.metadata.get("mystnb", {}) for cell in stored.cells)
    assert len(re.findall(r"\*\*Fig\. \d+\.\d+\*\* \S", prose(download))) == figures
    assert prose(download).count("<summary>Solution to") == prose(stored).count("{exercise}")


def test_a_link_is_left_as_text_if_its_page_or_the_address_is_missing(downloads, tmp_path):
    downloads.write(tmp_path, {FOURTH, "book/chapters/05-t-posterior"}, "", "bayeslm.whl", {})
    text = prose(read(tmp_path / "_sources" / FOURTH))
    assert "<a data-site='book/chapters/05-t-posterior.html'>Chapter 5</a>" in text
    assert "Chapter 1 " in text and "01-least-squares" not in text
    assert sorted(path.name[:2] for path in (tmp_path / "sheets").iterdir()) == ["04", "05"]


def run_alone(notebook, folder):
    nbformat.write(notebook, folder / "my notes (1).ipynb")
    command = [sys.executable, "-m", "IPython", "my notes (1).ipynb"]
    env = os.environ | {"MPLBACKEND": "agg", "PYTHONUTF8": "1"}
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, encoding="utf-8")


def test_a_download_with_a_slider_runs_its_checks_in_an_empty_folder(site, tmp_path):
    page = next(p for p in CHAPTERS if "import slider" in sources(read(ROOT / p), "code")[0])
    done = run_alone(read(site / "_sources" / page), tmp_path)
    assert done.returncode == 0, done.stdout
    verdicts = r"(?m)^(?:Read|Checked) thm-.*"
    assert re.findall(verdicts, done.stdout) == re.findall(verdicts, printed(read(ROOT / page)))
    assert "as printed" in done.stdout


def test_on_colab_the_open_notebook_is_read_and_a_misprint_fails(site, tmp_path, monkeypatch):
    opened = json.loads((site / "_sources" / f"{FOURTH}.ipynb").read_text("utf-8"))
    message = types.SimpleNamespace(blocking_request=lambda *_, **__: {"ipynb": opened})
    monkeypatch.setitem(sys.modules, "google.colab", types.ModuleType("google.colab"))
    monkeypatch.setitem(sys.modules, "google.colab._message", message)
    monkeypatch.chdir(tmp_path)
    stored = find_displays("thm-t-density", ROOT / f"{FOURTH}.ipynb")
    assert lines_of(find_displays("thm-t-density", None)) == lines_of(stored)

    text = "<!-- result: thm-a -->\n\n> $$ a + a = 3a \\tag{4.1} $$\n\n<!-- end -->"
    opened["cells"].append({"cell_type": "markdown", "source": text})
    with pytest.raises(AssertionError, match="3a"):
        blm.checks.printed("thm-a", {"a": 1.5}, route="adding")


def test_the_wheel_holds_the_whole_package_and_the_start_page_links_it(downloads, tmp_path):
    name = downloads.build_wheel(tmp_path)
    files = [f for f in ROOT.glob("bayeslm/**/*.*") if f.suffix in (".py", ".csv", ".mplstyle")]
    with zipfile.ZipFile(tmp_path / name) as wheel:
        assert {file.relative_to(ROOT).as_posix() for file in files} <= set(wheel.namelist())
    start = (ROOT / "book" / "start" / "index.md").read_text("utf-8")
    assert set(re.findall(r"bayeslm-[\w.-]+\.whl", start)) == {name}


@pytest.mark.parametrize("page", CHAPTERS)
def test_a_sheet_has_every_exercise_and_nothing_of_a_solution(site, page):
    stored, sheet = read(ROOT / page), read(site / "sheets" / Path(page).name)
    assert prose(sheet).count("#### Exercise") == prose(stored).count("{exercise}")
    whole = "\n".join(cell.source for cell in stored.cells)
    solution = r"(?s)\{solution-start\}.*?\{solution-end\}"
    lines = "\n".join(re.findall(solution, whole)).splitlines()
    rest = re.sub(solution, "", whole)
    secrets = [line for line in lines if len(line) > 30 and line.strip() not in rest]
    text = "\n".join(cell.source for cell in sheet.cells)
    assert secrets and [line for line in secrets if line in text] == []
    assert not any(cell.get("outputs") for cell in sheet.cells)


@pytest.fixture(scope="module")
def hand_in(site):
    """Save the fourth sheet with an id and the book's working, followed by `then`."""
    stored = read(ROOT / FOURTH)
    working = [cell.source for cell in stored.cells if "answer" in cell.metadata.get("tags", [])]

    def save(path, student, then="", quick=True):
        sheet, answers = read(site / "sheets" / Path(FOURTH).name), iter(working)
        for cell in sheet.cells:
            cell.source = cell.source.replace('student_id = ""', f"student_id = {student!r}")
            if quick and cell.source.startswith("%%capture"):
                cell.source = ""
            if blank := re.fullmatch(r"(answer_\w+) = \.\.\.", cell.source):
                cell.source = f"{next(answers)}\n{then.replace('ANSWER', blank[1])}"
        nbformat.write(sheet, path)

    return save


def mark(folder, *options):
    command = [sys.executable, ROOT / "book" / "_tools" / "mark.py", folder, *options]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "runs the students' code" in done.stderr
    with (folder / "marks.csv").open(newline="", encoding="utf-8") as file:
        return {row["file"].removesuffix(".ipynb"): row for row in csv.DictReader(file)}


def test_a_class_is_marked_with_a_row_for_every_file(hand_in, tmp_path):
    hand_in(tmp_path / "right.ipynb", "007", "ANSWER = ANSWER * 1.0005; draws", quick=False)
    hand_in(tmp_path / "wrong.ipynb", "=1+1", "ANSWER = ANSWER * 1.003")
    hand_in(tmp_path / "twice.ipynb", "007", "del ANSWER; 1 / 0")
    # The id that is handed in is not the one that made the data.
    hand_in(tmp_path / "copied.ipynb", "007", "student_id = '7'")
    hand_in(tmp_path / "nameless.ipynb", "")
    (tmp_path / "@torn.ipynb").write_text('{"cells": [')
    rows = mark(tmp_path)

    assert rows["right"]["id"] == "007"
    assert rows["right"]["right"] == rows["right"]["out_of"] != "0"
    assert rows["right"]["problem"] == "duplicate: the same id as twice.ipynb"
    for name, student in ("wrong", "'=1+1"), ("copied", "7"):
        assert [rows[name][key] for key in ("id", "right", "problem")] == [student, "0", ""]
        assert rows[name]["wrong"].startswith("answer_")
    assert re.match("duplicate.*right.ipynb.*ZeroDivisionError", rows["twice"]["problem"])
    assert rows["twice"]["unanswered"].startswith("answer_")
    assert "student_id" in rows["nameless"]["problem"]
    assert "not a notebook" in rows["'@torn"]["problem"]


def test_any_letter_may_be_printed_or_name_a_file_on_windows(hand_in, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    hand_in(tmp_path / "李.ipynb", "007", "print('σ')")
    row = mark(tmp_path)["李"]
    assert row["problem"] == "" and row["right"] == row["out_of"]


def test_an_endless_loop_is_stopped_with_the_process_that_it_started(tmp_path):
    record = tmp_path / "pids"
    code = f"""student_id = "1"\nproblem_sheet = "{Path(FOURTH).name}"
import os, pathlib, subprocess, sys
child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
pathlib.Path({str(record)!r}).write_text(f"{{os.getpid()}} {{child.pid}}")
while True: pass"""
    sheet = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)])
    nbformat.write(sheet, tmp_path / "loop.ipynb")
    row = mark(tmp_path, "--seconds", "10")["loop"]
    assert (row["right"], row["problem"][:25]) == ("0", "stopped at the time limit")
    for pid in map(int, record.read_text().split()):
        assert not psutil.pid_exists(pid) or psutil.Process(pid).status() == "zombie"
