"""When lists close, whatever the clocks say and in whatever order their plays come."""

import os
import random

import pytest
from inputs import Inputs
from stages import NOW, T, played, rated, shown
from traffic import traffic

WINDOW = {"join_window_s": 100, "grace_s": 10}
WAIT_S, HOUR_S = 110, 3600


def history(service, sent, kinds=("impressions", "plays")):
    for kind in kinds:
        service.produce(kind, sent.of(kind))
    return service.step()


def lost(service, sent):
    return [name for name, raw in service.clicks.items() if raw != sent.clicks.get(name, raw)]


def busy(service, seconds, prefix="live"):
    """Lists that are each clicked at once, from devices that are right."""
    for second in range(0, seconds, 5):
        names = [f"{prefix}{second}-{number}" for number in range(50)]
        service.produce("impressions", [service.dated(shown(name, user=name)) for name in names])
        service.produce("plays", [service.dated(played("a", user=name, on=name)) for name in names]).step(5)


@pytest.mark.parametrize("names_its_list", [True, False])
@pytest.mark.parametrize(
    ("list_off_s", "play_off_s"),
    [(-3 * HOUR_S, -3 * HOUR_S), (0, -3 * HOUR_S), (-3 * HOUR_S, 0), (0, 1800), (1800, 0), (0, -60)],
)
def test_a_wrong_clock_loses_no_click_and_holds_no_list(list_off_s, play_off_s, names_its_list):
    service = Inputs(**WINDOW)
    busy(service, 15)
    service.produce("impressions", [service.dated(shown("l"), list_off_s)])
    busy(service, 30, "later")
    service.produce("plays", [service.dated(played("b", on="l" if names_its_list else None), play_off_s)])
    assert "l" not in service.wait(WAIT_S - 30).clicks
    assert service.wait(15).clicks["l"] == [0, 1, 0]
    assert not any(label["late"] for label in service.labels("play"))


def test_a_clock_that_is_set_right_closes_no_list_early():
    service = Inputs({}, partitions=1, **WINDOW).step()

    def visit(name, off_s):
        service.produce("impressions", [service.dated(shown(name), off_s)])
        service.produce("plays", [service.dated(played("a", on=name), off_s)])

    for number in range(100):
        visit(f"slow{number}", -3 * HOUR_S)
        service.step(2)
    for number in range(40):
        visit(f"right{number}", 0)
    service.step().produce("plays", [service.dated(played("b", on="slow99"))])
    assert service.wait(WAIT_S + 15).clicks["slow99"] == [1, 1, 0]


def test_a_play_that_is_behind_its_neighbours_is_not_taken_for_late_history():
    service = Inputs({}, partitions=1, **WINDOW).step()
    service.produce("impressions", [service.dated(shown(f"l{n}"), -3 * HOUR_S) for n in range(40)])
    service.produce("plays", [service.dated(played("z", user=f"u{n}")) for n in range(40)])
    service.produce("plays", [service.dated(played("b", on="l39"), -HOUR_S)])
    assert service.wait(WAIT_S + 15).clicks["l39"] == [0, 1, 0]


def test_lists_from_one_slow_clock_get_their_plays_from_a_right_one():
    service = Inputs({}, partitions=1, **WINDOW).step()
    service.produce("plays", [service.dated(played("z", user=f"u{n}"), -4 * HOUR_S) for n in range(40)]).step()
    for number in range(150):
        service.produce("impressions", [service.dated(shown(f"l{number}"), -3 * HOUR_S)])
        service.produce("plays", [service.dated(played("b", on=f"l{number}"))]).step(2)
    assert list(service.wait(WAIT_S + 15).clicks.values()) == [[0, 1, 0]] * 150


def test_a_play_is_late_if_both_its_date_and_its_arrival_say_so():
    service = Inputs(**WINDOW).step()
    service.produce("impressions", [service.dated(shown("l"))]).wait(105)
    service.produce("plays", [service.dated(played("b", on="l"))]).wait(20)
    assert (service.clicks, service.counts["late"], service.counts["unmatched"]) == ({"l": [0, 0, 0]}, 1, 0)


def test_orderly_history_is_believed_and_closes_without_waiting():
    sent, service = traffic(2000, delay_ms=5000), Inputs(**WINDOW)
    first = sent.of("impressions")[50]
    unclicked = first["item_ids"][sent.clicks["l50"].index(0)]
    sent.events.append(("plays", played(unclicked, 250, first["user_id"], "l50")))
    sent.events.sort(key=lambda pair: pair[1]["timestamp"])
    history(service, sent)
    assert len(service.clicks) > 1700 and not lost(service, sent)
    assert service.counts["late"] == 1


