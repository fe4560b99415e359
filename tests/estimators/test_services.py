"""The defaults on small versions of services that were written to break the estimators' assumptions."""

import functools

import numpy as np
import polars as pl
import pytest
from robustness import Outcome, is_right
from services import SERVICES

from unskew.columns.training_batch import TrainingBatch
from unskew.estimators.registry import apply_corrections
from unskew.offline.replay import training_batches
from unskew.schemas.settings import Settings
from unskew.schemas.settings.corrections import Corrections

# These need more events for their evidence, or its refutation, to be clear.
FULL = "sparse carousels paged_feed changing_intent_scored anchored anchored_with_series"
SIZES = dict.fromkeys([*FULL.split(), "long_is_better", "long_is_not_better"], 1) | {"trust": 2}
APPLIED = {
    "position": "sparse shuffled shuffled_rising_end shuffled_when_unsure scored sorted_back_scored charts gaps "
    "changing_intent_scored pinned_pick pinned_marked advert_first advert_first_unmarked paged_feed "
    "varied_lengths keen_scrollers",
    "conformity": "conforming_to_samples",
    "anchoring": "anchored anchored_with_series",
    "own_playlist": "own_playlists playlists_finished_anyway",
    "self_selection": "rated_by_taste",
}


@functools.cache
def outcome(name):
    return Outcome.of(name, SIZES.get(name, 0.4))


@pytest.mark.parametrize("name", SERVICES)
def test_a_correction_is_right_or_says_why_it_is_not_applied(name):
    found = outcome(name)
    assert is_right(found.errors), found.errors
    corrections = [bias for bias in found.trainer.biases if bias.bias in Corrections.__struct_fields__]
    assert all(bias.applied or bias.advice for bias in corrections)
    wanted = {bias for bias, names in APPLIED.items() if name in names.split()}
    assert wanted <= {bias.bias for bias in corrections if bias.applied}


@pytest.mark.parametrize(
    ("name", "key", "reason"),
    [
        ("sorted_back", "position/default", "not in random order"),
        ("trust", "position/default", "trust bias"),
        ("hidden_boost", "position/default", "not in the order of their `ranker_scores`"),
        ("ageing_news", "position/default", "may not keep their appeal"),
        ("shuffled_flat", "position/default", "from a flat one"),
        ("carousels_fixed", "row/all", "log `row_shuffled`"),
        ("favourites_first", "anchoring/all", "favourites first"),
    ],
)
def test_the_reason_names_the_cause_and_asks_for_nothing_that_is_logged(name, key, reason):
    found = outcome(name)
    bias, logged = found.biases[key], {column for frame in found.service.frames.values() for column in frame.columns}
    assert not bias.applied and reason in bias.advice
    assert not [field for field in logged if f"log `{field}`" in bias.advice.lower()]


@pytest.mark.parametrize("name", ["carousels", "advert_first", "advert_first_unmarked", "gaps", "paged_feed"])
def test_labels_are_alike_in_every_place(name):
    assert outcome(name).label_spread < 1.5


def test_a_curve_is_anchored_at_its_first_measured_slot():
    bias = outcome("advert_first").biases["position/default"]
    assert (bias.status, bias.estimate[1], bias.details["evidence_by_slot"][0]) == ("randomized", 1, "extrapolated")


def test_few_shuffled_clicks_give_intervals_that_cover_and_do_not_end_at_the_estimate():
    bias = (found := outcome("sparse")).biases["position/default"]
    assert found.coverage("default") > 0.85
    assert (np.less(bias.low, bias.estimate) & np.less(bias.estimate, bias.high))[1:].all()


@pytest.mark.parametrize(("name", "is_better"), [("long_is_better", True), ("long_is_not_better", False)])
def test_long_items_keep_what_likes_show_them_to_be_worth(name, is_better):
    found = outcome(name)
    assert (found.biases["duration/all"].details["merit_per_doubling"] > 0) == is_better
    score, raw = found.regrets
    assert score < 0.75 * raw


def test_keen_scrollers_do_not_lift_the_deep_slots():
    assert Outcome.of("keen_scrollers").errors["position"] < 0.07


def test_items_that_are_finished_from_anywhere_lose_no_lift():
    found = Outcome.of("playlists_finished_anyway")
    plays = found.service.frames["plays"]
    batch = TrainingBatch.of(
        max(training_batches({"plays": plays}, Settings()), key=lambda one: len(one.get("plays", ())))
    )
    apply_corrections(batch, found.trainer.parameters)
    labelled = batch.plays.frame.with_columns(label=batch.plays.label)
    means = labelled.group_by("item_id").agg(
        full=(pl.col("played_ms") == pl.col("duration_ms")).mean(),
        lift=pl.col("label").filter("own_playlist").mean() - pl.col("label").filter(~pl.col("own_playlist")).mean(),
    )
    assert abs(means.filter(pl.col("full") > 0.8)["lift"].mean()) < 0.02
