"""Measure bayeslm beside its peers, print every result, and update the speed page."""

import argparse
import tempfile
import time
import warnings
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path

from benchmarks import page
from benchmarks.harness import Result
from benchmarks.tables import Table, machine, markdown

# Each is a module whose run(options) yields Results or Tables, or nothing if a peer is not
# installed. PyMC comes last, so that nothing it loads or leaves running can disturb the others.
SECTIONS = [
    "fits",
    "batches",
    "choosing",
    "verbs",
    "models",
    "functions",
    "cluster",
    "accuracy",
    "extras",
    "with_r",
    "with_pymc",
]
MEASURED = Path(__file__).parents[1] / "book" / "reference" / "measured"


def report(section: str, found: Iterable[Result | Table], folder: Path) -> None:
    results = []
    for each in found:
        if isinstance(each, Result):
            results.append(each)
        else:
            print(each.text(), flush=True)
            each.save(folder)
    if results:
        print(markdown([result.cells() for result in results]))
        page.update(folder, section, results, SECTIONS)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; by default all")
    add("--nist", type=Path, metavar="FOLDER", help="NIST's sets and certified.json")
    add("--smoke", action="store_true", help="tiny sizes, into a temporary folder")
    options = parser.parse_intermixed_args()
    if unknown := sorted(set(options.sections) - set(SECTIONS)):
        parser.error(f"no such section: {unknown}; choose from {SECTIONS}")
    if options.nist and not (options.nist / "certified.json").is_file():
        parser.error(f"{options.nist} holds no certified.json")

    folder = Path(tempfile.mkdtemp(prefix="bench-")) if options.smoke else MEASURED
    for name in SECTIONS:
        if name in (options.sections or SECTIONS):
            start, section = time.perf_counter(), import_module(f"benchmarks.{name}")
            # The peers' optimisers remark on much, and smoke runs are too short to mix.
            with warnings.catch_warnings(action="ignore"):
                report(name, section.run(options), folder)
            print(f"{name} took {time.perf_counter() - start:.0f} s\n", flush=True)
    print(f"{machine()}\nThe speed page's tables are in {folder}")


if __name__ == "__main__":
    main()
