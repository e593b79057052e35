"""Fits on a Dask cluster, to more data than any of its processes ever holds."""

import multiprocessing
import resource
import tempfile
from argparse import Namespace
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from time import perf_counter

import dask.array as da
import numpy as np
import xarray as xr
from distributed import Client, LocalCluster

import bayeslm as blm
from benchmarks import inputs
from benchmarks.harness import Result
from benchmarks.tables import memory, system_field

P = 10
LIMIT = 1e9
WORKERS = 2
WORKER_LIMIT = 6e8  # Dask restarts a worker that nears it


def resident_peak() -> int:
    # On Linux getrusage would report the parent's peak, which survives exec.
    if found := system_field("/proc/self/status", "VmHWM"):
        return 1024 * int(found.split()[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss  # bytes on macOS


def block(seed: np.ndarray, rows: int) -> np.ndarray:
    return np.column_stack(inputs.arrays(rows, P, seed.item()))


@contextmanager
def cluster(**options: float) -> Iterator[Client]:
    options |= {"host": "127.0.0.1", "dashboard_address": None}
    with (
        LocalCluster(n_workers=WORKERS, threads_per_worker=1, **options) as workers,
        Client(workers) as client,
    ):
        yield client


def measured(client: Client, job: Callable[[], object]) -> tuple[float, int]:
    """The job's time, and the highest peak of any process."""
    before, start = client.nthreads().keys(), perf_counter()
    job()
    seconds, peaks = perf_counter() - start, client.run(resident_peak)
    if peaks.keys() != before:
        raise RuntimeError("a worker was restarted, and its peak is lost")
    return seconds, max(resident_peak(), *peaks.values())


def long_table(blocks: int, rows: int) -> Result:
    data = da.arange(blocks, chunks=1).map_blocks(
        block, rows, new_axis=1, chunks=(rows, P + 1), meta=np.empty((0, 0))
    )
    with cluster() as client:
        seconds, peak = measured(client, lambda: blm.fit(data[:, :P], data[:, P]))
    work = f"{inputs.shape(blocks * rows, P)} on a cluster: `fit`"
    return Result(work, seconds, peak=peak, limit=LIMIT, headline=True)


def write_grid(path: Path, lats: int, lons: int, times: int) -> None:
    """A map whose trend is its latitude over 100, with unit noise, and sea at its western edge."""
    coords = {"lat": np.linspace(-80, 80, lats), "lon": np.arange(lons), "year": np.arange(times)}
    noise = da.random.default_rng(0).standard_normal((lats, lons, times), chunks=(4, -1, -1))
    grid = xr.Dataset({"y": (tuple(coords), noise)}, coords)
    grid["y"] = (grid.y + grid.lat.chunk(4) / 100 * grid.year).where(grid.lon >= lons // 10)
    grid.to_netcdf(path, compute=False).compute(scheduler="synchronous")


def file_to_file(source: Path, target: Path, lats: int) -> None:
    with xr.open_dataset(source, chunks={"lat": lats}) as grid:
        post = blm.fit("y ~ year", grid, dim="year")
        ahead = blm.predict(post, {"year": grid.sizes["year"] + np.arange(3)})
        xr.DataTree.from_dict({"summary": blm.summary(post), "predict": ahead}).to_netcdf(target)


def large_grid(folder: Path, lats: int, lons: int, times: int) -> Result:
    source, target = folder / "grid.nc", folder / "trends.nc"
    write_grid(source, lats, lons, times)
    with cluster(memory_limit=WORKER_LIMIT) as client:
        seconds, peak = measured(client, lambda: file_to_file(source, target, 4))
    slopes = xr.load_dataset(target, group="summary").sel(term="year", lon=slice(lons // 10, None))
    covered = float(((slopes.lower < slopes.lat / 100) & (slopes.lat / 100 < slopes.upper)).mean())
    if abs(covered - 0.95) > 4 * np.sqrt(0.95 * 0.05 / slopes.lower.size):
        raise RuntimeError(f"the 95% intervals hold {covered:.1%} of the true trends")
    work = (
        f"{lats * lons:,} cells × {times:,} times, a {memory(source.stat().st_size)} file, on "
        f"{WORKERS} workers of {memory(WORKER_LIMIT)}: `fit`, `summary` and `predict` to a file"
    )
    return Result(work, seconds, peak=peak, limit=WORKER_LIMIT, headline=True)


def run(options: Namespace) -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as folder:
        jobs = {
            long_table: (4, 1000) if options.smoke else (400, 250_000),
            large_grid: (Path(folder), *((8, 20, 30) if options.smoke else (360, 720, 1000))),
        }
        for job, arguments in jobs.items():
            # A fresh process, so that the client's peak owes nothing to other work.
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                yield pool.submit(job, *arguments).result()
