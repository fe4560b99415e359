import random
import zlib

import numpy as np
import polars as pl
import pytest
from stages import Stages, rated, run

from unskew.columns.blocks import MAX_BYTES, Block
from unskew.columns.keyed_table import TEXT
from unskew.columns.keys import keys_of
from unskew.columns.notes import Notes
from unskew.columns.storage import journal
from unskew.columns.storage.buffer import EventTimeBuffer
from unskew.columns.storage.saved_state import SavedState
from unskew.columns.storage.store import MemoryStore
from unskew.schemas.errors import UnskewError


def opened(store):
    storage = SavedState(store)
    return storage, storage.state.table("a/b", 10**6, 10**6, by_user=True)


@pytest.mark.parametrize("seed", range(6))
def test_a_table_matches_a_dict_through_any_writes_removals_saves_and_restores(seed, monkeypatch):
    monkeypatch.setattr(journal, "STEP", 40)
    rng, store, model = random.Random(seed), MemoryStore(), {}
    names = [f"né{number}" for number in range(rng.choice([30, 600]))]
    storage, rows = opened(store)
    for step in range(150):
        chosen = rng.sample(names, rng.choice([1, 5, 30]))
        keys = keys_of(pl.Series(chosen))
        if rng.random() < 0.7:
            places = rows.touch(keys)
            rows.column("name", TEXT)[places] = chosen
            rows.column("sums", np.float32, 2)[places] += (1, step)
            model |= {name: model.get(name, np.zeros(2)) + np.array([1, step]) for name in chosen}
        else:
            found = rows.find(keys)
            storage.erase(keys) if rng.random() < 0.3 else rows.remove(found[found >= 0])
            model = {name: sums for name, sums in model.items() if name not in chosen}
        if rng.random() < 0.6:
            store.write(storage.save())
            if rng.random() < 0.3:
                storage, rows = opened(store)
        found = rows.find(keys_of(pl.Series(names)))
        assert [name for name, row in zip(names, found, strict=True) if row >= 0] == [n for n in names if n in model]
        held = dict(
            zip(
                rows.column("name", TEXT)[rows.live()],
                rows.column("sums", np.float32, 2)[rows.live()].tolist(),
                strict=True,
            )
        )
        assert held == {name: sums.tolist() for name, sums in model.items()}


def test_a_checkpoint_writes_only_what_changed_and_in_pieces_that_fit():
    storage, rows = opened(store := MemoryStore())
    rows.touch(np.arange(1, 100_001, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15))
    rows.column("wide", np.float32, 20)
    storage.state.array("large", (300_000,))[:] = np.arange(300_000)
    store.write(storage.save())
    assert max(map(len, store.values())) <= MAX_BYTES
    rows.touch(rows.keys[:3])
    assert sum(map(len, storage.save().values())) < 2000
    assert SavedState(store).state.arrays["large"][-1] == 299_999


def test_a_large_table_is_rewritten_after_an_erasure(monkeypatch):
    monkeypatch.setattr(journal, "STEP", 50)
    storage, rows = opened(store := MemoryStore())
    names = [f"user-{number}" for number in range(1000)]
    places = rows.touch(keys := keys_of(pl.Series(names)))
    rows.column("name", TEXT)[places] = names
    store.write(storage.save())
    storage.erase(keys[500:501])
    store.write(storage.save())
    storage, rows = opened(store)
    storage.state.advance(3600)
    for _ in range(30):
        store.write(storage.save())
    assert len(opened(store)[1]) == 999
    assert not any(b"user-500" in value for value in store.values())


@pytest.mark.parametrize("seed", range(6))
def test_a_buffer_gives_each_row_once_and_in_order(seed, monkeypatch):
    monkeypatch.setattr("unskew.columns.storage.sorted_runs.RUNS_IN_MEMORY", seed)
    rng, store, notes, waiting = random.Random(seed), MemoryStore(), Notes(), []
    buffer, span = EventTimeBuffer("b", store, notes), rng.choice([3, 1000])
    for step in range(120):
        rows = [(rng.randrange(span), step * 100 + number) for number in range(rng.randrange(1, 30))]
        buffer.push(pl.DataFrame(rows, ["timestamp", "id"], orient="row"))
        waiting += rows
        until, most = rng.randrange(span), rng.choice([1, 7, 100])
        due = sorted(time for time, _ in waiting if time <= until)
        taken = popped.rows() if (popped := buffer.pop(until, most)) is not None else []
        assert min(most, len(due)) <= len(taken) <= 2 * most
        assert [time for time, _ in taken] == due[: len(taken)]
        for row in taken:
            waiting.remove(row)
        if rng.random() < 0.5:
            store.write(buffer.save())
            buffer = EventTimeBuffer("b", store, notes)
        assert len(buffer) == len(waiting)
    assert len(store) < 12


def test_a_newer_format_is_refused():
    with pytest.raises(UnskewError, match="format 9"):
        SavedState(MemoryStore({b"format": b"9"}))
    with pytest.raises(UnskewError, match="format 9"):
        Block.unpack(zlib.compress(b'[9,"plays",{}]'))


@pytest.mark.parametrize("change", [{"partitions": 2}, {"model": {"factors": 3}}])
def test_a_setting_that_would_misread_the_state_is_refused(change):
    stages = run({"partitions": 1}, ratings=[rated("a", 4)])
    with pytest.raises(UnskewError, match="put the setting back"):
        Stages(stages.tables, **{"partitions": 1} | change)
