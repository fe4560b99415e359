import numpy as np
import polars as pl
import pytest
from simulated import covers, found, only
from stepwise import gathered, trained

from unskew.estimators.duration import quantile

DURATION, OWN = "duration/all", "own_playlist/all"


def plays_of(played_ms, duration_ms):
    number = np.arange(len(played_ms))
    columns = {"user_id": number % 997, "item_id": number % 101, "played_ms": played_ms, "duration_ms": duration_ms}
    return {"plays": pl.DataFrame({"timestamp": 1_700_000_000_000 + 1000 * number, **columns}, nan_to_null=True)}


@pytest.mark.parametrize("duration", [0, 0.6, 1])
def test_the_label_does_not_depend_on_length(duration):
    trainer, seen = trained(only(playlist_plays=30_000, items=3000, duration=duration).frames)
    length, label, raw = (gathered(seen, "plays", name)[5000:] for name in ("duration_ms", "label", "raw"))
    assert abs(np.corrcoef(np.log(length), label)[0, 1]) < 0.03
    assert duration == 1 or np.corrcoef(np.log(length), raw)[0, 1] < -0.2
    assert label.mean() == pytest.approx(0.5, abs=0.01)
    assert next(bias for bias in trainer.biases if bias.key == DURATION).estimate == pytest.approx(duration, abs=0.15)


def test_ties_take_mid_ranks_and_loops_come_above_full_plays():
    played = np.tile([0.0, 0, 10_000, 20_000, 60_000, 60_000, 60_000, 60_000, 130_000, 9e9], 300)
    parameters = trained(plays_of(played, np.full(3000, 60_000.0)))[0].parameters["duration"]
    labels = quantile(np.array([0, 15_000, 60_000, 59_500, 200_000, 1e12, np.nan]), np.full(7, 60_000.0), parameters)
    np.testing.assert_allclose(labels, [0.1, 0.3, 0.6, 0.6, 0.9, 0.95, np.nan], atol=0.01)


@pytest.mark.parametrize("unknown", [0, np.nan])
def test_plays_of_unknown_length_are_ranked_among_themselves(unknown):
    played = np.random.default_rng(0).lognormal(9, 1, 6000)
    known = np.arange(6000) % 2 == 0
    _, seen = trained(plays_of(np.where(known, 20 * played, played), np.where(known, 3e6, unknown)))
    label = gathered(seen, "plays", "label")
    assert np.abs(label - played.argsort().argsort() / 6000)[2000:].max() < 0.06


def test_a_length_never_met_still_gets_a_label():
    played = np.random.default_rng(0).lognormal(9, 1, 2000)
    parameters = trained(plays_of(played, np.full(2000, 60_000.0)))[0].parameters["duration"]
    labels = quantile(np.array([5.0, 1e11, np.median(played)]), np.array([10, 1e12, np.nan]), parameters)
    assert ((labels >= 0) & (labels <= 1)).all()
    assert labels[2] == pytest.approx(0.5, abs=0.06)


def test_without_watch_time_both_say_what_to_log():
    biases = found(only(playlist_plays=3000, watch_time=False).frames)
    for key in (DURATION, OWN):
        assert (biases[key].status, biases[key].applied) == ("unidentified", False)
        assert "played_ms" in biases[key].advice
    assert biases[OWN].details["times_as_often"] == pytest.approx(1.5, abs=0.15)


def test_liking_what_one_added_is_no_lift():
    trainer, seen = trained(only(playlist_plays=30_000, duration=0.6).frames)
    bias = next(bias for bias in trainer.biases if bias.key == OWN)
    assert bias.details["naive"] > 0.08
    assert abs(bias.estimate) < 0.015
    assert not any("own_playlist" in batch.plays.corrections for batch in seen if batch.plays is not None)


@pytest.mark.parametrize("logged", ["owner", "edits"])
def test_the_lift_is_found_and_taken_out_once(logged):
    logs = only(playlist_plays=30_000, duration=0.6, own_playlist=0.4)
    edits = {"plays": logs.plays.drop("playlist_owner_id"), "playlists": logs.playlists}
    frames = edits if logged == "edits" else {"plays": logs.plays}
    trainer, seen = trained(frames)
    bias = next(bias for bias in trainer.biases if bias.key == OWN)
    assert covers(bias, logs.truth.own_playlist_lift, slack=0.005)
    assert bias.details["times_as_often_low"] < bias.details["times_as_often"] == pytest.approx(1.5, abs=0.1)

    _, watched = trained(frames, corrections={"own_playlist": {"mode": "observe"}})
    removed = (gathered(watched, "plays", "label") - gathered(seen, "plays", "label"))[10_000:]
    own = (logs.plays["playlist_owner_id"] == logs.plays["user_id"]).to_numpy()[10_000:]
    assert removed[own].mean() == pytest.approx(logs.truth.own_playlist_lift, abs=0.02)
    assert not removed[~own].any()


def test_the_lucky_play_that_led_to_an_addition_is_not_compared():
    logs = only(playlist_plays=20_000, duration=0.6)
    lengths = logs.items.select("item_id", "duration_ms")
    lucky = logs.playlists.filter(action="add").join(lengths, "item_id")
    lucky = lucky.select("user_id", "item_id", "duration_ms", pl.col("timestamp") - 1000, played_ms="duration_ms")
    assert abs(found(logs.frames | {"plays": pl.concat([logs.plays, lucky], how="diagonal")})[OWN].estimate) < 0.02


def test_plays_from_before_the_addition_serve_when_there_are_no_others():
    logs = only(playlist_plays=30_000, duration=0.6, own_playlist=0.4)
    own = pl.col("playlist_owner_id") == pl.col("user_id")
    visit = pl.col("timestamp").get(pl.len() * pl.col("user_id").str.tail(1).cast(int).first() // 10).over("user_id")
    plays = logs.plays.with_columns(timestamp=visit + 1000 * own.cast(pl.Int64))
    bias = found({"plays": plays})[OWN]
    assert bias.applied
    assert bias.estimate == pytest.approx(logs.truth.own_playlist_lift, abs=0.02)
    assert "before" in bias.advice
