"""Checks `fit.compare` against the true lift of simulated searches, most of which break one of its assumptions.

    python benchmarks/lift.py [--seeds 20] [SERVICE ...]

Each has 60,000 lists, 5% of them shuffled. Only the four needed columns, `shuffled` and the layout's are given,
unless `--all-columns` adds users, times and the ranker's scores.
"""

import argparse

import numpy as np
from services.searches import SERVICES

import unskew

BARE = dict.fromkeys(("user_id", "timestamp", "ranker_score"))


def points(values: list[float]) -> str:
    return f"{100 * np.sqrt(np.mean(np.square(values))):.1f}" if values else "–"


def row(name: str, seeds: int, lists: int, columns: dict) -> list[str]:
    truths, errors, margins, value_errors, value_margins, cost_errors = ([] for _ in range(6))
    for seed in range(seeds):
        logged = SERVICES[name](seed, lists)
        truths.append(logged.lift)
        try:
            found = unskew.fit(logged.frame, **columns).compare(logged.frame, "new_score")
        except unskew.CannotTell:
            continue
        errors.append(found.lift - logged.lift)
        margins.append(found.high - found.lift)
        if found.value:
            value_errors.append(found.value.lift - logged.value_lift)
            value_margins.append(found.value.high - found.value.lift)
        if found.shuffling.cost is not None:
            cost_errors.append(found.shuffling.cost - logged.shuffle_cost)
    covered = (np.abs(errors) <= margins).sum()
    value = f"{points(value_errors)}, {(np.abs(value_errors) <= value_margins).sum()} covered" if value_errors else "–"
    figures = points(errors), points(margins), f"{covered} of {len(errors)}", str(seeds - len(errors)), value
    return [name, f"{np.mean(truths):+.1%}", *figures, points(cost_errors)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("services", nargs="*", choices=SERVICES, metavar="SERVICE")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--lists", type=int, default=60_000)
    parser.add_argument("--all-columns", action="store_true")
    arguments = parser.parse_args()
    print(
        "| Service | True lift | Error | Margin | Covered | Refused | Value's error | Cost's error |\n"
        + "|---" * 8
        + "|"
    )
    for name in arguments.services or SERVICES:
        cells = row(name, arguments.seeds, arguments.lists, {} if arguments.all_columns else BARE)
        print("|", " | ".join(cells), "|", flush=True)
