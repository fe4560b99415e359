import polars as pl
import pytest
from stages import Stages, T, played, rated, run

from unskew.columns.keys import keys_of

WEEK_S = 7 * 86_400


def shares(stages, field):
    return {key[5:]: record[field] for key, record in stages.scores.items() if key.startswith("item:")}


def test_three_kinds_of_popularity():
    plays = [played("a", -WEEK_S - n, "ann") for n in range(4)] + [
        played("b", 0, "ann"),
        played("b", 0, "bob", action="like"),
    ]
    stages = run(plays=[*plays, played("c", 0, action="skip")], ratings=[rated("c", 1, 0, "cat")])
    assert shares(stages, "popularity") == pytest.approx({"a": 4 / 7, "b": 2 / 7, "c": 1 / 7})
    assert shares(stages, "popularity_users") == pytest.approx({"a": 1 / 3, "b": 2 / 3, "c": 1 / 3})
    assert shares(stages, "popularity_recent") == pytest.approx({"a": 2 / 6, "b": 3 / 6, "c": 1 / 6}, rel=1e-4)


def test_decay_holds_over_decades_and_whatever_arrives_first():
    stages = run(plays=[played("new", 0), played("last week", -WEEK_S)])
    stages.send("plays", [played("old", -1500 * WEEK_S), played("new", -WEEK_S)])
    assert shares(stages.reach(), "popularity_recent") == pytest.approx({"new": 0.75, "last week": 0.25, "old": 0})


def test_an_erased_user_leaves_the_share_of_users():
    stages = run(plays=[played("a", user="ann"), played("a", user="bob"), played("b", user="bob")])
    stages.send("erasures", [{"timestamp": T + 9000, "user_id": "bob"}])
    assert shares(stages.reach(), "popularity_users") == {"a": 1, "b": 0}


def test_keys_never_change():
    assert keys_of(pl.Series(["a\0b", None])).tolist() == [198367012849983736, 4482684837372322821, 0]


@pytest.mark.parametrize("days", [1, 28])
def test_a_new_half_life_holds_from_then_on(days):
    stages = Stages(run(plays=[played("old", 0)]).tables, popularity_half_life_days=days)
    stages.send("plays", [played("new", days * 86_400)], offset=100)
    assert shares(stages.reach(), "popularity_recent") == pytest.approx({"old": 1 / 3, "new": 2 / 3})
