"""Mark the computed questions in a folder of problem sheets, into a CSV file.

This runs the students' code, with your permissions and no sandbox. Use a machine or a
container that holds nothing you would mind them reading or changing.
"""

import argparse
import ast
import contextlib
import csv
import io
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import nbformat
import numpy as np
import psutil

BOOK = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(BOOK / "_ext"))
os.environ["MPLBACKEND"] = "agg"  # or a figure's window would wait to be closed

from problem_sheets import expected, questions  # noqa: E402

COLUMNS = ["id", "sheet", "file", "right", "out_of", "wrong", "unanswered", "problem"]
RTOL = 1e-3


def declared(name: str, cells: list[str]) -> str:
    """The text that a sheet last assigns to `name`, read without running anything."""
    texts = re.findall(rf"^{name} *= *(.*)", "\n".join(cells), re.M)
    with contextlib.suppress(IndexError, SyntaxError, ValueError):
        if isinstance(text := ast.literal_eval(texts[-1]), str) and text.strip():
            return text.strip()
    raise ValueError(f"{name} is not filled in, as text between quotes")


def _kill(process: subprocess.Popen) -> None:
    """End a process and all that it started."""
    family = []
    if process.poll() is None:
        with contextlib.suppress(psutil.Error):
            family = psutil.Process(process.pid).children(recursive=True)
    if os.name == "posix":  # which also reaches those whose parent has gone
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
    for member in [process, *family]:
        with contextlib.suppress(psutil.Error):
            member.kill()
    process.wait()


def run(cells: list[str], names: list[str], seconds: float) -> tuple[dict, list[str]]:
    """A student's answers, from a process of their own, and what went wrong in it."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        job, result = Path(folder, "job.json"), Path(folder, "result.json")
        job.write_text(json.dumps({"cells": cells, "names": names}))
        process = subprocess.Popen(
            [sys.executable, BOOK / "_tools" / "run_sheet.py", job, result],
            cwd=folder,
            # With Windows' own encoding, printing a Greek letter would fail the cell.
            env=os.environ | {"IPYTHONDIR": folder, "PYTHONIOENCODING": "utf-8"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        try:
            process.wait(seconds)
            ending = "the process died"
        except subprocess.TimeoutExpired:
            ending = f"stopped at the time limit of {seconds:g} s"
        finally:
            _kill(process)
        state = {"answers": {}, "errors": [], "done": 0}
        if result.exists():
            state = json.loads(result.read_text())
    unfinished = [f"{ending}, in code cell {state['done'] + 1}"]
    return state["answers"], unfinished * (state["done"] < len(cells)) + state["errors"]


def agrees(answer: object, truth: object) -> bool:
    """Whether the numbers match. A column may stand for a vector, but one for many may not."""
    if answer is None:
        return False
    answer, truth = np.squeeze(answer), np.squeeze(np.asarray(truth, float))
    # An entry that is zero but for rounding has no relative error.
    atol = 1e-10 * np.abs(truth).max()
    return answer.shape == truth.shape and np.allclose(answer, truth, RTOL, atol)


def mark(path: Path, seconds: float) -> dict:
    """One submission's row."""
    row = dict.fromkeys(COLUMNS, "") | {"file": path.name}
    try:
        cells = json.loads(path.read_text("utf-8-sig"))["cells"]
        cells = ["".join(c["source"]) for c in cells if c["cell_type"] == "code"]
    except (OSError, ValueError, LookupError, TypeError):
        return row | {"problem": "not a notebook that can be read"}
    try:
        row["sheet"] = declared("problem_sheet", cells)
        row["id"] = declared("student_id", cells)
    except ValueError as error:
        return row | {"problem": str(error)}
    chapters = {each.stem: each for each in BOOK.glob("chapters/*.ipynb")}
    if row["sheet"] not in chapters:
        return row | {"problem": "problem_sheet names no chapter"}
    chapter = nbformat.read(chapters[row["sheet"]], as_version=4)
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            truths = {
                q.name: expected(chapter, q, row["id"]) for q in questions(chapter)
            }
    except Exception as error:  # one unlucky id must not cost the class its marks
        return row | {"problem": f"the book's own answer fails for this id: {error!r}"}
    answers, problems = run(cells, list(truths), seconds)
    wrong = [name for name in answers if not agrees(answers[name], truths[name])]
    return row | {
        "right": len(answers) - len(wrong),
        "out_of": len(truths),
        "wrong": " ".join(wrong),
        "unanswered": " ".join(name for name in truths if name not in answers),
        "problem": "; ".join(problems[:3]),
    }


def flag_duplicates(rows: list[dict]) -> None:
    """Name, in each row, the other files with the same id and sheet."""
    files = defaultdict(list)
    for row in rows:
        files[row["id"], row["sheet"]].append(row["file"])
    for row in rows:
        others = [f for f in files[row["id"], row["sheet"]] if f != row["file"]]
        if row["id"] and others:
            note = f"duplicate: the same id as {', '.join(others)}; {row['problem']}"
            row["problem"] = note.removesuffix("; ")


def inert(value: object) -> object:
    """A value that no spreadsheet takes for a formula."""
    risky = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if risky else value


def main() -> None:
    """Mark every notebook in the folder and below it."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--output", type=Path, default=Path("marks.csv"))
    parser.add_argument("--seconds", type=float, default=120, help="for each notebook")
    options = parser.parse_args()
    paths = sorted(options.folder.rglob("*.ipynb"))
    paths = [path for path in paths if path.parent.name != ".ipynb_checkpoints"]
    if not paths:
        parser.error(f"there is no .ipynb file in {options.folder}")
    if not options.seconds > 0:
        parser.error("--seconds must be positive")
    if not options.output.parent.is_dir():
        parser.error(f"there is no folder {options.output.parent}")
    print(__doc__.partition("\n\n")[2], file=sys.stderr)
    sys.stdout.reconfigure(errors="replace")  # a file may be named in any script
    rows = []
    for path in paths:
        name = path.relative_to(options.folder).as_posix()
        print(name, flush=True)
        rows.append(mark(path, options.seconds) | {"file": name})
    flag_duplicates(rows)
    with options.output.open(
        "w", newline="", encoding="utf-8", errors="replace"
    ) as file:
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(COLUMNS)
        writer.writerows([inert(row[column]) for column in COLUMNS] for row in rows)
    troubled = sum(bool(row["problem"]) for row in rows)
    print(f"Wrote {len(rows)} rows to {options.output}, {troubled} with a problem.")


if __name__ == "__main__":
    main()
