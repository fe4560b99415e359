from types import SimpleNamespace

from faust.types import TP

from unskew.streams.prefetch import Feed, Fetch

HERE = TP("events", 0)


def fetch(start, end, stable):
    return {HERE: Fetch([SimpleNamespace(records=bytes(end - start))], start, end, stable)}


def test_a_backlog_is_gathered_until_it_is_enough_and_also_while_the_stage_is_busy():
    feed = Feed(frozenset([HERE]), ahead=100)
    feed.ask(60)
    assert feed.offer(fetch(0, 60, 900)) is None
    poll = feed.offer(fetch(60, 120, 900))
    assert (poll.fetches[HERE].start, poll.fetches[HERE].position, poll.fetches[HERE].size) == (0, 120, 120)
    assert feed.accept(poll) and feed.wanted == {HERE}
    assert feed.offer(fetch(120, 240, 900)) is None and not feed.wanted
    feed.ask(60)
    assert feed.patience == 0 and feed.offer({}).fetches[HERE].start == 120


def test_a_stage_that_is_caught_up_gets_its_records_at_once_unless_it_has_paused():
    feed = Feed(frozenset([HERE]), ahead=100)
    feed.paused = True
    feed.ask(0)
    poll = feed.offer(fetch(0, 1, 1))
    assert poll.fetches == {} and feed.accept(poll)
    feed.paused = False
    feed.ask(60)
    assert feed.offer({}).fetches[HERE].position == 1


def test_a_reader_that_is_sent_back_shows_it_though_it_had_been_idle_further_on():
    feed = Feed(frozenset([HERE]), ahead=100)
    feed.ask(60)
    assert feed.offer({HERE: Fetch([], 1000, 1000, 1000)}) is None
    assert feed.offer(fetch(0, 40, 40)).fetches[HERE].start == 0


def test_what_is_gathered_is_bounded_over_all_partitions_together():
    partitions = [TP("plays", number) for number in range(3)]
    feed = Feed(frozenset(partitions), ahead=100)
    feed.ask(60)
    assert feed.offer({partitions[0]: fetch(0, 60, 900)[HERE]}) is None
    assert feed.accept(feed.offer({partitions[1]: fetch(0, 60, 900)[HERE]}))
    assert feed.offer({tp: fetch(60, 100, 900)[HERE] for tp in partitions}) is None
    assert not feed.wanted
