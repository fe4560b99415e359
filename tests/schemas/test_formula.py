import math

import numpy as np
import pytest

from unskew.schemas import formula
from unskew.schemas.scores import Head, ModelRecord, Signal


def signal(link, low, high, head, raw_head, terms, **fields):
    names = {"item_terms": terms, "user_terms": ["level"], "stranger": [0, 0.5]}
    return Signal(link=link, low=low, high=high, head=Head(*head), raw_head=Head(*raw_head), **names, **fields)


APPEAL = signal(
    "logistic", 0, 1, (-2, [1, 1], [1], [2]), (-3, [1, 0], [1], [1]), ["level", "position"], corrections=["position"]
)
SATISFACTION = signal(
    "identity",
    0,
    1,
    (0.5, [0.1, 0.1], [0], [0]),
    (0.5, [0.1, 0], [0], [0]),
    ["level", "duration"],
    raw_power=0,
    cutoff=0.4,
    corrections=["clickbait", "duration"],
)
RATING = signal("identity", 1, 5, (3, [1], [1], [1]), (3.5, [1], [1], [1]), ["level"])
ITEMS = {"appeal": np.array([[1, 0.5, 1.0]]), "satisfaction": np.array([[-1, -2, 0.0]]), "rating": np.array([[1, 2.0]])}


def logistic(total):
    return 1 / (1 + math.exp(-total))


def test_score_is_appeal_times_the_share_of_satisfaction():
    model = ModelRecord(signals={"appeal": APPEAL, "satisfaction": SATISFACTION})
    found = formula.scores(model, {"appeal": np.array([0.25, -1])}, ITEMS)
    assert found["appeal"] == pytest.approx(logistic(-2 + 1.5 + 0.25 - 2))
    assert found["satisfaction"] == pytest.approx(0.2)
    assert found["score"] == pytest.approx(found["appeal"] * (0.01 + 0.99 * 0.2 * 0.5**4))
    assert found["raw_score"] == pytest.approx(logistic(-3 + 1 + 0.25 - 1))
    assert formula.score(model, {"appeal": np.array([0.25, -1])}, ITEMS) == found["score"]


def test_a_rating_alone_is_the_score_and_stays_on_its_scale():
    model = ModelRecord(signals={"rating": RATING})
    users = {"rating": np.array([[-1, 0], [3, 3], [-9, 0]])}
    assert formula.scores(model, users, {"rating": ITEMS["rating"].repeat(3, 0)})["score"].tolist() == [3, 5, 1]


def test_an_unknown_user_is_the_stranger():
    model = ModelRecord(signals={"appeal": APPEAL})
    assert formula.score(model, {}, ITEMS) == pytest.approx(logistic(-2 + 1.5 + 2 * 0.5))


def test_each_correction_brings_its_own_part():
    model = ModelRecord(signals={"appeal": APPEAL, "satisfaction": SATISFACTION})
    parts, found = formula.contributions(model, {}, ITEMS), formula.scores(model, {}, ITEMS)
    assert parts["position"] == pytest.approx(found["appeal"] - found["raw_score"])
    assert parts["clickbait"] == pytest.approx(found["appeal"] * (0.01 + 0.99 * 0.4 - 1))
    assert sum(parts.values()) == pytest.approx(found["score"] - found["raw_score"])


def test_a_model_that_has_learnt_nothing_gives_nothing():
    assert formula.scores(ModelRecord(), {}, {}) == formula.contributions(ModelRecord(), {}, {}) == {}
