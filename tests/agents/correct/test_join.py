import random

import pytest
from stages import Stages, T, played, run, shown

WINDOW = {"join_window_s": 100, "grace_s": 10}


def test_a_play_joins_the_list_that_it_names_and_several_are_one_click():
    plays = [
        played("b", 1, on="old"),
        played("b", 9, on="old"),
        played("z", on="old"),
        played("a", on="old", user="bob"),
    ]
    assert run(impressions=[shown("old"), shown("new", 1)], plays=plays).clicks == {"old": [0, 1, 0], "new": [0, 0, 0]}


def test_a_play_that_names_no_list_joins_the_latest_that_holds_its_item():
    lists = [shown("first", 0), shown("second", 10, items="bcd"), shown("third", 30)]
    plays = [played("a", 20), played("b", 20), played("c", 20, playlist_id="mix"), played("z", 20)]
    stages = run(WINDOW, impressions=lists, plays=plays)
    assert stages.clicks == {"first": [1, 0, 0], "second": [1, 0, 0], "third": [0, 0, 0]}
    assert (stages.counts["joined"], stages.counts["organic"]) == (2, 2)
    assert stages.scores["item:z"]["interactions"] == 1


def test_a_list_that_arrives_late_cannot_have_a_play_that_another_has_had():
    stages = run(WINDOW, impressions=[shown("on time", 10)], plays=[played("a", 20)])
    stages.send("impressions", [shown("late", 5)])
    assert stages.reach().clicks == {"on time": [1, 0, 0], "late": [0, 0, 0]}


def test_a_play_dated_before_its_list_joins_it():
    assert run(WINDOW, plays=[played("a", -50, on="l")], impressions=[shown("l")]).clicks == {"l": [1, 0, 0]}


def test_a_play_after_the_window_is_labelled_counted_and_late():
    stages = run(WINDOW, impressions=[shown("l")], plays=[played("a", 100, on="l"), played("b", 101, on="l")])
    assert stages.clicks == {"l": [1, 0, 0]}
    assert [label["late"] for label in stages.labels("play")] == [False, True]
    assert (stages.counts["late"], stages.scores["item:b"]["interactions"]) == (1, 1)


def test_a_play_that_arrives_after_its_list_closed_is_late():
    stages = run(WINDOW, impressions=[shown("l")])
    stages.send("plays", [played("a", 5, on="l")])
    assert stages.reach().clicks == {"l": [0, 0, 0]}
    assert stages.labels("play")[0]["late"]


def test_a_play_waits_for_its_list_past_an_end_mark():
    stages = run(WINDOW, plays=[played("a", on="l")])
    stages.send("impressions", [shown("l")])
    assert stages.reach().clicks == {"l": [1, 0, 0]}


def test_a_list_waits_for_its_window_and_the_grace():
    stages = Stages(**WINDOW)
    stages.send("impressions", [shown("l")])
    assert stages.reach(T + 110_000).clicks == {}
    assert stages.reach(T + 111_000).clicks == {"l": [0, 0, 0]}


def test_a_skip_or_an_unknown_action_is_no_click_and_autoplay_needs_time():
    plays = [played("a", on="l", action="skip"), played("b", on="l", action="hate"), played("c", on="l", action="like")]
    plays += [played("a", on="auto", played_ms=2999), played("b", on="auto", played_ms=3000), played("c", on="auto")]
    stages = run({"autoplay_ms": {"feed": 3000}}, impressions=[shown("l"), shown("auto", surface="feed")], plays=plays)
    assert stages.clicks == {"l": [0, 0, 1], "auto": [0, 1, 0]}


def test_slots_that_were_not_seen_have_no_weight_and_lengths_may_differ():
    stages = run(impressions=[shown("l", seen_slots=1), shown("m", items="de")], plays=[played("c", on="l")])
    assert {label["impression_id"]: label["weight"] for label in stages.labels("impression")} == {
        "l": [1, 0, 1],
        "m": [1, 1],
    }


def brute_force(lists, plays, window_ms):
    clicks = {one["impression_id"]: [0] * 3 for one in lists}
    for play in plays:
        theirs = [one for one in lists if one["user_id"] == play["user_id"] and play["item_id"] in one["item_ids"]]
        if play["impression_id"]:
            theirs = [one for one in theirs if one["impression_id"] == play["impression_id"]]
        else:
            theirs = [one for one in theirs if one["timestamp"] <= play["timestamp"]][-1:]
        for one in theirs:
            if abs(play["timestamp"] - one["timestamp"]) <= window_ms:
                clicks[one["impression_id"]][one["item_ids"].index(play["item_id"])] = 1
    return clicks


@pytest.mark.parametrize("seed", range(8))
def test_any_order_of_arrival_with_repeats_and_restarts_gives_the_same_joins(seed):
    rng = random.Random(seed)
    lists = [shown(f"l{n}", 7 * n, f"u{rng.randrange(5)}", rng.choices("abcdef", k=3)) for n in range(120)]
    plays = []
    for number, one in enumerate(rng.choices(lists, k=150)):
        at, on = (one["timestamp"] - T) // 1000 + rng.randrange(-20, 130), rng.choice([one["impression_id"], None])
        plays.append(played(rng.choice("abcdef"), at, one["user_id"], on, event_id=f"p{number}"))
    unsent = [("impressions", one) for one in lists] + [("plays", play) for play in plays]
    unsent += rng.sample(unsent, 30)
    skew = {"impressions": rng.uniform(-9e5, 9e5), "plays": 0}
    unsent.sort(key=lambda pair: pair[1]["timestamp"] + skew[pair[0]] + rng.uniform(0, 3e5))

    stages = Stages(**WINDOW, partitions=rng.choice([1, 2, 3]))
    while unsent:
        size = rng.randrange(1, 40)
        fetch, unsent = unsent[:size], unsent[size:]
        for kind in skew:
            if events := [event for its_kind, event in fetch if its_kind == kind]:
                start = stages.offsets[kind, 0]
                stages.send(kind, events)
                if rng.random() < 0.3:
                    stages.send(kind, events, offset=start)
        stages.reach(min((event["timestamp"] for _, event in unsent), default=None))
        if rng.random() < 0.4:
            stages.restart()

    assert stages.clicks == brute_force(lists, plays, 100_000)
    assert len(stages.labels()) == len(lists) + len(plays)
    assert (stages.counts["lists"], stages.counts["plays"], stages.counts["repeated"]) == (120, 150, 30)
