"""The closed loop's figures: regret beside a tuned River BiasedMF, our own order unmarked, new items, amplification.

python benchmarks/closed_loop.py [tune | regret | unmarked | new_items | amplification] [--seeds 3]
"""

import argparse

import polars as pl

from unskew.evaluation.loop.design import ARMS, Arm, Loop
from unskew.evaluation.loop.drivers import BiasedMF
from unskew.evaluation.loop.people import create_world
from unskew.evaluation.loop.run import run
from unskew.evaluation.scenario import Scenario
from unskew.schemas.settings import Settings

# The learning rates of biases and of factors, and the spread of the first factors.
GRID = [(0.002, 0.02, 0.05), (0.002, 0.05, 0.03), (0.002, 0.1, 0.05), (0.005, 0.03, 0.1), (0.01, 0.05, 0.1)]


def last_round(scenarios: list[Scenario], loop: Loop, arm: Arm) -> pl.DataFrame:
    return pl.DataFrame([list(run(scenario, loop, arm, Settings()))[-1] for scenario in scenarios])


def tune(seeds: int) -> None:
    scenario, loop = Scenario(watch_time=False), Loop()
    for rates in GRID:
        driver = BiasedMF(create_world(scenario, loop.flagged_share), *rates)
        *_, last = run(scenario, loop, ARMS["biased-mf"], Settings(), driver)
        print(f"BiasedMF {rates}: regret {last['regret']:.3f}")


def regret(seeds: int) -> None:
    for watch_time, logged in (False, "clicks only"), (True, "clicks and watch time"):
        scenarios = [Scenario(seed=seed, watch_time=watch_time) for seed in range(seeds)]
        for arm in ("biased-mf", "raw", "debiased"):
            regrets = last_round(scenarios, Loop(), ARMS[arm])["regret"]
            print(f"{logged:22} {arm:10} regret {regrets.mean():.3f}, by seed {regrets.round(3).to_list()}")


def unmarked(seeds: int) -> None:
    scenarios = [Scenario(seed=seed, watch_time=False) for seed in range(seeds)]
    for ranker in "unskew", "v1":
        regrets = last_round(scenarios, Loop(), Arm(ranker, ranker=ranker))["regret"]
        print(f"logged as {ranker:7} regret {regrets.mean():.3f}, by seed {regrets.round(3).to_list()}")


def new_items(seeds: int) -> None:
    scenarios = [Scenario(seed=seed, users=500, items=300, lists=70_000, watch_time=False) for seed in range(seeds)]
    for strength in 0, 1, 2, 5:
        arm = Arm("optimism", policies={"optimism": {"strength": strength}})
        last = last_round(scenarios, Loop(new_share=0.5), arm).mean().row(0, named=True)
        print(f"strength {strength}: new items found {last['new_found']:.2f}, regret {last['regret']:.3f}")


def amplification(seeds: int) -> None:
    scenarios = [Scenario(seed=seed, users=500, items=200, lists=60_000) for seed in range(seeds)]
    for sharpness in (0, 1, 2, 4):
        for arm in ("debiased", "downrank", "remove"):
            last = last_round(scenarios, Loop(sharpness=sharpness), ARMS[arm]).mean().row(0, named=True)
            print(
                f"β {sharpness} {arm:9} flagged {last['flagged']:.3f}, for leaning users {last['flagged_leaning']:.3f}"
            )


def main() -> None:
    parts = {part.__name__: part for part in (tune, regret, unmarked, new_items, amplification)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=parts)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    for part in [parts[arguments.part]] if arguments.part else parts.values():
        part(arguments.seeds)


if __name__ == "__main__":
    main()
