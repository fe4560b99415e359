import numpy as np
import polars as pl
import pytest
from scipy.signal import lfilter
from services import SERVICES
from simulated import covers, found, only
from stepwise import gathered, trained

ANCHORING, CONFORMITY, SELECTION = "anchoring/all", "conformity/all", "self_selection/all"


def rated(**knobs):
    return only(**({"ratings": 40_000} | knobs))


def label_error(logs):
    """The labels' error over the raw ratings', once the estimates have settled, and the bias records."""
    trainer, seen = trained(logs.frames)
    honest = logs.truth.ratings["honest"].to_numpy()
    label, raw = (
        np.sqrt(np.mean((gathered(seen, "ratings", name) - honest)[10_000:] ** 2)) for name in ("label", "raw")
    )
    return label / raw, {bias.key: bias for bias in trainer.biases}


def test_a_shared_mood_is_no_anchor_and_nothing_is_corrected():
    trainer, seen = trained(rated(shown_mean=True).frames)
    biases = {bias.key: bias for bias in trainer.biases}
    assert biases[ANCHORING].details["naive"] > 0.2
    assert biases[ANCHORING].details["pair_test"]["p_value"] < 1e-6
    for key in (ANCHORING, CONFORMITY, SELECTION):
        assert abs(biases[key].estimate) < 0.03
    assert (gathered(seen, "ratings", "label") == gathered(seen, "ratings", "raw")).all()
    assert (gathered(seen, "ratings", "weight") == 1).all()


@pytest.mark.parametrize(("anchoring", "conformity"), [(0.2, 0), (-0.2, 0), (0, 0.3), (0.2, 0.3)])
def test_each_pull_is_found_and_removed_once(anchoring, conformity):
    ratio, biases = label_error(rated(anchoring=anchoring, conformity=conformity, shown_mean=True))
    assert ratio < 0.45
    for key, truth in ((ANCHORING, anchoring), (CONFORMITY, conformity)):
        assert biases[key].estimate == pytest.approx(truth, abs=0.03)
        assert biases[key].applied == bool(truth)


@pytest.mark.parametrize("pull", [0, 0.2])
def test_choosing_good_items_in_runs_is_no_anchor(pull):
    random, shape = np.random.default_rng(0), (3000, 20)
    quality = np.sort(random.normal(0, 0.6, 300))
    fancy = lfilter([0.8], [1, -0.6], random.normal(0, 0.5, (3000, 40)))[:, 20:]
    item = np.searchsorted(quality, fancy).clip(max=299)
    rating = lfilter([1], [1, -pull], quality[item] + random.normal(0, 0.5, shape)) + random.normal(3, 0.4, (3000, 1))
    user, turn = np.indices(shape)
    columns = {"timestamp": 10**12 + 60_000 * (user + turn), "user_id": user, "item_id": item, "rating": rating}
    bias = found({"ratings": pl.DataFrame({name: values.ravel() for name, values in columns.items()})})[ANCHORING]
    assert bias.estimate == pytest.approx(pull, abs=0.03)


def test_the_pull_fades_with_the_time_between_ratings():
    logs = rated(anchoring=0.4, anchoring_half_life_s=30, ratings=80_000)
    ratio, biases = label_error(logs)
    assert 15 < biases[ANCHORING].details["half_life_s"] < 60
    assert biases[ANCHORING].estimate == pytest.approx(0.36, abs=0.06)
    assert ratio < 0.5


def test_borensteins_table_rises_with_the_previous_rating():
    details = found(rated(anchoring=0.2, stars=True).frames)[ANCHORING].details
    assert details["levels"] == [1, 2, 3, 4, 5]
    assert (np.diff(details["W"]) > 0).all()
    assert 0.3 < details["k"] < 0.7


def test_a_lasting_pull_is_seldom_said_to_fade():
    records = [found(rated(anchoring=0.2, stars=True, seed=seed).frames)[ANCHORING] for seed in range(10)]
    assert sum(bias.details["half_life_s"] is not None for bias in records) <= 1


@pytest.mark.parametrize("spread", [0, 1])
def test_users_get_their_own_susceptibility_only_where_they_differ(spread):
    logs = rated(anchoring=0.3, anchoring_spread=spread, users=200, activity_skew=0.5)
    trainer, _ = trained(logs.frames)
    records = trainer.user_records(trainer.users.live())
    own, true = records["anchoring"].to_numpy(), logs.truth.world.users.susceptibility
    if spread:
        assert np.corrcoef(own, true[logs.truth.numbers(records["user_id"])])[0, 1] > 0.7
    else:
        assert own.std() < 0.03


