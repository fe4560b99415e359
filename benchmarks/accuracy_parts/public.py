"""How well the model predicts and ranks on the public data sets."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import public_data
from estimates import Row

from accuracy_parts.measures import calibration_error, ndcg, predicted, rating_errors, settings_with
from unskew.offline.replay import trainer_after

FILMS = {"MovieLens": public_data.movielens, "MovieTweetings": public_data.movietweetings}


def films(data: Path, seeds: int, remembered) -> Iterator[Row]:
    """One pass in time order, without a random tenth. The peer's best setting is taken for each figure on its own."""
    for name, read in FILMS.items():
        frames, ours, theirs = read(data), [], []
        for seed in range(seeds):
            held = np.random.default_rng(101 + seed).random(frames["ratings"].height) < 0.1
            train, test = frames["ratings"].filter(~held), frames["ratings"].filter(held)
            trainer, errors = rating_errors(frames | {"ratings": train}, settings_with())
            ours.append((np.mean(errors**2), _squared_error(predicted(trainer, test), "predicted")))
            if remembered:
                theirs.append(_peer_errors(train, test, remembered))
        for column, how in enumerate(("progressive", "on a random tenth")):
            error = np.mean(ours, axis=0)[column]
            if not remembered:
                yield Row(f"{name}, MSE {how}", f"{error:.3f}")
                continue
            best = np.mean(theirs, axis=0)[:, column].min()
            yield Row(f"{name}, MSE {how}", f"{error:.3f}", f"below River BiasedMF's {best:.3f}", bool(error < best))


def _peer_errors(train: pl.DataFrame, test: pl.DataFrame, remembered) -> list[list[float]]:
    from accuracy_parts.peers import FOR_RATINGS, progressive

    def run(peer) -> list[float]:
        users, items, ratings = (train[column].to_list() for column in ("user_id", "item_id", "rating"))
        errors = progressive(peer, users, items, ratings) - ratings
        held_out = [peer.predict(user, item) for user, item in test.select("user_id", "item_id").iter_rows()]
        return [float(np.mean(errors**2)), _squared_error(test.with_columns(peer=pl.Series(held_out)), "peer")]

    return list(map(partial(remembered.result, inputs=train, run=run), FOR_RATINGS))


def _squared_error(frame: pl.DataFrame, column: str) -> float:
    return float(((frame[column] - frame["rating"]) ** 2).mean())


def order(data: Path) -> Iterator[Row]:
    for name, read in FILMS.items():
        ours, plain = (
            np.mean(rating_errors(read(data), settings_with(model={"recent_ratings": recent}))[1] ** 2)
            for recent in (True, False)
        )
        row = Row(f"{name}, next-rating MSE", f"{ours:.3f} ({ours / plain - 1:+.1%} on {plain:.3f} without order)")
        yield row._replace(target="−2%", met=bool(ours <= 0.98 * plain)) if name == "MovieLens" else row


def clara2(data: Path) -> Row:
    """Each query's graded urls, with a gain of 2 ^ grade − 1. The production order is by mean slot."""
    slots = public_data.clara2_slots(data).drop_nulls("relevance")
    urls = slots.group_by("context", "item_id", maintain_order=True).agg(
        pl.first("relevance"), production=-pl.mean("position"), click_rate=pl.mean("click")
    )
    urls = predicted(trainer_after(public_data.clara2(data), settings_with()), urls.with_columns(user_id=pl.lit("")))
    ours, raw, rate, production = (
        ndcg(urls, "context", column, 2 ** pl.col("relevance") - 1, 10)
        for column in ("score", "raw_score", "click_rate", "production")
    )
    measured = f"{ours:.4f} (raw twin {raw:.4f}, click rate {rate:.4f})"
    return Row(
        "CLARA 2, nDCG@10", measured, f"the production order's {production:.4f}", round(ours - production, 4) >= 0
    )


def ranklens(data: Path) -> Row:
    error = calibration_error(public_data.ranklens(data), settings_with())
    return Row("RankLens, expected calibration error", f"{error:.4f}", "under 0.01", error < 0.01)


def kuairand(data: Path) -> Iterator[Row]:
    """Items with 20 views or more, by the `satisfaction` of their records."""
    frames = public_data.kuairand(data)
    items = (
        frames["plays"].group_by("item_id").agg(pl.mean("is_like", "played_ms"), pl.max("duration_ms"), views=pl.len())
    )
    items = items.filter(pl.col("views") >= 20, pl.col("duration_ms") > 0).with_columns(user_id=pl.lit(""))
    items = predicted(trainer_after(frames, settings_with()), items)
    for name, target in (("duration_ms", "within ±0.1"), ("is_like", "above watch time's")):
        ours, raw = (items.select(pl.corr(c, name, method="spearman")).item() for c in ("satisfaction", "played_ms"))
        met = abs(ours) <= 0.1 if name == "duration_ms" else ours > raw
        yield Row(f"KuaiRand, `satisfaction` against `{name}`", f"{ours:+.2f} (watch time {raw:+.2f})", target, met)


def coat(data: Path, seeds: int) -> Iterator[Row]:
    """Each seed is another order, and another 5% of the test ratings to learn from. 3 or more is relevant."""
    results = []
    for seed in range(seeds):
        frames, held_out = public_data.coat_with_assigned(data, seed)
        test = predicted(trainer_after(frames, settings_with()), held_out)
        relevant = (pl.col("rating") >= 3).cast(float)
        results.append(
            [(_squared_error(test, c), ndcg(test, "user_id", c, relevant, 5)) for c in ("score", "raw_score")]
        )
    (error, gain), (raw_error, raw_gain) = np.mean(results, axis=0)
    yield Row("Coat, MSE", f"{error:.3f} (raw twin {raw_error:.3f})", "at most 1.10", bool(error <= 1.1))
    yield Row("Coat, nDCG@5", f"{gain:.3f} (raw twin {raw_gain:.3f})", "above 0.648", bool(gain > 0.648))
