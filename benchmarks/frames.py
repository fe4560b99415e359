"""Times `unskew.fit`, `transform` and `compare`, each kind of frame in a process of its own.

    python benchmarks/frames.py [--slots 10000000]

The memory is the process's peak, with the libraries, the caller's frame and the result. The loops are compiled first.
"""

import argparse
import multiprocessing
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl
from services.searches import search

import unskew

NEEDED = ["impression_id", "slot", "item_id", "click", "shuffled", "new_score"]
CASES = ["Polars", "pandas", "Arrow", "Polars, with users, times and ranker scores", "Polars, text ids in random order"]


def write(slots: int, path: Path) -> None:
    parts = (search(seed, min(slots // 10, 250_000)).frame for seed in range(-(-slots // 2_500_000)))
    parts = [part.with_columns(pl.col("impression_id", "user_id") + seed * 10**6) for seed, part in enumerate(parts)]
    pl.concat(parts).head(slots).write_parquet(path / "usual.parquet")
    text = pl.concat(parts).select(NEEDED).with_columns(pl.col("impression_id", "item_id").hash().cast(pl.String))
    text.head(slots).sample(fraction=1, shuffle=True, seed=0).write_parquet(path / "text.parquet")


def measure(case: str, folder: Path) -> str:
    path, columns = folder / f"{'text' if 'text' in case else 'usual'}.parquet", None if "users" in case else NEEDED
    frame = pl.read_parquet(path, columns=columns)
    frame = frame.to_pandas() if case == "pandas" else frame.to_arrow() if case == "Arrow" else frame
    small = search(0, 20_000).frame.select(columns or pl.all())
    unskew.fit(small).compare(small, "new_score")
    times = [time.perf_counter()]
    fit = unskew.fit(frame)
    times.append(time.perf_counter())
    labelled = fit.transform(frame)
    times.append(time.perf_counter())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    fit.compare(labelled, "new_score")
    times.append(time.perf_counter())
    fitting, transforming, comparing = np.diff(times)
    return f"| {case} | {fitting:.2f} s | {transforming:.2f} s | {peak:.1f} GiB | {comparing:.2f} s |"


def apart(work, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(work, *arguments).result()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--slots", type=int, default=10_000_000)
    with tempfile.TemporaryDirectory() as scratch:
        apart(write, parser.parse_args().slots, Path(scratch))
        print("| Frame | `fit` | `transform` | Peak memory | `compare` |\n|---|---|---|---|---|")
        for case in CASES:
            print(apart(measure, case, Path(scratch)), flush=True)
