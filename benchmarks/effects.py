"""The effects that are measured and never applied: how often their intervals cover the truth, and what they cost.

python benchmarks/effects.py [--seeds 100]
"""

import argparse
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import msgspec
import numpy as np

from unskew.estimators.effects.effect import Effect
from unskew.evaluation.simulator import Scenario, simulate
from unskew.offline.replay import replay, trainer_after
from unskew.schemas.settings import Settings

LISTS_ONLY = {"ratings": 0, "playlist_plays": 0}
WEIGHTS = np.array([0.4, 0.8, -0.3, -0.2, 0.3])
STEPS = np.array([np.log(71 / 21), 0.6, 0.6, 0.7, 1])  # between the simulator's two levels of each attribute
ABSENT = {"summaries/all": 0, "homophily/all": 1, "contrast/all": 0, "halo/all": 0, "declinism/valence": 0}
ABSENT |= {"homophily/US": 1, "homophily/SE": 1}  # the largest country and the smallest
# Homophily and declinism have no planted value in their estimates' units, so only their absence is known.
CASES = [
    ("absent", {}, ABSENT, {}),
    ("planted", {"contrast": 0.5}, {"contrast/all": 0.5}, {}),
    (
        "planted",
        {"halo": 0.3, "summary_weights": tuple(WEIGHTS)},
        {"halo/all": 0.3, "summaries/all": WEIGHTS / STEPS},
        {"halo": {"flag": "featured"}},
    ),
]


def coverage(seeds: int) -> Iterator[tuple[str, str]]:
    """10,000 lists, half of them shuffled, and 1,600 paired choices."""
    for case, dials, truths, effects in CASES:
        settings = msgspec.convert({"effects": effects}, Settings)
        covered, estimates = defaultdict(list), defaultdict(list)
        for seed in range(seeds):
            scenario = Scenario(seed=seed, lists=10_000, shuffled_share=0.5, summary_pairs=1600, **LISTS_ONLY, **dials)
            for bias in trainer_after(simulate(scenario).frames, settings).biases:
                if (truth := truths.get(bias.key)) is not None:
                    estimate, low, high = (np.array(value, float) for value in (bias.estimate, bias.low, bias.high))
                    covered[bias.key].append((low <= truth) & (truth <= high))
                    estimates[bias.key].append(estimate)
        for key, truth in truths.items():
            mean = np.nanmean(estimates[key], axis=0).round(2)
            yield f"{key}, {case}", f"covers {np.mean(covered[key]):.0%}; mean {mean} for {np.round(truth, 2)}"


def cost() -> Iterator[tuple[str, str]]:
    """CPU time in the five estimators, against that of the whole replay of 200,000 lists by 100,000 users."""
    spent = [0.0]

    def timed(method):
        def run(*arguments):
            start = time.process_time()
            result = method(*arguments)
            spent[0] += time.process_time() - start
            return result

        return run

    for effect in Effect.__subclasses__():
        for name in "observe", "estimate", "catalogued":
            setattr(effect, name, timed(getattr(effect, name)))
    size = {"users": 100_000, "items": 10_000, **LISTS_ONLY}
    for case, knobs, dropped in (
        ("warm-up", {"lists": 1000, "summary_share": 1}, ()),
        ("none of their fields", {"countries": (), "shuffled_share": 0}, ("items",)),
        ("countries, attributes, 5% shuffled", {}, ()),
        ("those, and summaries on every slot", {"summary_share": 1}, ()),
    ):
        scenario = Scenario(**size, **knobs)
        frames = {kind: frame for kind, frame in simulate(scenario).frames.items() if kind not in dropped}
        with tempfile.TemporaryDirectory() as out:
            spent[0], start = 0.0, time.process_time()
            replay(frames, Path(out), Settings())
            share = spent[0] / (time.process_time() - start)
        if case != "warm-up":
            yield f"Cost with {case}", f"{1e6 * spent[0] / scenario.lists:.2f} µs a list, {share:.1%} of the replay"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=100)
    print("| Case | Measured |\n|---|---|")
    for rows in cost(), coverage(parser.parse_args().seeds):
        for case, measured in rows:
            print(f"| {case} | {measured} |", flush=True)


if __name__ == "__main__":
    main()
