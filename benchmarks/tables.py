"""Tables in Markdown, and the machine that produced them."""

import os
import platform
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import distributions
from pathlib import Path

from threadpoolctl import threadpool_info

Rows = list[dict[str, str]]


@dataclass
class Table:
    """It is printed; and if it has a ``name``, saved for the speed page."""

    rows: Rows
    note: str = ""
    name: str = ""

    def text(self) -> str:
        return f"{markdown(self.rows)}\n{self.note}".rstrip() + "\n"

    def save(self, folder: Path) -> None:
        if self.name:
            (folder / f"{self.name}.md").write_text(self.text(), encoding="utf-8")


def markdown(rows: Rows) -> str:
    if not rows:
        return ""
    lines = [rows[0].keys(), ["---"] * len(rows[0]), *(row.values() for row in rows)]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def figure(value: float) -> str:
    """Three significant digits and no exponent."""
    return f"{float(f'{value:.3g}'):,.12f}".rstrip("0").rstrip(".")


def duration(seconds: float) -> str:
    for unit, size in (("s", 1), ("ms", 1e-3)):
        if seconds >= size:
            return f"{figure(seconds / size)} {unit}"
    return f"{figure(seconds * 1e6)} µs"


def memory(size: float) -> str:
    for unit, count in (("GB", 1e9), ("MB", 1e6)):
        if size >= count:
            return f"{figure(size / count)} {unit}"
    return f"{figure(size / 1e3)} kB"


def system_field(path: str, key: str) -> str | None:
    """A value from one of Linux's ``key: value`` files; None on other systems."""
    lines = Path(path).read_text().splitlines() if Path(path).exists() else []
    return next((s.split(":")[1].strip() for s in lines if s.startswith(key)), None)


def machine() -> str:
    processor = system_field("/proc/cpuinfo", "model name") or platform.machine()
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count()
    size = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    blas = {
        f"{pool['internal_api']} {pool['version']} (threads: {pool['num_threads']})"
        for pool in threadpool_info()
        if pool["user_api"] == "blas"
    }
    parts = [processor, f"{cores} cores", f"{size / 1e9:.0f} GB", platform.system()]
    return f"Measured on {', '.join(parts + sorted(blas))}."


def versions(libraries: Sequence[str]) -> list[str]:
    """Python's, the package's own libraries', and those of any others that are installed."""
    return [f"Python {platform.python_version()}"] + [
        f"{name} {installed.version}"
        for name in ("bayeslm", "numpy", "scipy", "pandas", "xarray", *libraries)
        if (installed := next(iter(distributions(name=name)), None))
    ]
