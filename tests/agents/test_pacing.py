"""How much a stage takes at a time, and how `learn` knows that more is coming."""

import numpy as np
import pytest
from stages import NOW, Stages, T, carried, rated, shown

from unskew.agents.health import Health
from unskew.columns.blocks import Block
from unskew.columns.keyed_table import TEXT, KeyedTable
from unskew.schemas.events import EVENTS


def progress(**source):
    return Block("progress", metadata={"kinds": {"all": list(EVENTS)}, "progress": {"all": source}})


def expects_more(stages, unread=False):
    (correct,) = stages.correct
    correct.take()
    stages.learn.receive(carried(correct.hand_over(unread)))
    return stages.learn.expects_more


def test_learn_expects_more_until_the_last_batch_has_been_taken():
    stages = Stages(partitions=1)
    stages.send("ratings", [rated("a", 3, at) for at in range(1200)])
    stages.correct[0].receive(progress(backlog=False, checked=NOW))
    assert [expects_more(stages) for _ in range(3)] == [True, True, False]
    assert stages.counts["ratings"] == 1200


@pytest.mark.parametrize("restarts", [False, True])
def test_the_end_of_a_backlog_further_up_is_reported_though_no_event_comes(restarts):
    stages = Stages(partitions=1)
    stages.send("ratings", [rated("a", 3)])
    stages.reach(T + 100_000)
    assert stages.learn.expects_more
    if restarts:
        stages.restart()
    stages.correct[0].receive(progress(backlog=False, checked=NOW))
    assert expects_more(stages, unread=True) and not expects_more(stages)


def test_a_partition_with_no_events_reports_no_backlog():
    assert Stages(partitions=1).correct[0].hand_over(unread=True) == []


@pytest.mark.parametrize(("elsewhere", "most"), [(0, 2500), (60_000, 3000)])
def test_a_partition_labels_only_so_much_more_than_has_been_learnt_from_it(elsewhere, most):
    stages = Stages(partitions=4)
    stages.send("ratings", [rated("a", 3, at) for at in range(5000)])
    for number, correct in enumerate(stages.correct):
        correct.receive(progress(backlog=False, checked=NOW))
        correct.learned = {str(number): {"ratings": 1000}, "other": {"ratings": elsewhere}}
        while correct.has_work and not correct.is_ahead:
            correct.take()
    assert 2000 <= max(correct.sent for correct in stages.correct) <= most


def test_long_ids_count_towards_a_tables_size():
    rows, sizes = KeyedTable("users"), []
    places = rows.touch(np.arange(1, 10_001, dtype=np.uint64))
    for length in (8, 100):
        rows.column("id", TEXT)[places] = "x" * length
        sizes.append(rows.size)
    assert sizes[1] - sizes[0] == pytest.approx(100 * 10_000, rel=0.02)


def test_large_tables_leave_room_for_smaller_batches_with_the_same_lists():
    rooms = [Health(table_bytes={("events", 0): mib << 19, ("lessons", 0): mib << 19}).room for mib in (100, 360, 2000)]
    assert rooms[0] == 1 > rooms[1] > rooms[2] > 0

    def batches(room):
        stages = Stages(partitions=1)
        stages.send("impressions", [shown(f"l{at}", at, items=[f"{n:0200}" for n in range(100)]) for at in range(400)])
        (correct,) = stages.correct
        correct.receive(Block("end", metadata={"positions": {"all": 0}}))
        correct.receive(progress(position=0, backlog=False, checked=NOW))
        while correct.has_work:
            if "impressions" in (frames := correct.take(room)):
                yield frames["impressions"]["impression_id"].to_list()

    full, small = list(batches(rooms[0])), list(batches(rooms[1]))
    assert max(map(len, small)) <= 0.6 * max(map(len, full))
    assert [name for batch in small for name in batch] == [f"l{at}" for at in range(400)]
