"""The simulator is the yardstick for every estimator, so each dial is checked here by a direct measurement."""

import json

import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from scipy.stats import spearmanr
from simulated import only

from unskew.evaluation.simulator import Scenario, Truth, simulate
from unskew.evaluation.simulator.world import World


def slots(logs):
    """One row per shown item, with its click and its true appeal."""
    clicks = logs.plays.select("impression_id", item_ids="item_id", click=1)
    shown = logs.impressions.with_columns(slot=pl.int_ranges(pl.col("item_ids").list.len())).explode("item_ids", "slot")
    shown = shown.join(clicks, on=["impression_id", "item_ids"], how="left", maintain_order="left")
    appeal = logs.truth.of("appeal", Truth.numbers(shown["user_id"]), Truth.numbers(shown["item_ids"]))
    return shown.with_columns(pl.col("click").fill_null(0), appeal=appeal)


def examination(shown):
    return shown.group_by("slot").agg(ratio=pl.sum("click") / pl.sum("appeal")).sort("slot")["ratio"].to_numpy()


def test_a_seed_fixes_every_byte(tmp_path):
    for name, seed in ("a", 1), ("b", 1), ("c", 2):
        simulate(Scenario(seed=seed, lists=200, ratings=50, playlist_plays=50)).write(tmp_path / name)
    files = {name: [path.read_bytes() for path in sorted((tmp_path / name).iterdir())] for name in "abc"}
    assert len(files["a"]) == 6
    assert files["a"] == files["b"]
    assert all(one != other for one, other in zip(files["a"], files["c"], strict=True))


