"""How right the scores and the estimates are, with default settings, beside tuned alternatives.

python benchmarks/accuracy.py [FOLDER] [--quick] [--seeds 3] [--only scores|estimates|services|reranking|effects]

FOLDER holds the public data sets; without it only simulations run. The exit status is 1 if a target is missed.
"""

import argparse
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

import effects
import estimates
import reranking
import robustness
from accuracy_parts import public, simulated
from estimates import Row


def score_rows(data: Path | None, seeds: int, cache: Path | None) -> Iterator[Row]:
    """The peers run only with a folder in which to keep their results."""
    remembered = None
    if cache:
        from accuracy_parts.peers import Remembered

        remembered = Remembered(cache)
        yield from simulated.against_peers(seeds, remembered)
    yield from simulated.hard_cases(seeds)
    yield from simulated.clickbait(seeds)
    yield simulated.plays_alone(seeds)
    yield from simulated.options(seeds)
    if data:
        yield from public.films(data, seeds, remembered)
        yield from public.order(data)
        yield public.clara2(data)
        yield public.ranklens(data)
        yield from public.kuairand(data)
        yield from public.coat(data, seeds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", nargs="?", type=Path, metavar="FOLDER")
    parser.add_argument("--quick", action="store_true", help="one seed, ten for intervals, and no peers")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--only", choices=("scores", "estimates", "services", "reranking", "effects"))
    parser.add_argument("--cache", type=Path, default=Path(".unskew/peers"), help="where the peers' results are kept")
    options = parser.parse_args()
    if options.data and not options.data.is_dir():
        parser.error(f"{options.data} is no folder")
    if not options.quick and options.only in (None, "scores") and not find_spec("vowpalwabbit"):
        parser.error("the peers need the `bench` extra: install it, or pass --quick")
    seeds, interval_seeds, cache = (1, 10, None) if options.quick else (options.seeds, 100, options.cache)
    parts = {
        "scores": score_rows(options.data, seeds, cache),
        "estimates": estimates.rows(options.data, seeds, interval_seeds),
        "services": robustness.rows(seeds),
        "reranking": reranking.rows(seeds),
        "effects": (Row(*row) for row in effects.coverage(interval_seeds)),
    }
    missed = False
    for name in [options.only] if options.only else parts:
        print(f"\n## {name.title()}\n\n| Case | Measured | Target | Met |\n|---|---|---|---|")
        for row in parts[name]:
            verdict = "" if row.met is None else "yes" if row.met else "NO"
            print(f"| {row.case} | {row.measured} | {row.target} | {verdict} |", flush=True)
            missed |= verdict == "NO"
    sys.exit(missed)


if __name__ == "__main__":
    main()
