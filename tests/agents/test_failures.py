"""An estimator that raises is switched off and reported, and everything else goes on."""

import pytest
from stages import Stages, T, rated, run
from traffic import traffic

from unskew.agents.learn import trainer
from unskew.agents.learn.status import never_falling
from unskew.estimators.popularity import Popularity
from unskew.estimators.position import Position
from unskew.model import Recommender

SENT = traffic(3000)


def fail(*_):
    raise FloatingPointError("planted")


def spoil_and_fail(batch, _parameters):
    if batch.lists is not None:
        batch.lists.label[:] = 99
        fail()


@pytest.mark.parametrize(
    ("owner", "method", "name"),
    [
        *((Position, method, "position") for method in ("__init__", "observe", "estimate", "correct")),
        (Popularity, "item_fields", "popularity"),
        (Recommender, "learn", "model"),
        (Recommender, "keep_corrections", "model"),
        (trainer, "observe_scale", "rating_scale"),
    ],
)
def test_labels_and_erasures_go_on_and_a_restart_tries_it_again(monkeypatch, caplog, owner, method, name):
    with monkeypatch.context() as patch:
        patch.setattr(owner, method, staticmethod(spoil_and_fail) if method == "correct" else fail)
        stages = run(**{kind: SENT.of(kind) for kind in ("impressions", "plays", "ratings")})
        stages.send("erasures", [{"timestamp": T + 10**8, "user_id": "u1"}])
        stages.reach()
    SENT.audit(stages.labels())
    assert stages.scores["user:u1"] is None
    assert stages.learn.status()["failures"] == {name: "FloatingPointError('planted')"}
    assert "switched off" in dict(stages.out["biases"])[f"{name}/all"]["advice"]
    corrected = [label for label in stages.labels("impression") if label["label"] != label["raw"]]
    assert bool(corrected) == (name != "position")
    assert f"{name} has failed" in caplog.text
    caplog.clear()

    stages.restart()
    assert stages.reach().learn.status()["failures"] == {}


def test_ratings_too_close_to_tell_apart_stop_nothing():
    stages = Stages()
    stages.send("ratings", [rated(f"i{n % 11}", 5e-324 * (n % 2), n, f"u{n % 7}") for n in range(30)])
    assert (len(stages.reach().labels()), stages.learn.status()["failures"]) == (30, {})


def test_counters_stand_still_while_learn_catches_up_after_a_crash():
    before = {"counts": {"lists": 9, "plays": 2}, "dead": {"too_long": 1}, "open_lists": 5}
    restored = {"counts": {"lists": 7, "plays": 3}, "dead": {}, "open_lists": 1}
    assert never_falling(restored, before) == before | {"counts": {"lists": 9, "plays": 3}, "open_lists": 1}