def test_writing_again_leaves_no_events_of_the_earlier_simulation(tmp_path):
    only(lists=10).write(tmp_path)
    only(ratings=10).write(tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {"ratings.jsonl", "items.jsonl", "truth.json"}


def test_the_truth_file_rebuilds_the_preferences(tmp_path):
    logs = only(lists=10, seed=3, clickbait=0.1)
    logs.write(tmp_path)
    record = json.loads((tmp_path / "truth.json").read_text())
    world, some = World.create(Scenario(**record["scenario"])), np.arange(50)
    assert len(record["clickbait"]) == 40
    assert np.array_equal(world.appeal(some, some), logs.truth.of("appeal", some, some))


def test_events_are_ordered_distinct_and_within_the_span():
    logs = simulate(Scenario(lists=2000, ratings=2000, playlist_plays=2000, summary_pairs=32, items=13))
    for frame in logs.impressions, logs.plays, logs.ratings, logs.playlists:
        assert frame["timestamp"].is_sorted()
        assert frame["timestamp"].is_between(logs.truth.scenario.start_ms, logs.truth.scenario.end_ms).all()
        assert frame.to_series(0).is_unique().all()
    assert (logs.impressions["item_ids"].list.n_unique() == logs.impressions["item_ids"].list.len()).all()


@pytest.mark.parametrize("position", [0, 1])
def test_clicks_are_examination_times_appeal(position):
    logs = only(lists=20_000, position=position)
    assert examination(slots(logs)) == pytest.approx(logs.truth.curves["default"], rel=0.1)


def test_each_surface_has_its_curve_and_one_changes():
    curves = {"grid": [1, 0.3, 0.8], "feed": [1, 0.5, 0.2]}
    logs = only(lists=40_000, slots=3, curves=curves, later_curves={"feed": [1, 0.9, 0.9]})
    parts = slots(logs).with_columns(late=pl.col("timestamp") >= logs.truth.scenario.change_ms)
    for (surface, late), shown in parts.group_by("surface", "late"):
        expected = (logs.truth.curves if late else logs.truth.first_curves)[surface]
        assert examination(shown) == pytest.approx(expected, abs=0.06)


def test_cascade_users_leave_and_trusting_users_click_more_at_the_top():
    assert only(lists=2000, cascade=1).plays["impression_id"].is_unique().all()
    trusted = examination(slots(only(lists=5000, trust=0.5)))
    assert trusted[0] > 1.5


@pytest.mark.parametrize("shuffle", ["top", "fairpairs", "randpair"])
def test_items_move_only_within_the_logged_groups_and_uniformly(shuffle):
    logs = only(lists=3000, shuffled_share=0.5, shuffle=shuffle, shuffle_depth=5, ranker_scores=True)
    swapped = []
    for groups, scores in logs.impressions.select("shuffled", "ranker_scores").iter_rows():
        scores = np.array(scores)
        for group in groups or []:
            cells = np.array(group) - 1
            swapped.append(scores[cells[0]] < scores[cells[-1]])
            scores[cells] = -np.sort(-scores[cells])
        assert (np.diff(scores) <= 0).all()
    assert np.mean(swapped) == pytest.approx(0.5, abs=0.04)


def test_charts_are_unpersonalised_and_the_noisier_ranker_is_worse():
    shown = slots(only(lists=6000, context_share=0.5, ranker_noise=(0.2, 1.5)))
    chart = shown["context"].is_not_null()
    world = World.create(Scenario())
    affinity = world.affinity(Truth.numbers(shown["user_id"]), Truth.numbers(shown["item_ids"]))
    assert abs(affinity[chart].mean()) < 0.05 < 0.4 < affinity[~chart].mean()
    appeal = dict(shown.filter(~chart).group_by("ranker").agg(pl.mean("appeal")).iter_rows())
    assert appeal["v1"] > 1.2 * appeal["v2"]


def test_with_no_pull_ratings_are_honest_and_items_are_rated_alike():
    logs = only(ratings=20_000)
    assert logs.ratings["rating"].equals(logs.truth.ratings["honest"])
    assert logs.ratings["rating"].mean() == pytest.approx(3.4, abs=0.05)
    assert only(ratings=20_000, self_selection=1).ratings["rating"].mean() > 3.6


@pytest.mark.parametrize("half_life_s", [0, 30])
def test_anchoring_passes_on_the_previous_deviation(half_life_s):
    logs = only(ratings=2000, anchoring=0.3, anchoring_spread=1, anchoring_half_life_s=half_life_s)
    user, users = Truth.numbers(logs.ratings["user_id"]), logs.truth.world.users
    fade = 0.5 ** (pl.col("timestamp").diff() / 1000 / half_life_s) if half_life_s else 1
    events = logs.ratings.with_columns(usual=3.4 + users.generosity[user], pull=0.3 * users.susceptibility[user])
    pulled = (pl.col("pull") * fade * (pl.col("rating") - pl.col("usual")).shift()).over("user_id").fill_null(0)
    recovered = events.select(pl.col("rating") - pulled).to_series()
    assert recovered.to_numpy() == pytest.approx(logs.truth.ratings["honest"].to_numpy(), abs=0.002)


def test_conformity_moves_a_rating_toward_the_mean_shown():
    logs = only(ratings=500, conformity=0.25)
    expected = 0.75 * logs.truth.ratings["honest"] + 0.25 * logs.ratings["summary"].struct["mean"]
    assert logs.ratings["rating"].to_numpy() == pytest.approx(expected.to_numpy(), abs=0.002)


@pytest.mark.parametrize(("dial", "low", "high"), [(0, -0.08, 0.08), (0.6, 0.5, 0.8)])
def test_duration_drives_watch_time(dial, low, high):
    plays = only(lists=5000, items=4000, duration=dial).plays
    assert low < spearmanr(plays["played_ms"], plays["duration_ms"]).statistic < high


@pytest.mark.parametrize("dial", [0, 0.4])
def test_own_playlists_lift_the_same_pair_only_by_the_dial(dial):
    logs = only(playlist_plays=20_000, own_playlist=dial)
    own, watched = pl.col("playlist_owner_id") == pl.col("user_id"), pl.col("played_ms").log()
    lift = watched.filter(own).mean() - watched.filter(~own).mean()
    assert logs.plays.group_by("user_id", "item_id").agg(lift=lift)["lift"].mean() == pytest.approx(dial, abs=0.03)
    assert logs.plays.select(lift).item() > dial + 0.2
    assert logs.truth.own_playlist_lift == pytest.approx(dial / 2.4, abs=0.03)


def test_clickbait_leads_on_appeal_and_trails_on_satisfaction():
    truth = only(clickbait=0.1).truth
    planted = truth.world.items.clickbait
    assert planted[np.argsort(-truth.item_means("appeal"))[:30]].all()
    assert not planted[np.argsort(-truth.item_means("value"))[:30]].any()


def test_the_paired_design_is_balanced_and_follows_its_weights():
    logs = only(summary_pairs=8000, summary_weights=(0, 1, 0, 0, 0))
    shown = slots(logs).with_columns(summary=pl.col("summaries").list.get("slot")).unnest("summary")
    profiles = shown.group_by("count", "mean", "variance", "skewness", "origin").len()
    assert profiles["len"].to_list() == [500] * 32
    assert shown.filter(mean=4.3)["click"].mean() == pytest.approx(expit(1), abs=0.02)
    assert shown.filter(count=70)["click"].mean() == pytest.approx(0.5, abs=0.02)


def test_bots_click_blindly():
    logs = only(lists=5000, bots=0.02, position=1)
    by_bots = slots(logs).filter(pl.col("user_id").is_in(logs.truth.bots))
    assert by_bots.group_by("slot").agg(pl.mean("click"))["click"].to_numpy() == pytest.approx(0.5, abs=0.08)


def test_regret_runs_from_perfect_to_random():
    truth = only().truth
    perfect = truth.of("appeal", np.arange(1500)[:, None], np.arange(400))
    assert truth.regret(perfect) == pytest.approx(0, abs=1e-9)
    assert truth.regret(perfect[[7, 3]], users=[7, 3]) == pytest.approx(0, abs=1e-9)
    assert truth.regret(np.random.default_rng(0).random(perfect.shape)) == pytest.approx(1, abs=0.02)
    assert 0.2 < truth.regret(truth.item_means("appeal")) < 0.8


@pytest.mark.parametrize(
    ("knobs", "message"),
    [
        ({"shuffled_share": 5}, "shuffled_share is 5, expected a number from 0 to 1"),
        ({"position": float("nan")}, "position is nan"),
        ({"lists": 10**7, "slots": 100}, "expected at most 500,000,000"),
        ({"items": 5}, "slots is 10, expected at most the 5 items"),
        ({"curves": {"home": [1, 0.5]}}, "expected 10 slots"),
        ({"later_curves": {"home": [1] * 10}}, "later_curves names 'home'"),
        ({"summary_weights": (1,)}, "expected five numbers"),
    ],
)
def test_an_impossible_scenario_is_refused(knobs, message):
    with pytest.raises(ValueError, match=message):
        Scenario(**knobs)


def test_a_sparse_service_has_few_clicks_a_long_tail_and_turnover():
    logs = simulate(Scenario.sparse(lists=20_000, ratings=0, playlist_plays=0))
    assert 0.015 < logs.plays.height / 200_000 < 0.03
    first, last = (
        lists["item_ids"].explode(empty_as_null=False).value_counts(sort=True)
        for lists in (logs.impressions.head(2000), logs.impressions.tail(2000))
    )
    assert first["count"].head(200).sum() > 0.5 * first["count"].sum()
    assert len(set(first["item_ids"].head(20)) & set(last["item_ids"].head(20))) < 5
