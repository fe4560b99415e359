"""How near the corrections' estimates come to planted truth and to public measurements, with default settings.

python benchmarks/estimates.py [--data FOLDER] [--seeds 5] [--interval-seeds 100]
"""

import argparse
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
import polars as pl
import public_data
from public_data import Frames

from unskew.evaluation.simulator import Scenario, simulate
from unskew.offline.replay import replay, trainer_after
from unskew.schemas.biases import Bias
from unskew.schemas.settings import Settings

LISTS_ONLY = {"ratings": 0, "playlist_plays": 0, "watch_time": False, "countries": ()}
EVIDENCE = {
    "5% shuffled": {},
    "5% top-five shuffles": {"shuffle_depth": 5},
    "5% FairPairs": {"shuffle": "fairpairs"},
    "5% RandPair": {"shuffle": "randpair"},
    "30% contexts": {"shuffled_share": 0, "context_share": 0.3},
    "ranker scores": {"shuffled_share": 0, "ranker_scores": True},
    "5% shuffled, 100,000 users": {"users": 100_000, "items": 5000},
    "nothing (not applied)": {"shuffled_share": 0},
}


class Row(NamedTuple):
    case: str
    measured: str
    target: str = ""
    met: bool | None = None


def rows(data: Path | None = None, seeds: int = 5, interval_seeds: int = 100) -> Iterator[Row]:
    yield from curves(seeds)
    yield changing_curve(seeds)
    yield from anchoring(seeds)
    yield from coverage(interval_seeds)
    if data:
        yield from ranklens(data)
        yield borenstein(data)
        yield from kuairand(data)


def biases(frames: Frames, **corrections: dict) -> dict[str, Bias]:
    settings = msgspec.convert({"corrections": corrections}, Settings)
    return {bias.bias: bias for bias in trainer_after(frames, settings).biases}


def labels(frames: Frames) -> tuple[pl.DataFrame, dict[str, Bias]]:
    with tempfile.TemporaryDirectory() as out:
        trainer = replay(frames, Path(out), Settings()).trainer
        written = pl.read_ndjson(Path(out) / "labels.jsonl", infer_schema_length=None)
    return written, {bias.bias: bias for bias in trainer.biases}


def curve_error(scenario: Scenario, **position: float) -> float:
    logs = simulate(scenario)
    estimate = np.array(biases(logs.frames, position=position)["position"].estimate)
    return float(np.abs(estimate / logs.truth.curves["default"] - 1)[1:].mean())


def _errors(case: str, errors: list[float], most: float | None) -> Row:
    measured = f"error {np.mean(errors):.1%}, at worst {max(errors):.1%}"
    return Row(case, measured, f"within {most:.0%}", bool(np.mean(errors) <= most)) if most else Row(case, measured)


def curves(seeds: int) -> Iterator[Row]:
    for name, knobs in EVIDENCE.items():
        errors = [curve_error(Scenario(seed=seed, **LISTS_ONLY, **knobs)) for seed in range(seeds)]
        yield _errors(f"Position, 200,000 lists: {name}", errors, None if knobs else 0.04)


def changing_curve(seeds: int) -> Row:
    later = {"later_curves": {"default": (np.arange(1, 11) ** -0.3).tolist()}, "change_at": 5 / 7}
    errors = [curve_error(Scenario(seed=seed, **LISTS_ONLY, **later), half_life_days=2) for seed in range(seeds)]
    return _errors("Position, one half-life (2 days) after slot 10 goes from 0.20 to 0.50", errors, 0.1)


def anchoring(seeds: int) -> Iterator[Row]:
    for pull in (0.0, 0.2):
        misses, errors = [], []
        for seed in range(seeds):
            logs = simulate(Scenario(seed=seed, lists=0, playlist_plays=0, anchoring=pull))
            written, found = labels(logs.frames)
            both = written.join(logs.truth.ratings, "event_id")
            misses.append(abs(found["anchoring"].estimate - pull))
            errors.append([((both[name] - both["honest"]) ** 2).mean() ** 0.5 for name in ("raw", "label")])
        raw, label = np.mean(errors, axis=0)
        yield Row(f"Anchoring of {pull}", f"off by {max(misses):.3f} at worst", "within 0.03", max(misses) <= 0.03)
        target, met = ("down 35%", label <= 0.65 * raw) if pull else ("not up", label <= raw + 1e-4)
        yield Row(f"Anchoring of {pull}: label RMSE", f"{raw:.3f} raw, {label:.3f} corrected", target, bool(met))