def test_a_silent_partition_holds_history_for_the_window_and_is_named():
    sent, service = traffic(600), Inputs(**WINDOW)
    service.produce("plays", sent.of("plays")[::2], partition=0).produce("plays", sent.of("plays")[1::2], partition=2)
    history(service, sent, ["impressions"]).wait(WAIT_S - 10)
    assert (service.clicks, service.status["held_by"], service.status["open_lists"]) == ({}, ["plays 1"], 600)
    assert service.wait(25).clicks == sent.clicks
    assert (service.status["held_by"], service.status["open_lists"]) == ([], 0)


def test_plays_from_a_later_day_close_no_history():
    sent, service = traffic(600), Inputs(**WINDOW)
    history(service, traffic(600, start=T + 10**8, prefix="later"), ["plays"])
    history(service, sent, ["impressions"]).wait(50)
    assert history(service, sent, ["plays"]).wait(WAIT_S).clicks == sent.clicks


def test_a_list_waits_until_the_plays_that_kafka_had_in_time_have_been_read():
    service = Inputs(**WINDOW).step()
    service.produce("impressions", [service.dated(shown("l"))]).step()
    service.produce("plays", [service.dated(played("b", on="l"), -HOUR_S)], partition=1)
    for _ in range(3):
        service.step(HOUR_S, most=lambda place: 0)
    assert (service.clicks, service.status["held_by"]) == ({}, ["plays 1"])
    assert service.wait(10).clicks == {"l": [0, 1, 0]}


def test_a_play_is_kept_for_a_list_that_came_in_time_and_is_read_hours_later():
    service = Inputs(**WINDOW).step()
    service.produce("plays", [service.dated(played("b", on="l"))]).step()
    service.produce("impressions", [service.dated(shown("l"))])
    for _ in range(3):
        service.step(HOUR_S, most=lambda place: 0)
    assert service.wait(WAIT_S + 15).clicks == {"l": [0, 1, 0]}


def test_no_counter_falls_and_each_play_is_counted_once_it_is_known_what_became_of_it():
    service, seen = Inputs(**WINDOW).step(), []
    plays = [played("a", on="l"), played("b"), played("z"), played("a", on="never"), played("c", playlist_id="mix")]
    service.produce("impressions", [service.dated(shown("l"))]).produce("plays", map(service.dated, plays))
    assert service.step().status["waiting_plays"] == 4
    for _ in range(40):
        seen.append([service.step(10).counts[name] for name in ("joined", "organic", "unmatched")])
    assert all(list(counts) == sorted(counts) for counts in zip(*seen, strict=True))
    assert (seen[-1], service.status["waiting_plays"], service.status["tables"]["clicks"]) == ([2, 2, 1], 0, 0)


def test_an_end_mark_closes_the_lists_up_to_its_time_until_any_source_moves_on():
    service = Inputs(**WINDOW).step()
    service.produce("impressions", [service.dated(shown("live"))]).step()
    service.produce("impressions", [shown("sent")]).end(through=T)
    assert list(service.clicks) == ["sent"]
    service.produce("impressions", [shown("after", -1)]).produce("plays", [service.dated(played("a", on="live"))])
    assert list(service.step().clicks) == ["sent"]
    assert service.wait(WAIT_S + 10).clicks == {"sent": [0, 0, 0], "live": [1, 0, 0], "after": [0, 0, 0]}


@pytest.mark.parametrize("edits_unread", [0, 1])
def test_a_play_waits_for_an_earlier_edit_though_its_epoch_comes_in_parts(edits_unread):
    service = Inputs(partitions=1).step()
    service.produce("plays", [played("a", 5, playlist_id="mix")])
    service.produce("playlists", [played("a", 1, playlist_id="mix", action="add")])
    for block in service.epoch(service.routers[0], lambda place: place[0] != "playlists" or 1 - edits_unread)[0]:
        service.deliver([[block]])
        service.work()
    assert [label["own_playlist"] for label in service.step().labels()] == [True]


