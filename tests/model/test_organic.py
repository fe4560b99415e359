"""Which plays teach as organic ones."""

import polars as pl
import pytest
from scoring import model_of
from simulated import only
from stages import played, run, shown


@pytest.fixture(scope="module")
def logs():
    return only(users=200, items=60, lists=6000, watch_time=False)


def organic_share(logs, plays):
    return model_of(logs.frames | {"plays": plays}).model.appeal.plays.seen / plays.height


@pytest.mark.parametrize("every", [2, 10**9], ids=["half of the clients", "one play"])
def test_clicks_that_name_no_list_are_not_organic_because_others_name_theirs(logs, every):
    plays = logs.plays.with_columns(pl.when(pl.int_range(pl.len()) % every == 0).then("impression_id"))
    assert organic_share(logs, plays) < 0.1


def test_plays_that_find_no_list_are_organic_once_clicks_name_theirs_again(logs):
    early = pl.int_range(pl.len()) < 100
    clicks = logs.plays.with_columns(pl.when(~early).then("impression_id"))
    unlisted = logs.plays.drop("impression_id", "event_id").with_columns(item_id="never shown " + pl.col("item_id"))
    assert organic_share(logs, pl.concat([clicks, unlisted], how="diagonal")) > 0.3


def test_a_late_play_teaches_as_an_organic_one():
    stages = run(impressions=[shown("list")], plays=[played("a", 5, on="list")])
    before = stages.scores["item:b"]["score"]
    stages.send("plays", [played("b", 4000, on="list")])
    assert stages.reach().labels("play")[-1]["late"]
    assert stages.scores["item:b"]["score"] > before
