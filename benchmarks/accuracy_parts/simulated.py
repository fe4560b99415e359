"""How well the scores rank, on simulated services whose truth is known."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl
from estimates import LISTS_ONLY, Row

from accuracy_parts.measures import everything, settings_with
from unskew.evaluation.simulator import Scenario, simulate
from unskew.evaluation.simulator.service import Logs
from unskew.offline.replay import trainer_after

STANDARD = Scenario(**LISTS_ONLY)
HARD_CASES = {
    "2,000 lists": {"lists": 2000},
    "10,000 lists": {"lists": 10_000},
    "60,000 lists": {"lists": 60_000},
    "nothing shuffled": {"shuffled_share": 0},
    "no bias at all": {"position": 0},
    "cascade users": {"cascade": 0.7},
    "trust bias": {"trust": 0.3},
    "a poor ranker": {"ranker_noise": (1.5,)},
    "charts, the same for everyone": {"context_share": 1, "contexts": 100},
}
SUMMARIES = {"summary_share": 1, "summary_weights": (0.4, 0.8, -0.2, -0.1, 0.3), "summary_spread": 0.8, "lists": 60_000}


def runs(seeds: int, **knobs: object) -> Iterator[Logs]:
    """Seeds start at 101, since the model's constants were chosen on lower ones."""
    return (simulate(replace(STANDARD, seed=101 + seed, **knobs)) for seed in range(seeds))


def regrets(logs: Logs, signal: str = "appeal", **sections: object) -> list[float]:
    """Of `score` and of `raw_score`."""
    scores = everything(trainer_after(logs.frames, settings_with(**sections)), logs.truth)
    return [logs.truth.regret(scores[name], signal=signal) for name in ("score", "raw_score")]


def against_peers(seeds: int, remembered) -> Iterator[Row]:
    """Each peer is tuned on the first seed, against the truth itself. None reads a catalogue, so we get none."""
    from accuracy_parts.peers import FOR_CLICKS

    services = [replace(logs, items=logs.items.clear()) for logs in runs(seeds)]
    theirs = {}
    for name, grid in FOR_CLICKS.items():
        best = min(grid, key=partial(_peer_regret, logs=services[0], remembered=remembered))
        theirs[name] = np.mean([_peer_regret(best, logs, remembered) for logs in services])
        yield Row(f"Top-10 regret, {name}", f"{theirs[name]:.3f}")
    ours, raw = np.mean([regrets(logs) for logs in services], axis=0)
    most = min(theirs.values()) / 2
    yield Row("Top-10 regret, `score`", f"{ours:.3f} (raw twin {raw:.3f})", f"at most {most:.3f}", bool(ours <= most))


def _peer_regret(make: partial, logs: Logs, remembered) -> float:
    played = logs.plays.select("impression_id", item_ids="item_id", clicked=1.0)
    slots = logs.impressions.select("impression_id", "user_id", "item_ids").explode("item_ids", empty_as_null=False)
    slots = slots.join(played, ["impression_id", "item_ids"], "left", maintain_order="left").fill_null(0)

    def run(peer) -> float:
        for user, item, clicked in slots.drop("impression_id").iter_rows():
            peer.learn(user, item, clicked)
        items = logs.truth.world.item_ids.to_list()
        return logs.truth.regret(np.array([[peer.predict(u, i) for i in items] for u in logs.truth.world.user_ids]))

    return remembered.result(make, slots, run)


def hard_cases(seeds: int) -> Iterator[Row]:
    for name, knobs in HARD_CASES.items():
        ours, raw = np.array([regrets(logs) for logs in runs(seeds, **knobs)]).T
        worst = (ours / raw).max() - 1
        measured = f"{ours.mean():.3f} (raw twin {raw.mean():.3f}; at worst {worst:+.1%})"
        yield Row(f"Regret, {name}", measured, "at most +5%", bool(worst <= 0.05))


def options(seeds: int) -> Iterator[Row]:
    for name, knobs, sections in (
        ("position as a feature", {}, {"corrections": {"position": {"method": "feature"}}}),
        ("`ranker_weight = 0`", {}, {"model": {"ranker_weight": 0}}),
        ("`summary_pull = 0.02`", SUMMARIES, {"model": {"summary_pull": 0.02}}),
        ("`summary_pull = 0.2`", SUMMARIES, {"model": {"summary_pull": 0.2}}),
    ):
        pairs = [(regrets(logs, **sections)[0], regrets(logs)[0]) for logs in runs(seeds, **knobs)]
        yield Row(f"Regret, {name}", "{:.3f} (default {:.3f})".format(*np.mean(pairs, axis=0)))


def plays_alone(seeds: int) -> Row:
    pairs = []
    for logs in runs(seeds):
        plays = logs.plays.drop("impression_id")
        counts = np.bincount(logs.truth.numbers(plays["item_id"]), minlength=STANDARD.items)
        pairs.append(
            (regrets(replace(logs, impressions=logs.impressions.clear(), plays=plays))[0], logs.truth.regret(counts))
        )
    return Row("Regret, plays with no lists", "{:.3f} (most played {:.3f})".format(*np.mean(pairs, axis=0)))


def clickbait(seeds: int) -> Iterator[Row]:
    left, raw, flags = [], [], []
    for logs in runs(seeds, clickbait=0.1, watch_time=True):
        trainer = trainer_after(logs.frames, settings_with())
        items = trainer.item_records(trainer.items.live()).with_columns(
            bait=pl.col("item_id").is_in(logs.truth.clickbait)
        )
        left.append(items.top_k(30, by="score")["bait"].sum())
        raw.append(items.top_k(30, by="raw_score")["bait"].sum())
        flags.append(items.select("bait", "clickbait"))
    measured = f"{np.mean(left):.1f}, at worst {max(left)} (raw twin {np.mean(raw):.1f})"
    yield Row("Clickbait in the top 30", measured, "at most 1", max(left) <= 1)
    wrong, right = pl.concat(flags).group_by("bait").agg(pl.mean("clickbait")).sort("bait")["clickbait"]
    yield Row("Items flagged as clickbait", f"{right:.0%} of the planted, {wrong:.1%} of the others")