def test_a_backlog_is_taken_in_time_order_across_workers_and_a_few_wrong_clocks_move_nothing():
    service = Inputs({"ratings": 2}, workers=2, partitions=1, grace_s=0).step()
    for partition, every_s in enumerate([1, 3]):
        ratings = [rated("a", 3, every_s * n + 10**6 * (n % 9 == 8), f"u{partition}") for n in range(600)]
        service.produce("ratings", ratings, partition)
    for _ in range(6):
        service.step(most=lambda place: 100)
    times = [label["timestamp"] for label in service.labels()]
    assert len(times) == 1200 and times == sorted(times)


def clocked_traffic(rng):
    """Live users with all kinds of clocks. Gives (seconds from the start, kind, event, clock error), and the clicks."""
    offs = [rng.choice([0] * rng.choice([1, 20]) + [-3 * HOUR_S, -200, -40, 300, 3000]) for _ in range(12)]
    list_off = rng.choice([lambda off: off, lambda off: 0])  # stamped by the device, or by a server
    events, clicks = [], {}
    for number in range(500):
        at, user, name = rng.uniform(0, 300), rng.randrange(len(offs)), f"l{number}"
        clicks[name] = [0, int(rng.random() < 0.7), 0]
        events.append((at, "impressions", shown(name, user=f"u{user}"), list_off(offs[user])))
        if clicks[name][1]:
            events.append((at + rng.uniform(0, 90), "plays", played("b", user=f"u{user}", on=name), offs[user]))
    return [(at, kind, event | {"timestamp": int((NOW + at + off) * 1000)}) for at, kind, event, off in events], clicks


def sent_history(rng):
    """Days of history within one window: in order, side by side or shuffled, with topics or partitions late."""
    days = [traffic(300, seed=day, start=T + day * 10**8, prefix=f"{day}-") for day in range(rng.choice([1, 2]))]
    order, events = rng.choice(["in order", "side by side", "shuffled"]), []
    for day, sent in enumerate(days):
        for number, (kind, event) in enumerate(sent.events):
            share = number / len(sent.events)
            at = {"in order": (day + share) * 10, "side by side": share * 20, "shuffled": rng.uniform(0, 20)}[order]
            events += [(150 + at, kind, event)] * (kind != "ratings")
    return events, {name: raw for sent in days for name, raw in sent.clicks.items()}


@pytest.mark.parametrize("seed", range(int(os.environ.get("TIME_SEEDS", 8))))
def test_no_clock_partitioner_or_order_of_arrival_loses_a_click_or_holds_a_list(seed):
    rng = random.Random(seed)
    shape = {"impressions": rng.randint(1, 3), "plays": rng.randint(1, 4)}
    service = Inputs(shape, rng.randint(1, 2), partitions=rng.randint(1, 2), **WINDOW)
    late = {place: rng.choice([0, 0, 6, 70]) for place in service.places}
    keyed, schedule, clicks = rng.random() < 0.5, [], {}
    for make in rng.choice([[clocked_traffic], [sent_history], [clocked_traffic, sent_history]]):
        events, its_clicks = make(rng)
        clicks |= its_clicks
        for at, kind, event in events:
            place = kind, (int(event["user_id"][1:]) if keyed else rng.randrange(12)) % shape[kind]
            schedule.append((at + late[place] * (make is sent_history), *place, event))
    schedule.sort(key=lambda entry: -entry[0])
    down_from, down_until = sorted(rng.uniform(0, 400) for _ in range(2)) if rng.random() < 0.4 else (0, 0)

    read_at, least_read = {}, rng.choice([40, 1000])
    while schedule or service.now < max(read_at.values(), default=NOW) + WAIT_S + 30 or len(read_at) < len(clicks):
        tick = service.now + 10
        while schedule and NOW + schedule[-1][0] <= tick:
            at, kind, partition, event = schedule.pop()
            service.now = NOW + at
            service.produce(kind, [event], partition)
        service.now = tick
        if down_from < tick - NOW < down_until:
            continue
        service.step(0, most=lambda place: rng.choice([least_read, 1000]) if schedule else 1000)
        for place in (place for place in service.places if place[0] == "impressions"):
            read_at = {(place, offset): tick for offset in range(service.positions[place])} | read_at
        overdue = sum(at < tick - WAIT_S - 20 for at in read_at.values())
        assert down_until or least_read < 1000 or len(service.clicks) >= overdue, "a worker that keeps up is on time"
        if rng.random() < 0.1:
            service.restart()
    assert service.clicks == clicks
    assert (service.counts["late"], service.counts["joined"]) == (0, sum(map(sum, clicks.values())))
