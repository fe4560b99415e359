import numpy as np
import polars as pl
import pytest
from simulated import only
from stepwise import gathered, trained

from unskew.estimators.statistics.evidence import GROUPS, jackknife

KEYS = ("position/default", "anchoring/all", "conformity/all", "self_selection/all", "duration/all", "own_playlist/all")
DIALS = {"position": 0.7, "anchoring": 0.2, "conformity": 0.3, "self_selection": 1, "duration": 0.6}


@pytest.fixture(scope="module")
def service():
    logs = only(lists=15_000, ratings=12_000, playlist_plays=8000, shuffled_share=0.2, own_playlist=0.4, **DIALS)
    return logs, {bias.key: bias for bias in trained(logs.frames)[0].biases}


def bot(logs, start):
    """It shuffles every list and plays the last slot, gives 5 stars, and finishes only its own playlist's items."""

    def its(frame, key):
        later = frame.tail(round(len(frame) * (1 - start)))
        return later.sample(len(frame) // 9, seed=0).with_columns("bot" + pl.col(key), user_id=pl.lit("bot"))

    lists = its(logs.impressions, "impression_id").with_columns(shuffled=[list(range(1, 11))])
    clicks = lists.select("impression_id", "timestamp", "user_id", item_id=pl.col("item_ids").list.last())
    own = pl.int_range(pl.len()) % 2 == 0
    listens = its(logs.plays.drop("impression_id"), "event_id").with_columns(
        item_id=pl.lit("i1"),
        playlist_id=pl.lit("mix"),
        playlist_owner_id=pl.when(own).then("user_id"),
        played_ms=pl.col("duration_ms") * own,
    )
    ratings = its(logs.ratings, "event_id").with_columns(rating=5.0)
    added = {"impressions": [lists], "plays": [clicks, listens], "ratings": [ratings]}
    return logs.frames | {k: pl.concat([logs.frames[k], *more], how="diagonal_relaxed") for k, more in added.items()}


@pytest.mark.parametrize(("start", "at_once"), [(0, None), (0.8, None), (0, 100), (0.5, 100)])
def test_a_bot_with_a_tenth_of_the_events_moves_no_estimate_out_of_its_interval(service, start, at_once):
    logs, clean = service
    biases = {bias.key: bias for bias in trained(bot(logs, start), at_once)[0].biases}
    for key in KEYS:
        estimate = np.array(biases[key].estimate)
        assert ((clean[key].low <= estimate) & (estimate <= clean[key].high)).all(), key


@pytest.mark.parametrize("users", [3, 30, 3000])
def test_ordinary_users_are_trusted_however_few_they_are(users):
    _, seen = trained(only(ratings=10_000, users=users, activity_skew=0.5).frames)
    assert gathered(seen, "ratings", "trust").mean() > 0.98


def test_one_wild_group_is_left_out_and_ordinary_ones_are_not():
    sums = np.c_[np.random.default_rng(0).normal(100, 10, GROUPS), np.full(GROUPS, 100)]
    mean, margin, _ = jackknife(sums, lambda stack: stack[:, 0] / stack[:, 1])
    assert mean == pytest.approx(sums[:, 0].mean() / 100)
    assert margin == pytest.approx(2.04 * sums[:, 0].std(ddof=1) / 100 / GROUPS**0.5)
    sums[5, 0] = 900
    assert jackknife(sums, lambda stack: stack[:, 0] / stack[:, 1])[0] == pytest.approx(mean, abs=margin / 2)
