"""The model as a River recommender."""

import doctest
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from river import checks, metrics, reco
from river.linear_model import BayesianLinearRegression
from scoring import model_of
from simulated import only

from unskew.model import Recommender, recommender
from unskew.offline.replay import replay
from unskew.schemas.settings import Settings


@pytest.fixture(scope="module")
def logs():
    return only(users=200, items=80, lists=8000, position=1, shuffled_share=0.3, ranker_scores=True, watch_time=False)


@pytest.fixture(scope="module")
def labels(logs, tmp_path_factory):
    logs.write(folder := tmp_path_factory.mktemp("logs"))
    replay(folder, folder / "out", Settings(), parquet=True)
    return pl.read_parquet(folder / "out/labels.parquet")


@pytest.fixture(scope="module")
def pairs(logs):
    return logs.truth.world.user_ids.to_frame("user_id").join(
        logs.truth.world.item_ids.to_frame("item_id"), how="cross"
    )


def taught(labels, y=None):
    (model := Recommender()).learn_many(labels, y)
    return model


@pytest.mark.parametrize("check", list(checks.yield_checks(Recommender())), ids=lambda check: check.__name__)
def test_it_passes_rivers_checks(check):
    check(Recommender())


def test_it_is_the_class_that_the_service_trains(logs):
    assert type(model_of({"impressions": logs.impressions.head(5)}).model) is Recommender
    assert issubclass(Recommender, reco.base.Ranker)


def test_its_example_runs():
    assert doctest.testmod(recommender) == (0, 3)


def test_the_published_labels_teach_it_as_the_service_does(logs, labels, pairs):
    service, notebook = (model.predict_many(pairs) for model in (model_of(logs.frames).model, taught(labels)))
    regrets = [logs.truth.regret(scores.reshape(200, -1)) for scores in (service, notebook)]
    assert regrets[1] < 1.2 * regrets[0] < 0.5
    assert notebook.mean() == pytest.approx(service.mean(), rel=0.1)


def test_one_at_a_time_is_the_same_as_many_and_as_pandas(labels, pairs):
    labels, one_by_one = labels.head(4000), Recommender()
    for row in labels.iter_rows(named=True):
        one_by_one.learn_one(row["user_id"], row["item_id"], row["label"], row)
    in_pandas = pd.DataFrame(labels.drop("label").rename({"user_id": "user"}).to_dict(as_series=False))
    expected = taught(labels).predict_many(pairs)
    assert one_by_one.predict_many(pairs) == pytest.approx(expected)
    assert taught(in_pandas, pd.Series(labels["label"].to_numpy())).predict_many(pairs) == pytest.approx(expected)
    assert one_by_one.predict_one(*pairs.row(7)) == pytest.approx(expected[7])


def test_a_pickle_goes_on_learning_as_the_original(labels, pairs):
    model = taught(labels.head(40_000))
    copy = pickle.loads(pickle.dumps(model))
    for each in model, copy:
        each.learn_many(labels.slice(40_000))
    assert np.array_equal(copy.predict_many(pairs), model.predict_many(pairs))


def test_river_can_validate_it_on_ratings():
    ratings = only(users=30, items=20, ratings=600).ratings
    stream = [({"user": user, "item": item}, y) for user, item, y in ratings["user_id", "item_id", "rating"].rows()]
    model, error = Recommender(), metrics.MSE()
    for pair, rating in stream:
        error.update(rating, model.predict_one(**pair))
        model.learn_one(**pair, y=rating)
    assert error.get() < 0.8 * ratings["rating"].var()


def test_one_river_learner_lives_as_long_as_each_combiner(labels, monkeypatch):
    learners, learn_many = [], BayesianLinearRegression.learn_many
    monkeypatch.setattr(
        BayesianLinearRegression, "learn_many", lambda self, X, y: (learners.append(self), learn_many(self, X, y))
    )
    model = taught(labels.head(40_000))
    early, calls = set(map(id, learners)), len(learners)
    model.learn_many(labels.slice(40_000))
    assert len(learners) > calls + len(early) and set(map(id, learners)) == early


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"label": float("nan")}, "finite `label`"),
        ({"propensity": 0}, "`propensity` above 0"),
        ({"weight": -1}, "`weight` of 0 or more"),
        ({"weight": 50}, "`weight` up to"),
        ({"label": 4.0, "propensity": 1}, "say that it is no click"),
        ({"kind": "click"}, "`kind` of impression"),
        ({"user_id": None}, "`user_id` and an `item_id`"),
        ({"slot": 0}, "`slot` from 1"),
    ],
)
def test_bad_labels_are_refused_whole(labels, columns, cause):
    with pytest.raises(ValueError, match=cause):
        (model := Recommender()).learn_many(labels.with_columns(**{k: pl.lit(v) for k, v in columns.items()}))
    assert not model.signals


def test_a_bad_label_is_refused_at_once_and_loses_no_other():
    (model := Recommender()).learn_one("ann", "dune", 5)
    with pytest.raises(ValueError, match="weight"):
        model.learn_one("ann", "heat", 1, {"weight": -1})
    with pytest.raises(ValueError, match="finite"):
        model.learn_one("ann", "heat", True, {"propensity": 1e-7})
    assert model.predict_one("ann", "dune") == pytest.approx(5)


@pytest.fixture(scope="module")
def clicks(labels):
    named = labels.select("timestamp", "propensity", user=pl.col("user_id").str.slice(1).cast(int), item="item_id")
    return named.with_columns(pl.col("timestamp") + pl.int_range(pl.len()), y=labels["raw"] > 0).head(20_000)


AS_PEOPLE_HAVE_THEM = {
    "clicks first": lambda clicks: clicks.sort("y", descending=True),
    "integers": lambda clicks: clicks.cast({"y": pl.Int8}),
    "ids as floats": lambda clicks: pd.DataFrame(clicks.cast({"user": pl.Float64}).to_dict(as_series=False)),
    "datetimes": lambda clicks: clicks.cast({"timestamp": pl.Datetime("ms")}),
    "ISO 8601": lambda clicks: clicks.cast({"timestamp": pl.Datetime("ms")}).cast({"timestamp": pl.String}),
}


@pytest.mark.parametrize("change", AS_PEOPLE_HAVE_THEM)
def test_frames_as_people_have_them_teach_the_same(clicks, change):
    expected = taught(clicks).predict_many(clicks)
    assert taught(AS_PEOPLE_HAVE_THEM[change](clicks)).predict_many(clicks) == pytest.approx(expected)


def test_each_row_of_a_mixed_frame_has_its_own_kind(labels):
    rated = pl.DataFrame({"user_id": "u1", "item_id": ["i1", "i2"], "label": [1.0, 5.0]})
    model = taught(pl.concat([labels.head(100), rated], how="diagonal_relaxed"))
    assert (model.appeal.lists.seen, model.rating.rounds.seen) == (100, 2)