def test_ratings_with_one_time_have_no_order():
    ratings = rated(anchoring=0.2, ratings=5000).ratings.with_columns(pl.col("timestamp").min().over("user_id"))
    bias = found({"ratings": ratings})[ANCHORING]
    assert (bias.status, bias.estimate) == ("unidentified", None)
    assert "time" in bias.advice


@pytest.mark.parametrize(("shift", "factor"), [(-3.4, 0.001), (-50, 25)])
def test_the_scale_and_one_absurd_rating_make_no_difference(shift, factor):
    ratings = rated(anchoring=0.2, conformity=0.3, self_selection=1, ratings=15_000).ratings
    moved = ratings.with_columns(
        (pl.col("rating") + shift) * factor,
        pl.col("summary").struct.with_fields((pl.field("mean") + shift) * factor),
    )
    absurd = moved.with_columns(moved["rating"].clone().scatter([3, 9000], [1e6, -1e6]))
    usual, other = found({"ratings": ratings}), found({"ratings": absurd})
    for key, unit in ((ANCHORING, 1), (CONFORMITY, 1), (SELECTION, factor)):
        assert other[key].estimate / unit == pytest.approx(usual[key].estimate, abs=0.004)
        assert other[key].applied


def test_labels_stay_on_the_scale():
    _, seen = trained(rated(anchoring=0.3, conformity=0.3, stars=True, ratings=10_000).frames)
    labels = gathered(seen, "ratings", "label")
    assert (labels.min(), labels.max()) == (1, 5)
    assert len(np.unique(labels)) > 100


def test_a_display_that_never_varies_for_an_item_identifies_nothing():
    bias = found(rated(conformity=0.3, shown_mean_spread=0, ratings=10_000).frames)[CONFORMITY]
    assert (bias.status, bias.applied) == ("unidentified", False)
    assert "varies" in bias.advice


def test_a_running_mean_is_not_taken_for_a_pull():
    earlier = (pl.col("rating").cum_sum() - pl.col("rating")) / pl.int_range(pl.len())
    ratings = rated(items=4000).ratings.with_columns(summary=pl.struct(mean=earlier.over("item_id").fill_nan(None)))
    bias = found({"ratings": ratings})[CONFORMITY]
    assert not bias.applied
    assert bias.status == "unidentified" or covers(bias, 0, slack=0.03)


def test_weights_bring_the_mean_rating_toward_that_of_all_items():
    logs = rated(self_selection=1)
    trainer, seen = trained(logs.frames)
    raw, weight = (gathered(seen, "ratings", name)[10_000:] for name in ("raw", "weight"))
    truth, bias = logs.truth.item_means("rating").mean(), next(b for b in trainer.biases if b.key == SELECTION)
    assert abs(np.average(raw, weights=weight) - truth) < 0.5 * abs(raw.mean() - truth)
    assert bias.estimate == pytest.approx(raw.mean() - np.average(raw, weights=weight), abs=0.04)
    assert bias.details["weighted_by"] == ["popularity"]
    assert 0.2 <= weight.min() < weight.max() <= 5
    assert weight.mean() == pytest.approx(1, abs=0.1)


def test_busy_users_who_rate_harshly_are_weighted_down():
    ratings = rated().ratings.with_columns(pl.col("rating") - 0.4 * pl.len().over("user_id").log())
    bias = found({"ratings": ratings})[SELECTION]
    assert bias.details["weighted_by"] == ["activity"]
    assert bias.high < 0


@pytest.mark.parametrize("marks_are_true", [True, False])
def test_assigned_ratings_give_weights_that_take_the_chosen_ones_to_their_mean(marks_are_true):
    ratings = SERVICES["rated_by_taste"](0.4).frames["ratings"]
    if not marks_are_true:  # the marked ones are then like the rest, and show no selection
        ratings = ratings.with_columns(pl.col("assigned").shuffle(0))
    trainer, seen = trained({"ratings": ratings})
    bias, last = next(bias for bias in trainer.biases if bias.bias == "self_selection"), seen[-2].ratings
    assert (bias.status, bias.applied) == ("randomized", marks_are_true)
    wanted = ratings.filter("assigned")["rating"].mean()
    assert np.average(last.raw, weights=last.weight) == pytest.approx(wanted, abs=0.2)


def test_ratings_that_fall_down_each_users_screen_are_no_selection_by_activity():
    ratings = rated(activity_skew=0, users=2000).ratings
    best_first = ratings.with_columns(pl.col("item_id", "rating").sort_by("rating", descending=True).over("user_id"))
    bias = found({"ratings": best_first})[SELECTION]
    assert not bias.applied and covers(bias, 0)
