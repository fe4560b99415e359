"""Checks `unskew evaluate` against the simulator's truth: python benchmarks/verdicts.py [SEEDS]"""

import sys
from collections import Counter

import numpy as np

from unskew.columns.keys import SEPARATOR, keys_of
from unskew.columns.training_batch import Lists
from unskew.evaluation.offline.evaluator import Evaluator
from unskew.evaluation.offline.results.metrics import DISCOUNTS
from unskew.evaluation.offline.results.tally import WARM_UP
from unskew.evaluation.offline.results.verdict import decide
from unskew.evaluation.simulator import Scenario, Truth, simulate
from unskew.offline.prequential import prequential
from unskew.offline.replay import training_batches
from unskew.schemas.settings import Settings

SERVICE = {"lists": 20_000, "users": 300, "items": 120, "shuffled_share": 0.25, "ratings": 0, "playlist_plays": 0}
CASES = {
    "no bias": {"watch_time": False},
    "position": {"watch_time": False, "position": 0.7},
    "steep position, poor ranker": {"watch_time": False, "position": 1.3, "ranker_noise": (3,), "candidates": 12},
    "position and clickbait": {"position": 0.7, "duration": 0.6, "clickbait": 0.1},
}
METHODS = ("debiased", "raw")


def true_dcg(evaluator: Evaluator, frame, truth: Truth) -> np.ndarray:
    """A row for each list: the DCG of true appeal in each trainer's order."""
    lists = Lists(frame)
    predictions = evaluator.ablations.predict(lists.user[lists.list_of], lists.item)
    items = truth.numbers(frame["item_ids"].str.split(SEPARATOR).explode(empty_as_null=False)).reshape(len(lists), -1)
    appeal = truth.of("appeal", truth.numbers(frame["user_id"])[:, None], items)
    if "score" not in predictions["debiased"]:
        return np.zeros((0, 2))
    orders = (np.argsort(-predictions[method]["score"].reshape(items.shape)) for method in METHODS)
    return np.column_stack([np.take_along_axis(appeal, order, 1) @ DISCOUNTS for order in orders])


def regrets(evaluator: Evaluator, truth: Truth) -> list[float]:
    users, items = keys_of(truth.world.user_ids), keys_of(truth.world.item_ids)
    found = evaluator.ablations.predict(np.repeat(users, len(items)), np.tile(items, len(users)))
    signal = "value" if truth.scenario.watch_time else "appeal"
    return [truth.regret(found[method]["score"].reshape(len(users), -1), signal=signal) for method in METHODS]


def run(scenario: Scenario) -> tuple[str, list[float], bool | None]:
    """The verdict, the true regrets, and whether the interval for clicks holds the true difference."""
    logs, settings = simulate(scenario), Settings()
    evaluator, true = Evaluator(settings), []

    def test(kind, frame):
        evaluator.test(kind, frame)
        if kind == "impressions" and Lists(frame).has("shuffled"):
            true.append(true_dcg(evaluator, frame.drop_nulls("shuffled"), logs.truth))

    for held in prequential(training_batches(logs.frames, settings), settings, test, early_plays=True):
        evaluator.learn(held.frames)
    dcg = np.concatenate(true)
    ours, theirs = dcg[round(WARM_UP * len(dcg)) :].sum(axis=0)
    found = evaluator.tallies["shuffled"].result("nDCG, clicks alone", "raw")
    covered = abs(found.gap - found.ours * (1 - theirs / ours)) <= found.margin if found.margin else None
    return decide(evaluator.tallies, True).outcome, regrets(evaluator, logs.truth), covered


def main(seeds: int) -> None:
    print(
        "| Case | True regret, debiased and raw | Verdicts | Against the regret | Interval covers |",
        "|---" * 5 + "|",
        sep="\n",
    )
    for name, knobs in CASES.items():
        runs = [run(Scenario.unbiased(seed=seed, **SERVICE, **knobs)) for seed in range(seeds)]
        outcomes, regret, covered = zip(*runs, strict=True)
        wrong = sum(outcome == ("worse" if ours < raw else "better") for outcome, (ours, raw), _ in runs)
        verdicts = ", ".join(f"{count} {outcome}" for outcome, count in Counter(outcomes).most_common())
        means = ", ".join(f"{mean:.3f}" for mean in np.mean(regret, axis=0))
        covers = f"{sum(map(bool, covered))} of {seeds - covered.count(None)}"
        print(f"| {name} | {means} | {verdicts} | {wrong} | {covers} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 20)
