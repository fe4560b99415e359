import msgspec
import numpy as np
import polars as pl
import pytest
from simulated import found, only
from statsmodels.discrete.conditional_models import ConditionalLogit

from unskew.agents.learn.trainer import Trainer
from unskew.columns.state import State
from unskew.columns.training_batch import TrainingBatch
from unskew.evaluation.simulator import Truth
from unskew.offline.replay import trainer_after, training_batches
from unskew.schemas.settings import Settings

WEIGHTS = (0.4, 0.8, -0.3, -0.2, 0.3)
STEPS = np.array([np.log(71 / 21), 0.6, 0.6, 0.7, 1])  # between the two levels of each attribute
UNFADING = {"effects": {"summaries": {"half_life_days": 1e9}}}


def changed(logs, change):
    """The events, with `change` applied to each slot's summary."""
    return logs.frames | {"impressions": logs.impressions.with_columns(pl.col("summaries").list.eval(change))}


def with_fields(**fields):
    return pl.element().struct.with_fields(**fields)


@pytest.fixture(scope="module")
def study():
    return only(summary_pairs=1600, summary_weights=WEIGHTS, activity_skew=0)


@pytest.fixture(scope="module")
def batch_fit(study):
    rows = study.impressions.explode("item_ids", "summaries").unnest("summaries")
    rows = rows.join(study.plays.select("impression_id", "item_id"), on="impression_id", maintain_order="left")
    attributes = rows.select(pl.col("count").log1p(), "mean", "variance", "skewness", pl.col("origin") == "similar")
    chosen = (rows["item_ids"] == rows["item_id"]).to_numpy().astype(int)
    return ConditionalLogit(chosen, attributes.to_numpy(), groups=np.arange(len(rows)) // 2).fit(disp=False)


@pytest.mark.parametrize(("size", "standard_errors"), [(20, 0.3), (10_000, 0.15)])
def test_one_pass_matches_the_batch_fit_of_statsmodels(study, batch_fit, size, standard_errors):
    settings = msgspec.convert(UNFADING, Settings)
    trainer = Trainer(State(), settings)
    for frames in training_batches(study.frames, settings):
        for lists in frames.get("impressions", pl.DataFrame()).iter_slices(size):
            trainer.learn(TrainingBatch.of({"impressions": lists}))
    trainer.refresh()
    bias = next(bias for bias in trainer.biases if bias.bias == "summaries")
    assert bias.observations == 1600
    assert (np.abs(bias.estimate - batch_fit.params) < standard_errors * batch_fit.bse).all()
    assert np.subtract(bias.high, bias.low) / 4 == pytest.approx(batch_fit.bse, rel=0.35)


def test_the_weights_planted_in_the_sixteen_pairs_are_recovered():
    bias = found(only(summary_pairs=20_000, summary_weights=WEIGHTS).frames)["summaries/all"]
    assert bias.estimate * STEPS == pytest.approx(WEIGHTS, abs=0.05)
    assert bias.details["sensitivity_spread"] < 0.15


def test_the_rating_scale_changes_only_the_units(study):
    stars = found(study.frames)["summaries/all"].estimate
    percent = found(changed(study, with_fields(mean=pl.field("mean") * 20)))["summaries/all"].estimate
    assert np.multiply(percent, [1, 20, 1, 1, 1]) == pytest.approx(stars, abs=1e-4)


@pytest.mark.parametrize("skewness", [pl.lit(None, pl.Float64), pl.lit(0.1), pl.field("variance") * 3])
def test_an_attribute_that_never_varies_on_its_own_has_no_weight(study, skewness):
    bias = found(changed(study, with_fields(skewness=skewness)))["summaries/all"]
    assert bias.estimate[3] is None
    assert bias.low[1] < WEIGHTS[1] / STEPS[1] < bias.high[1]


def test_identical_summaries_identify_nothing(study):
    bias = found(changed(study, pl.element().first().repeat_by(2).explode()))["summaries/all"]
    assert bias.status == "unidentified"
    assert "differ within a list" in bias.advice


def test_a_ranker_that_sorts_by_the_mean_does_not_make_position_look_like_its_pull():
    logs = only(lists=10_000, summary_share=1, position=1, shuffled_share=0, candidates=10, ranker_noise=(100,))
    bias = found(changed(logs, pl.element().sort_by(pl.element().struct["mean"], descending=True)))["summaries/all"]
    assert bias.estimate[1] == pytest.approx(0, abs=0.12)


@pytest.mark.parametrize("spread", [0, 1])
def test_users_sensitivities_follow_the_truth_and_stay_at_one_where_all_are_alike(spread):
    logs = only(summary_pairs=20_000, summary_weights=WEIGHTS, summary_spread=spread, users=300, activity_skew=0)
    trainer = trainer_after(logs.frames, Settings())
    records = trainer.user_records(trainer.users.live())
    true = logs.truth.world.users.sensitivity[Truth.numbers(records["user_id"])]
    assert np.sqrt(np.mean((records["summary_sensitivity"].to_numpy() - true) ** 2)) < (0.3 if spread else 0.05)


def test_an_items_utility_is_that_of_its_latest_summary():
    logs = only(summary_pairs=8000, summary_weights=(0, 1, 0, 0, 0), items=40)
    trainer = trainer_after(logs.frames, Settings())
    shown = logs.impressions.explode("item_ids", "summaries").unnest("summaries")
    latest = shown.group_by(item_id="item_ids").agg(pl.last("mean"))
    records = trainer.item_records(trainer.items.live()).join(latest, on="item_id")
    expected = np.where(records["mean"] > 4, 0.5, -0.5)
    assert records["summary_utility"].to_numpy() == pytest.approx(expected, abs=0.15)