def coverage(seeds: int) -> Iterator[Row]:
    size = {"lists": 20_000, "ratings": 10_000, "playlist_plays": 10_000, "shown_mean": True, "countries": ()}
    covered, applied = defaultdict(list), defaultdict(list)
    for seed in range(seeds):
        for effect, scenario in (
            ("planted", Scenario(seed=seed, conformity=0.3, **size)),
            ("absent", Scenario.unbiased(seed=seed, **size)),
        ):
            logs = simulate(scenario)
            found = biases(logs.frames)
            for name, truth in _truths(scenario, logs.truth.curves["default"], logs.truth.own_playlist_lift).items():
                bias = found[name]
                within = False if bias.low is None else (np.array(bias.low) <= truth) & (truth <= np.array(bias.high))
                covered[name, effect].append(np.mean(within[1:] if name == "position" else within))
                applied[name, effect].append(bias.applied)
    for (name, effect), hits in sorted(covered.items()):
        measured = f"covers {np.mean(hits):.0%}, applied in {np.mean(applied[name, effect]):.0%}"
        yield Row(f"Interval, {seeds} seeds: {name}, {effect}", measured, "covers 90%", bool(np.mean(hits) >= 0.9))


def _truths(scenario: Scenario, curve: list[float], lift: float | None) -> dict[str, object]:
    """Duration and self-selection have no planted value in their estimates' units, so only their absence is known."""
    logs = np.log(curve)
    ends = {"primacy": np.expm1(-logs[3:7].mean()), "recency": np.expm1(logs[9] - logs[6:9].mean())}
    dials = {"position": curve, "own_playlist": lift, "anchoring": scenario.anchoring}
    absent = {name: 0 for name in ("duration", "self_selection") if not getattr(scenario, name)}
    return dials | {"conformity": scenario.conformity} | ends | absent


def ranklens(data: Path) -> Iterator[Row]:
    rates = pl.read_csv(data / "ranklens/impressions.csv.gz").group_by("position").agg(pl.mean("click"))
    measured = rates.sort("position")["click"].to_numpy()
    marked = public_data.ranklens(data)
    unmarked = marked | {"impressions": marked["impressions"].drop("shuffled")}
    for case, frames in (("with", marked), ("without", unmarked)):
        bias = biases(frames)["position"]
        miss, (before, last) = np.abs(bias.estimate - measured / measured[0]).mean(), bias.estimate[-2:]
        result = f"off by {miss:.3f}, ends {before:.2f}, {last:.2f}; {bias.status}"
        yield Row(f"RankLens {case} `shuffled`", result, "within 0.02, last slot up", miss <= 0.02 and last > before)


def borenstein(data: Path) -> Row:
    """A constant against that constant + 0.4 × W(previous rating), with W from half the users, tested on the rest."""
    ratings = public_data.movielens(data)["ratings"]
    train, test = (ratings.filter(pl.col("user_id").cast(pl.Int64) % 2 == half) for half in (0, 1))
    table = biases({"ratings": train})["anchoring"].details
    test = test.select("rating", previous=pl.col("rating").shift().over("user_id")).drop_nulls()
    plain = test["rating"].to_numpy() - train["rating"].mean()
    aware = plain - 0.4 * np.interp(test["previous"].to_numpy(), table["levels"], table["W"])
    cut, better = 1 - np.mean(aware**2) / np.mean(plain**2), np.mean(np.abs(aware) < np.abs(plain))
    result = f"MSE {np.mean(plain**2):.3f} to {np.mean(aware**2):.3f} (−{cut:.1%}), better in {better:.1%}"
    return Row("MovieLens, Borenstein's test", result, "his: −5.3%, better in 63.8%", bool(cut >= 0.053))


def kuairand(data: Path) -> Iterator[Row]:
    """Items with 20 views or more. Satisfaction is the mean of their labels."""
    frames = public_data.kuairand(data)
    written, _ = labels(frames)
    views = frames["plays"].group_by("item_id").agg(pl.mean("is_like"), pl.max("duration_ms"), views=pl.len())
    items = written.group_by("item_id").agg(pl.mean("raw", "label")).join(views, "item_id")
    items = items.filter(pl.col("views") >= 20, pl.col("duration_ms") > 0)
    for name, target in (("duration_ms", "within ±0.1"), ("is_like", "above watch time's")):
        label, raw = (items.select(pl.corr(value, name, method="spearman")).item() for value in ("label", "raw"))
        met = abs(label) <= 0.1 if name == "duration_ms" else label > raw
        yield Row(f"KuaiRand, rank correlation with `{name}`", f"{label:+.2f} (watch time {raw:+.2f})", target, met)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder of public data sets")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--interval-seeds", type=int, default=100)
    print("| Case | Measured | Target | Met |\n|---|---|---|---|")
    for row in rows(**vars(parser.parse_args())):
        verdict = "" if row.met is None else "yes" if row.met else "NO"
        print(f"| {row.case} | {row.measured} | {row.target} | {verdict} |", flush=True)


if __name__ == "__main__":
    main()
