"""How much a stage takes at a time, and how `learn` knows that more is coming."""

import pytest
from stages import Stages, T, carried, rated, read_to, shown

from unskew.schemas.settings import Settings
from unskew.schemas.settings.memory import Memory


def is_behind(stages):
    (correct,) = stages.correct
    correct.take()
    stages.learn.receive(carried(correct.hand_over()))
    return stages.learn.is_behind


def test_learn_is_behind_until_the_last_batch_has_been_taken():
    stages = Stages(partitions=1)
    stages.send("ratings", [rated("a", 3, at) for at in range(1200)])
    stages.correct[0].receive(*read_to())
    assert [is_behind(stages) for _ in range(3)] == [True, True, False]
    assert stages.counts["ratings"] == 1200


@pytest.mark.parametrize("restarts", [False, True])
def test_the_end_of_a_backlog_further_up_is_reported_though_no_event_comes(restarts):
    stages = Stages(partitions=1)
    stages.send("ratings", [rated("a", 3)])
    assert stages.reach(T + 100_000).learn.is_behind
    if restarts:
        stages.restart()
    stages.correct[0].receive(*read_to())
    assert not is_behind(stages)
    assert stages.correct[0].hand_over() == []


@pytest.mark.parametrize(("elsewhere", "most"), [(0, 1500), (60_000, 3000)])
def test_a_partition_labels_only_two_batches_more_than_has_been_learnt_from_it(elsewhere, most):
    stages = Stages(partitions=4)
    stages.send("ratings", [rated("a", 3, at) for at in range(5000)])
    for number, correct in enumerate(stages.correct):
        correct.receive(*read_to())
        correct.learned = {str(number): {"ratings": 1000}, "other": {"ratings": elsewhere}}
        while correct.has_work and not correct.is_ahead:
            correct.take()
    assert max(correct.taken for correct in stages.correct) == most


def test_less_memory_makes_smaller_batches_with_the_same_lists():
    def batches(mib):
        stages = Stages(partitions=1, memory={"mib": mib})
        stages.send("impressions", [shown(f"l{at}", at, items=[f"{n:0200}" for n in range(100)]) for at in range(400)])
        (correct,) = stages.correct
        correct.receive(*read_to())
        while correct.has_work:
            yield correct.take()["impressions"]["impression_id"].to_list()

    full, small = list(batches(2048)), list(batches(1024))
    assert max(map(len, small)) <= 0.5 * max(map(len, full))
    assert [name for batch in small for name in batch] == [f"l{at}" for at in range(400)]


def test_the_tables_follow_the_memory_unless_their_rows_are_given():
    usual, larger = Settings().limits, Settings(memory=Memory(mib=8192, pairs=7)).limits
    assert usual == Settings(memory=Memory(mib=2048)).limits and usual.items >= 1_000_000
    assert (larger.users, larger.items, larger.pairs) == (5 * usual.users, 5 * usual.items, 7)
    assert Memory(mib=2048).limits(factors=64).users < usual.users / 3
