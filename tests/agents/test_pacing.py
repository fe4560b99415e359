"""How much a stage takes at a time, and how `learn` knows that more is coming."""

import pytest
from stages import NOW, Stages, T, carried, rated, shown

from unskew.agents.blocks import Block
from unskew.agents.correct import batch_size
from unskew.schemas.events import EVENTS
from unskew.streams.metrics import Health


def progress(**source):
    return Block("progress", note={"kinds": {"all": list(EVENTS)}, "progress": {"all": source}})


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


def test_a_backlog_further_up_is_reported_and_so_is_its_end_though_no_event_comes():
    stages = Stages(partitions=1)
    assert not expects_more(stages)
    assert expects_more(stages, unread=True) and not expects_more(stages)
    stages.correct[0].receive(progress(backlog=True, checked=NOW, times=[T] * 9))
    assert expects_more(stages)
    stages.correct[0].receive(progress(backlog=False, checked=NOW))
    assert not expects_more(stages)


@pytest.mark.parametrize("partitions", [1, 4, 64])
@pytest.mark.parametrize("seen", [4000, 48_000, 64_000, 640_000])
def test_one_round_of_batches_never_outweighs_what_the_estimates_rest_on(partitions, seen):
    assert partitions * batch_size(seen // partitions, partitions) <= (seen if seen > 50_000 else seen / 4)


def test_large_tables_leave_room_for_smaller_batches_with_the_same_lists():
    rooms = [Health(table_bytes={("events", 0): mib << 19, ("lessons", 0): mib << 19}).room for mib in (100, 360, 2000)]
    assert rooms[0] == 1 > rooms[1] > rooms[2] > 0

    def batches(room):
        stages = Stages(partitions=1)
        stages.send("impressions", [shown(f"l{at}", at, items=[f"{n:0200}" for n in range(100)]) for at in range(400)])
        (correct,) = stages.correct
        correct.receive(Block("end", note={"positions": {"all": 0}}))
        correct.receive(progress(position=0, backlog=False, checked=NOW))
        while correct.has_work:
            if "impressions" in (frames := correct.take(room)):
                yield frames["impressions"]["impression_id"].to_list()

    full, small = list(batches(rooms[0])), list(batches(rooms[1]))
    assert max(map(len, small)) <= 0.6 * max(map(len, full))
    assert [name for batch in small for name in batch] == [f"l{at}" for at in range(400)]
