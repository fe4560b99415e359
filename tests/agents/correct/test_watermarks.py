import math

from stages import NOW, Stages, T, played, shown

from unskew.agents.correct.watermarks import WatermarkTracker
from unskew.columns.blocks import Block
from unskew.columns.notes import Notes
from unskew.schemas.settings import Settings

KINDS = {"lists": ["impressions"], "plays 0": ["plays"], "plays 1": ["plays"], "ratings": ["ratings"]}


def behind(time):
    return {"times": [time] * 9, "backlog": True, "checked": NOW, "quiet_since": NOW, "position": 1}


def live(time):
    return behind(time) | {"backlog": False}


def silent(seconds, time=None):
    return live(time) | {"quiet_since": NOW - seconds} | ({} if time else {"times": []})


def tracker(*progress):
    made = WatermarkTracker(Notes(), Settings(join_window_s=100, grace_s=0))
    made.update(kinds=KINDS, progress=dict(zip(KINDS, progress, strict=False)))
    return made


def test_a_source_that_has_not_been_heard_from_holds_everything():
    assert tracker(live(500), live(500)).watermarks()[:2] == (-math.inf, -math.inf)


def test_the_slowest_backlog_sets_the_pace():
    assert tracker(behind(900), behind(300), behind(400), behind(200)).watermarks()[:4] == (
        200,
        300,
        math.inf,
        math.inf,
    )


def test_a_backlog_waits_for_word_from_the_sources_of_other_workers():
    made = tracker(live(100), live(100), live(100), live(100))
    later = {"checked": NOW + 1}
    made.update(KINDS, {"lists": live(100) | later, "plays 0": behind(900) | later, "plays 1": live(100) | later})
    assert made.watermarks().take == -math.inf
    made.update(KINDS, {"ratings": behind(200) | later})
    assert made.watermarks().take == 200
    made.update(KINDS, {"plays 1": behind(300) | {"checked": NOW + 2}})
    assert made.watermarks().take == 200


def test_a_source_that_is_caught_up_holds_lists_until_it_is_silent():
    assert tracker(live(900), live(300), live(800), live(0)).watermarks()[:2] == (math.inf, 300)
    assert tracker(live(900), silent(3, 300), live(800), live(0)).watermarks().join == 800


def test_a_silent_partition_releases_only_lists_that_arrived_a_while_ago():
    assert tracker(behind(900), silent(99), behind(800), silent(99)).watermarks().lists_arrived == NOW - 3
    assert tracker(behind(900), silent(99), silent(99), silent(99)).watermarks().lists_arrived == NOW - 20


def test_when_all_is_silent_time_follows_the_wall_clock():
    assert tracker(silent(40, 900), silent(5, 300), silent(99), live(0)).watermarks().join == 5900
    asleep = tracker(silent(101, 900), silent(101), silent(101), live(0))
    assert asleep.watermarks().join == math.inf
    asleep.moved()
    assert asleep.watermarks().join < 900


def test_a_few_wrong_clocks_move_nothing():
    wrong = behind(0) | {"times": [300] * 5 + [10**12] * 4}
    assert tracker(wrong, wrong, wrong, wrong).watermarks().join == 300


def test_old_history_after_newer_events_takes_a_source_back():
    made = tracker(live(900), live(900), live(900), live(900))
    made.update(kinds=KINDS, progress={"lists": live(0) | {"times": [5]}})
    assert made.watermarks().join == 5
    made.update(kinds=KINDS, progress={"plays 0": behind(0) | {"times": []}})
    assert made.watermarks().join == -math.inf


def test_plays_that_pause_far_behind_their_lists_hold_them_for_a_while():
    assert tracker(live(10**6), silent(19, 300), silent(99), live(0)).watermarks().join == 300
    assert tracker(live(10**6), silent(20, 300), silent(99), live(0)).watermarks().join == 10**6


def test_lists_that_pause_far_behind_their_plays_hold_those_too():
    assert tracker(silent(5, 300), silent(5, 10**6), silent(99), live(0)).watermarks().join == 300


def test_an_end_mark_leaves_later_lists_open():
    ended = tracker(live(900), live(300), live(300), live(0))
    ended.end_at({"lists": 1, "plays 0": 1, "plays 1": 1}, through=500)
    assert ended.watermarks().join == 100_501


def test_the_end_mark_closes_all_until_any_source_moves_on():
    ended = tracker(live(900), live(300), live(300), live(0))
    ended.end_at({"lists": 1, "plays 0": 1, "plays 1": 1})
    assert ended.watermarks().join == math.inf
    ended.update(kinds=KINDS, progress={"lists": live(950) | {"position": 2}})
    assert ended.watermarks().join == 300


def test_plays_that_came_first_are_kept_for_lists_that_are_still_fresh():
    stages = Stages(partitions=1, join_window_s=100)
    stages.now = NOW - 10
    stages.send("plays", [played("a", on="l")])
    stages.now = NOW
    stages.send("impressions", [shown("l")])
    progress = dict(zip(KINDS, [live(T + 3_600_000), silent(10, T), silent(99), silent(99)], strict=True))
    stages.correct[0].receive(Block("progress", metadata={"kinds": KINDS, "progress": progress}))
    stages.correct[0].take()
    assert stages.reach().clicks == {"l": [1, 0, 0]}


def test_a_play_that_names_no_list_sees_the_later_list_that_is_still_fresh():
    stages = Stages(partitions=1, join_window_s=100)
    for stages.now, one in (NOW - 10, shown("earlier")), (NOW, shown("later", 2)):
        stages.send("impressions", [one])
    stages.send("plays", [played("a", 5)])
    stages.correct[0].receive(
        Block("progress", metadata={"kinds": KINDS, "progress": dict.fromkeys(KINDS, live(T + 10**6))})
    )
    assert stages.correct[0].take()["impressions"]["clicked"].to_list() == [None]
    assert stages.reach().clicks == {"later": [1, 0, 0]}
