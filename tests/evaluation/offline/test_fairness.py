"""No method may have seen the answer, and each trainer must be what its name says."""

from collections import Counter

import msgspec
import numpy as np
import polars as pl
import pytest
from simulated import only

from unskew.columns.keys import keys_of
from unskew.evaluation.offline import evaluate
from unskew.evaluation.offline.ablations import Ablations
from unskew.evaluation.offline.evaluator import Evaluator
from unskew.offline.prequential import prequential
from unskew.offline.replay import trainer_after, training_batches
from unskew.schemas.settings import Settings

WINDOW_MS = 1_800_000


@pytest.fixture(scope="module")
def noise():
    """Shuffled lists in which chance picks one item. It is played and rated, and some plays are stamped early."""
    random, count = np.random.default_rng(0), 6000
    items = (np.arange(5) + 5 * random.integers(600, size=(count, 5))).astype(str)
    lists = pl.DataFrame(
        {
            "impression_id": np.arange(count).astype(str),
            "timestamp": 1_700_000_000_000 + 4000 * np.arange(count),
            "user_id": random.integers(500, size=count).astype(str),
            "item_ids": items.tolist(),
            "shuffled": [[[1, 2, 3, 4, 5]]] * count,
            "ranker_scores": random.random((count, 5)).tolist(),
        }
    )
    chosen = lists.select(
        "impression_id", "timestamp", "user_id", item_id=items[range(count), random.integers(5, size=count)]
    )
    plays = chosen.with_columns(
        pl.col("timestamp") + random.integers(-60_000, 600_000, count),
        played_ms=random.integers(60_000, size=count),
        duration_ms=60_000,
    )
    ratings = chosen.drop("impression_id").with_columns(rating=random.integers(1, 6, count))
    return {"impressions": lists, "plays": plays, "ratings": ratings}


def counted(frames, **options):
    """Checks that nothing is predicted once its time has been learnt, and counts what was predicted and learnt."""
    known, predicted, learnt = 0, Counter(), Counter()

    def predict(kind, frame):
        assert frame["timestamp"].min() > known
        predicted[kind] += frame.height

    for held in prequential(training_batches(frames, Settings()), Settings(), predict, early_plays=True, **options):
        for kind, frame in held.frames.items():
            learnt[kind] += frame.height
            known = max(known, frame["timestamp"].max() + WINDOW_MS * (kind != "ratings"))
    return predicted, learnt


def test_every_event_is_predicted_once_and_before_its_time_is_learnt(noise):
    everything = dict.fromkeys(noise, 6000)
    assert counted(noise) == (everything, everything)


def test_when_too_much_is_held_predictions_are_dropped_and_never_leaked(noise):
    predicted, learnt = counted(noise, most_held=1000)
    assert predicted["impressions"] < learnt["impressions"] == 6000


def test_no_method_gains_on_noise(noise):
    findings = evaluate(noise, Settings())
    assert findings.verdict.outcome == "not enough evidence"
    chance = np.mean(1 / np.log2(np.arange(2, 7)))
    rivals = findings.tracks["shuffled"].rivals
    assert {"raw", "production", "popularity", "COEC"} <= rivals.keys()
    for found in rivals.values():
        assert (found.ours, found.theirs) == pytest.approx((chance, chance), abs=0.012)


def test_in_the_order_of_the_stream_popularity_would_gain_on_noise(noise):
    evaluator = Evaluator(Settings())
    for batch in training_batches(noise, Settings()):
        for kind, frame in batch.items():
            evaluator.test(kind, frame)
        evaluator.learn(batch)
    assert evaluator.tallies["shuffled"].result("nDCG", "popularity").outcome() == "worse"


def test_each_ablation_scores_as_a_replay_with_its_settings():
    logs = only(lists=3000, ratings=3000, users=100, items=60, position=1, anchoring=0.4, shuffled_share=0.5)
    ablations, world = Ablations(Settings()), logs.truth.world
    for batch in training_batches(logs.frames, Settings()):
        ablations.learn(batch)
    pairs = keys_of(world.user_ids[:60]), keys_of(world.item_ids)
    scores = {name: found["score"] for name, found in ablations.predict(*pairs).items()}
    replayed = trainer_after(logs.frames, Settings()).predict(*pairs)
    without = trainer_after(logs.frames, msgspec.convert({"corrections": {"position": {"mode": "off"}}}, Settings))
    assert {"position", "anchoring"} <= set(ablations.active) and "conformity" not in ablations.active
    assert scores["debiased"] == pytest.approx(replayed["score"], rel=0.02)
    assert scores["raw"] == pytest.approx(replayed["raw_score"], rel=0.02)
    assert scores["without position"] == pytest.approx(without.predict(*pairs)["score"], rel=0.02)
    assert scores["without position"] != pytest.approx(scores["debiased"], rel=0.02)
