import numpy as np
import polars as pl
import pytest
from accuracy_parts.measures import rating_errors
from scoring import events, grid, model_of, published, scores, settings, trained
from simulated import only

from unskew.columns.training_batch import TrainingBatch
from unskew.offline.replay import training_batches

SMALL = {"users": 200, "items": 100}


@pytest.fixture(scope="module")
def logs():
    return only(**SMALL, ratings=15_000)


def error(logs, ratings, unit=1, zero=0):
    true = logs.truth.of("rating", np.arange(SMALL["users"])[:, None], np.arange(SMALL["items"]))
    return np.mean(((grid(model_of({"ratings": ratings}), logs.truth)["rating"] - zero) / unit - true) ** 2)


def test_ratings_alone_give_personal_scores(logs):
    found = grid(model_of(logs.frames), logs.truth)
    assert set(found) == {"score", "raw_score", "rating"}
    assert np.array_equal(found["score"], found["rating"])
    best_for_all = logs.truth.regret(logs.truth.item_means("rating"), signal="rating")
    assert logs.truth.regret(found["score"], signal="rating") < 0.8 * best_for_all


@pytest.mark.parametrize(("unit", "zero"), [(1e-3, 0), (2e4, -5e5)])
def test_any_scale_gives_the_same_model(logs, unit, zero):
    rescaled = logs.ratings.with_columns(pl.col("rating") * unit + zero)
    assert error(logs, rescaled, unit, zero) == pytest.approx(error(logs, logs.ratings), rel=0.03)


@pytest.mark.parametrize("place", [0, 1, 14_990])
def test_one_absurd_rating_poisons_nothing(logs, place):
    ratings = logs.ratings.with_columns(logs.ratings["rating"].clone().scatter(place, 1e6))
    assert error(logs, ratings) < 1.1 * error(logs, logs.ratings)


def test_a_label_that_is_no_number_is_skipped(logs):
    first, *rest = training_batches({"ratings": logs.ratings.head(3000)}, settings())
    trainer, batch = trained([first]), TrainingBatch.of(rest[0])
    batch.ratings.label[::3] = np.nan
    trainer.learn(batch)
    assert np.isfinite(grid(trained(rest[1:], trainer), logs.truth)["score"]).all()


def test_thumbs_that_are_nearly_all_up_still_rank():
    random = np.random.default_rng(0)
    items = random.integers(20, size=4000)
    ratings = events(random.integers(300, size=4000), items, rating=1.0 * ((items > 0) | (random.random(4000) < 0.5)))
    disliked, liked = scores(model_of({"ratings": ratings}), ["new", "new"], ["i0", "i1"])["rating"]
    assert disliked == pytest.approx(0.5, abs=0.15) and 0.95 < liked <= 1


def test_recent_residuals_predict_the_next_rating_only_where_there_is_mood(logs):
    def gain(frames):
        moody, plain = (rating_errors(frames, settings(model={"recent_ratings": on}))[1] for on in (True, False))
        return 1 - np.mean(moody**2) / np.mean(plain**2)

    assert gain(logs.frames) > 0.1
    assert gain(only(**SMALL, ratings=15_000, mood=0).frames) == pytest.approx(0, abs=0.03)


def test_satisfaction_is_free_of_duration():
    logs = only(**SMALL, playlist_plays=15_000, duration=0.6)
    _, items, _ = published(model_of({"plays": logs.plays}))
    satisfaction = np.array([items[item].satisfaction for item in logs.truth.world.item_ids])
    assert np.corrcoef(satisfaction, logs.truth.item_means("satisfaction"))[0, 1] > 0.85
    assert abs(np.corrcoef(satisfaction, np.log(logs.truth.world.items.duration_ms))[0, 1]) < 0.2


def test_watch_time_that_means_nothing_leaves_the_order_alone():
    logs = only(**SMALL, lists=15_000, duration=0.6)
    noise = np.random.default_rng(0).random(logs.plays.height)
    plays = logs.plays.with_columns(played_ms=pl.col("duration_ms") * noise)
    found = grid(model_of(logs.frames | {"plays": plays}), logs.truth)
    assert logs.truth.regret(found["score"]) < 1.1 * logs.truth.regret(found["appeal"])


def test_a_few_plays_do_not_outweigh_many_ratings(logs):
    found = grid(model_of(logs.frames | {"plays": events(range(30), [7] * 30)}), logs.truth)
    assert np.corrcoef(found["score"].ravel(), found["rating"].ravel())[0, 1] > 0.98
