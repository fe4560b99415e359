"""Re-ranking, the terms for surface and age, and uncertainty, on services written without sight of the model."""

import functools

import numpy as np
import polars as pl
import pytest
from reranking import Outcome
from river.linear_model import BayesianLinearRegression
from scoring import START_MS, model_of, scores, settings, trained
from simulated import only

from unskew.agents.learn.trainer import Trainer
from unskew.columns.storage.saved_state import SavedState
from unskew.columns.storage.store import MemoryStore
from unskew.model.reranking.versions import MOST
from unskew.offline.replay import training_batches

SIZE = 0.4
outcome = functools.cache(lambda name: Outcome.of(name, SIZE))


@pytest.mark.parametrize(
    ("name", "most"),
    [
        ("sparse", 0.95),
        ("changing_intent", 0.7),
        ("dense", 0.5),
        ("heavy_tailed_scores", 0.6),
        ("scores_per_list", 0.7),
        ("two_versions", 0.8),
        ("unnamed_ranker", 0.6),
        ("perfect_ranker", 1.001),
    ],
)
def test_it_adds_to_the_callers_ranker_and_takes_nothing_away_on_the_way(name, most):
    first, *course, last = outcome(name).course
    assert first == 1 and max(course) < 1.01 and last < most


@pytest.mark.parametrize(("name", "regret"), [("dense", "reranked"), ("ageing_news", "alone")])
def test_frozen_river_learners_lose_what_is_gained(name, regret, monkeypatch):
    learnt = getattr(outcome(name), regret)
    monkeypatch.setattr(BayesianLinearRegression, "learn_many", lambda self, X, y: None)
    assert getattr(Outcome.of(name, SIZE), regret) > 1.8 * learnt


def test_stale_stories_sink_and_age_counts_for_nothing_where_it_does_not_matter():
    assert outcome("ageing_news").alone < 0.7 * outcome("ageing_news").production
    assert not [name for name in outcome("evergreen").trainer.state.arrays if name.endswith("age_curve")]


def test_a_much_seen_carousel_does_not_fill_the_top_tens():
    run = outcome("carousels")
    shown = run.service.frames["impressions"].select("surface", item_id="item_ids").explode("item_id").unique()
    top = shown.with_columns(score=scores(run.trainer, [""] * len(shown), shown["item_id"])["score"])
    assert top.top_k(len(top) // 4, by="score")["surface"].value_counts(normalize=True)["proportion"].max() < 0.5


@pytest.mark.parametrize("name", ["sparse", "dense"])
def test_two_uncertainties_mostly_hold_the_truth(name):
    assert 0.85 <= outcome(name).coverage <= 0.995


@pytest.mark.parametrize("scale", [1e-6, 1, 1e9])
def test_a_version_that_is_not_learnt_keeps_its_order(scale):
    run = outcome("dense")
    pairs = run.pairs.head(2000).with_columns(ranker_score=(pl.col("ranker_score") - 0.1) * scale, ranker=pl.lit("new"))
    assert np.array_equal(np.argsort(run.trainer.model.predict_many(pairs)), np.argsort(pairs["ranker_score"]))


def test_re_ranked_lists_go_on_teaching_their_version():
    frames = outcome("dense").service.frames
    lists = frames["impressions"].head(8000).with_columns(ranker=pl.lit("unskew:v9"))
    assert list(model_of(frames | {"impressions": lists}).model.record().rerankers) == ["v9"]


def test_a_new_version_takes_the_place_of_an_idle_one_and_none_of_its_residuals():
    def lists(ranker, minute):
        shown = {"user_id": "ann", "item_ids": [ranker, "b"], "ranker_scores": [2.0, 1.0], "ranker": ranker}
        return [
            shown | {"impression_id": f"{ranker}-{minute}-{n}", "timestamp": START_MS + minute * 60_000}
            for n in range(600)
        ]

    def after(*more):
        events = [event for n in range(MOST) for event in lists(f"v{n}", n)] + list(more)
        shown = pl.DataFrame(events)
        plays = shown.select("timestamp", "user_id", "impression_id", item_id=pl.lit("b"))
        trainer = model_of({"impressions": shown, "plays": plays})
        first = trainer.item_records(trainer.items.live()).filter(item_id="v0")["vectors"].item()
        return list(trainer.state.notes.values["model.rankers"]), first["ranker0"]

    names, residuals = after(*lists("new", 30))
    assert "new" not in names and residuals[0] < 0
    names, residuals = after(*lists("new", 60))
    assert (len(names), names[-1], residuals) == (MOST, "new", [0, 0])


def test_restarts_change_no_re_ranked_score():
    run, table = outcome("two_versions"), MemoryStore()
    for batch in training_batches(run.service.frames, settings()):
        storage = SavedState(table)
        restarted = trained([batch], Trainer(storage.state, settings()))
        table.write(storage.save())
    assert restarted.model.predict_many(run.pairs) == pytest.approx(run.trainer.model.predict_many(run.pairs), rel=1e-2)


def test_scores_that_widen_under_one_name_never_turn_the_order_round():
    frames, weights = outcome("dense").service.frames, []
    logits = pl.col("ranker_scores").list.eval((pl.element() / (1 - pl.element())).log() + 2)
    lists = (
        frames["impressions"]
        .head(20_000)
        .with_columns(logits * pl.when(pl.int_range(pl.len()) < 10_000).then(1).otherwise(10))
    )
    trainer = None
    for batch in training_batches(frames | {"impressions": lists}, settings()):
        trainer = trained([batch], trainer)
        weights += [reranker.head.item[0] for reranker in trainer.model.record().rerankers.values()]
    assert min(weights) > 0.5 * weights[-1] > 0


@pytest.mark.parametrize(("knows", "clickbait", "most"), [("value", 0, 0.01), ("appeal", 0.2, 0.3)])
def test_watch_time_is_added_to_a_ranker_that_lacks_it_and_not_taken_from_one_that_has_it(knows, clickbait, most):
    logs = only(users=300, items=120, lists=25_000, clickbait=clickbait, duration=0.6, shuffled_share=0.1, position=0.7)
    users, items = np.ogrid[:300, :120]
    known, shown = logs.truth.of(knows, users, items), logs.impressions.explode("item_ids", empty_as_null=False)
    logged = known[logs.truth.numbers(shown["user_id"]), logs.truth.numbers(shown["item_ids"])].reshape(-1, 10)
    lists = logs.impressions.with_columns(ranker_scores=pl.Series(logged).arr.to_list())
    world = logs.truth.world
    pairs = world.user_ids.to_frame("user_id").join(world.item_ids.to_frame("item_id"), how="cross")
    found = model_of(logs.frames | {"impressions": lists}).model.predict_many(
        pairs.with_columns(ranker_score=known.ravel())
    )
    assert logs.truth.regret(found.reshape(300, -1), signal="value") < most
