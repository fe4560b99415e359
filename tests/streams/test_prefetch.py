from types import SimpleNamespace

from faust.types import TP

from unskew.streams.prefetch import Fetch, PrefetchBuffer

HERE = TP("events", 0)


def fetch(start, end, stable):
    return {HERE: Fetch([SimpleNamespace(records=bytes(end - start))], start, end, stable)}


def test_a_backlog_is_gathered_until_it_is_enough_and_also_while_the_stage_is_busy():
    prefetch = PrefetchBuffer(frozenset([HERE]), capacity=100)
    prefetch.ask(60)
    assert prefetch.offer(fetch(0, 60, 900)) is None
    poll = prefetch.offer(fetch(60, 120, 900))
    assert (poll.fetches[HERE].start, poll.fetches[HERE].position, poll.fetches[HERE].size) == (0, 120, 120)
    assert prefetch.accept(poll) and prefetch.wanted == {HERE}
    assert prefetch.offer(fetch(120, 240, 900)) is None and not prefetch.wanted
    prefetch.ask(60)
    assert prefetch.patience == 0 and prefetch.offer({}).fetches[HERE].start == 120


def test_a_stage_that_is_caught_up_gets_its_records_at_once_unless_it_has_paused():
    prefetch = PrefetchBuffer(frozenset([HERE]), capacity=100)
    prefetch.paused = True
    prefetch.ask(0)
    poll = prefetch.offer(fetch(0, 1, 1))
    assert poll.fetches == {} and prefetch.accept(poll)
    prefetch.paused = False
    prefetch.ask(60)
    assert prefetch.offer({}).fetches[HERE].position == 1


def test_a_reader_that_is_sent_back_shows_it_though_it_had_been_idle_further_on():
    prefetch = PrefetchBuffer(frozenset([HERE]), capacity=100)
    prefetch.ask(60)
    assert prefetch.offer({HERE: Fetch([], 1000, 1000, 1000)}) is None
    assert prefetch.offer(fetch(0, 40, 40)).fetches[HERE].start == 0


def test_what_is_gathered_is_bounded_over_all_partitions_together():
    partitions = [TP("plays", number) for number in range(3)]
    prefetch = PrefetchBuffer(frozenset(partitions), capacity=100)
    prefetch.ask(60)
    assert prefetch.offer({partitions[0]: fetch(0, 60, 900)[HERE]}) is None
    assert prefetch.accept(prefetch.offer({partitions[1]: fetch(0, 60, 900)[HERE]}))
    assert prefetch.offer({tp: fetch(60, 100, 900)[HERE] for tp in partitions}) is None
    assert not prefetch.wanted
