import itertools

import numpy as np
import polars as pl
import pytest
from scoring import UNCORRECTED, grid, published, scores, settings, trained

from unskew.agents.learn.trainer import Trainer
from unskew.columns.records import encode
from unskew.columns.storage.saved_state import SavedState
from unskew.columns.storage.store import MemoryStore
from unskew.evaluation.simulator import Scenario, simulate
from unskew.offline.replay import training_batches
from unskew.schemas import formula
from unskew.schemas.errors import UnskewError

KINDS = ("impressions", "plays", "ratings", "playlists")


@pytest.fixture(scope="module")
def logs():
    sizes = {"users": 400, "items": 80, "lists": 5000, "ratings": 5000, "playlist_plays": 4000}
    return simulate(Scenario(**sizes, shuffled_share=0.5, conformity=0.2, activity_skew=0))


@pytest.fixture(scope="module")
def batches(logs):
    return list(training_batches(logs.frames, settings()))


@pytest.fixture(scope="module")
def trainer(batches):
    return trained(batches)


def test_the_records_give_the_services_own_scores(trainer):
    model, items, users = published(trainer)
    vectors = {name: np.array([item.vectors[name] for item in items.values()], np.float32) for name in model.signals}
    user = {name: np.array(vector, np.float32) for name, vector in users["u3"].vectors.items()}
    personal, own = formula.scores(model, user, vectors), scores(trainer, ["u3"] * len(items), list(items))
    assert set(own) == set(formula.FIELDS)
    for name, values in formula.scores(model, {}, vectors).items():
        assert values == pytest.approx([getattr(item, name) for item in items.values()], rel=1e-6)
        assert personal[name] == pytest.approx(own[name], rel=1e-9)
    parts = formula.contributions(model, user, vectors)
    assert {"position", "clickbait", "duration", "anchoring", "conformity"} <= set(parts)
    assert sum(parts.values()) == pytest.approx(own["score"] - own["raw_score"])


def test_predicting_changes_nothing(trainer):
    sizes, before = (len(trainer.users), len(trainer.items)), published(trainer)
    found = scores(trainer, ["nobody", "u1", "nobody"], ["i1", "nothing", "nothing"])
    assert np.isfinite(list(found.values())).all()
    assert found["score"][0] == pytest.approx(before[1]["i1"].score, rel=1e-5)
    assert (len(trainer.users), len(trainer.items)) == sizes and published(trainer) == before


@pytest.mark.parametrize("kind", KINDS)
def test_the_cut_of_the_batches_does_not_matter(logs, batches, kind, monkeypatch):
    monkeypatch.setattr(
        "unskew.estimators.statistics.trust.FEW_EVENTS", 10**9
    )  # trust looks at a whole batch, by design
    events = pl.concat([batch[kind] for batch in batches if kind in batch], how="diagonal")
    if kind == "plays":
        events = events.drop("impression_id")

    def cut(ends):
        parts = [{kind: events[start:end]} for start, end in itertools.pairwise([0, *ends, events.height])]
        parts[0]["items"] = batches[0]["items"]
        return grid(trained(parts, corrections=UNCORRECTED), logs.truth)

    whole, pieces = cut([]), cut([*range(1, 20), *range(20, events.height, 611)])
    for name, values in whole.items():
        assert pieces[name] == pytest.approx(values, rel=1e-3)


def test_a_restart_changes_nothing(logs, batches, trainer):
    table = MemoryStore()
    for batch in batches:
        storage = SavedState(table)
        restarted = trained([batch], Trainer(storage.state, settings()))
        table.write(storage.save())
    assert grid(restarted, logs.truth)["score"] == pytest.approx(grid(trainer, logs.truth)["score"], rel=1e-4)


def test_another_number_of_factors_is_refused_at_start_up(trainer):
    with pytest.raises(UnskewError, match=r"factors.*put the setting back"):
        Trainer(trainer.state, settings(model={"factors": 4}))


@pytest.mark.parametrize("kinds", [*itertools.combinations(KINDS, 1), *itertools.permutations(KINDS, 2)], ids="+".join)
def test_one_event_of_any_kind_gives_whole_records(batches, kinds):
    trainer = None
    for kind in kinds:
        first = next(batch[kind] for batch in batches if kind in batch).head(1)
        trainer = trained([{kind: first, "items": batches[0]["items"]}], trainer, model={"factors": 3})
        model, items, _ = published(trainer)
        assert model.signals
        assert all(np.isfinite([item.score, item.raw_score, item.uncertainty]).all() for item in items.values())


@pytest.mark.parametrize("factors", [8, 128])
def test_the_model_record_fits_into_a_kafka_message_whatever_the_tags(batches, factors):
    items = batches[0]["items"]
    tags = ["\0".join(f"{item}-{tag}".ljust(256, "\x01") for tag in range(5)) for item in range(items.height)]
    rest = [{kind: frame for kind, frame in batch.items() if kind != "items"} for batch in batches[:3]]
    trainer = trained(
        [rest[0] | {"items": items.with_columns(tags=pl.Series(tags))}, *rest[1:]], model={"factors": factors}
    )
    record = trainer.model_record()
    assert [len(signal["tags"]) > 50 for signal in record["signals"].values()] == [True] * 3
    assert len(encode(record)) < 650_000
