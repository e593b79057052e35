"""The speed page's headline table and losses, from the latest run of each section."""

import json
from dataclasses import asdict
from pathlib import Path

from benchmarks.harness import Result
from benchmarks.tables import machine, markdown, versions

PEERS = ["statsmodels", "scikit-learn", "dask", "marginaleffects", "conjugate-models"]
PEERS += ["bambi", "pymc"]


def update(folder: Path, section: str, results: list[Result], order: list[str]) -> None:
    """Keep only what the page shows, so that a later run of other sections can show it again."""
    path = folder / "speed.json"
    kept = json.loads(path.read_text(encoding="utf-8")) if path.exists() else {}
    kept[section] = {
        "machine": machine(),
        "versions": versions(PEERS),
        "results": [asdict(result) for result in results if result.headline or result.is_loss],
    }
    kept = {name: kept[name] for name in order if name in kept}
    path.write_text(json.dumps(kept, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")
    write(folder, list(kept.values()))


def write(folder: Path, sections: list[dict]) -> None:
    results = [Result(**each) for section in sections for each in section["results"]]
    machines = dict.fromkeys(section["machine"] for section in sections)
    libraries = dict.fromkeys(each for section in sections for each in section["versions"])
    headline = markdown([r.cells() for r in results if r.headline])
    losses = markdown([r.cells() | {"The peer leaves out": r.lacks} for r in results if r.is_loss])
    texts = {
        "headline": f"{headline}\n{' '.join(machines)} {', '.join(libraries)}.\n",
        "losses": losses or "There are none.\n",
    }
    for name, text in texts.items():
        (folder / f"{name}.md").write_text(text, encoding="utf-8")
