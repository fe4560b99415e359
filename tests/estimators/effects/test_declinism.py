import msgspec
import numpy as np
import polars as pl
import pytest
from simulated import found, only

from unskew.agents.learn.trainer import Trainer
from unskew.offline.replay import trainer_after
from unskew.schemas.settings import Settings


@pytest.fixture(scope="module")
def logs():
    return only(lists=10_000, declinism=2, days=60, activity_skew=0)


def test_the_trend_is_the_least_squares_slope_over_plays_with_the_attribute(logs):
    items = logs.items.with_columns(pl.when(pl.int_range(pl.len()) % 3 > 0).then("attributes"))
    bias = found(logs.frames | {"items": items}, effects={"declinism": {"half_life_days": 1e9}})["declinism/valence"]
    plays = logs.plays.join(items.select("item_id", "attributes").unnest("attributes").drop_nulls(), on="item_id")
    assert bias.estimate == pytest.approx(
        np.polyfit(plays["timestamp"] / 86_400_000 / 30, plays["valence"], 1)[0], 1e-4
    )
    assert bias.observations == plays.height
    assert bias.high < 0


def test_a_day_shows_no_trend():
    bias = found(only(lists=3000, declinism=2, days=1).frames)["declinism/valence"]
    assert bias.status == "unidentified"
    assert "more than 2 days" in bias.advice


@pytest.mark.parametrize("name", ["tempo", "^v.*$", 'a "b".c'])
def test_any_attribute_can_be_chosen_and_a_new_choice_starts_afresh(logs, name):
    attributes = pl.Series([{"valence": value, name: -value} for value in logs.truth.world.items.valence])
    frames = logs.frames | {"items": logs.items.with_columns(attributes=attributes)}
    chosen = {"effects": {"declinism": {"attribute": name}}}
    assert found(frames, **chosen)[f"declinism/{name}"].low > 0
    restarted = Trainer(trainer_after(frames, Settings()).state, msgspec.convert(chosen, Settings))
    assert [(bias.scope, bias.observations) for bias in restarted.biases if bias.bias == "declinism"] == [(name, 0)]
