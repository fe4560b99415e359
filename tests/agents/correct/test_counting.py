"""Repeats, reused ids, erasures, and what a user's history adds to their labels."""

import orjson
import polars as pl
import pytest
from stages import Stages, T, played, rated, run, shown
from traffic import traffic

from unskew.columns.keys import keys_of
from unskew.offline.replay import training_batches


def test_a_repeat_counts_once_by_id_or_by_content():
    plays = [played("a", 1, event_id="p"), played("a", 2, event_id="p"), played("b"), played("b"), played("b", 2)]
    stages = run(
        impressions=[shown("l"), shown("l", 5)], plays=plays, ratings=[rated("a", 4), rated("a", 4), rated("a", 5)]
    )
    assert [len(stages.labels(kind)) for kind in ("impression", "play", "rating")] == [1, 3, 2]
    assert stages.counts["repeated"] == 4


def test_content_is_the_same_whatever_else_is_in_the_fetch():
    stages = run(plays=[played("a")])
    stages.send("plays", [played("a", action="play"), played("b", played_ms=1, event_id="x", playlist_id="y")])
    assert [label["item_id"] for label in stages.reach().labels()] == ["a", "b"]


def test_repeats_are_caught_only_within_the_window():
    stages = run({"memory": {"repeat_window_s": 100}}, ratings=[rated("a", 4)])
    for wait, labels in (90, 1), (120, 2):
        stages.now += wait
        stages.send("ratings", [rated("a", 4)])
        assert len(stages.reach().labels()) == labels


def test_a_play_logged_at_its_start_and_end_has_two_labels_one_click_and_one_count():
    start, end = played("a", 1, on="l", event_id="p"), played("a", 9, on="l", event_id="p", played_ms=8000)
    stages = run(impressions=[shown("l")], plays=[start, end, end, start])
    assert [label["raw"] for label in stages.labels("play")] == [None, 8000]
    assert (stages.clicks, stages.counts["joined"], stages.scores["item:a"]["interactions"]) == ({"l": [1, 0, 0]}, 1, 1)


@pytest.mark.parametrize("together", [True, False])
def test_an_id_reused_for_another_user_or_other_items_is_a_dead_letter(together):
    others = [shown("l", 1, user=f"u{number}") for number in range(12)] + [shown("l", 1, items="abd")]
    stages = Stages()
    for fetch in [[*others, shown("l")]] if together else [[shown("l")], others]:
        stages.send("impressions", fetch)
        stages.reach().restart()
    assert [label["user_id"] for label in stages.labels()] == ["ann"]
    assert {(letter["cause"], letter["field"]) for letter in stages.dead} == {("reused_id", "impression_id")}
    assert sorted(orjson.loads(letter["payload"])["user_id"] for letter in stages.dead) == sorted(
        o["user_id"] for o in others
    )


def test_fetches_that_come_in_one_tick_count_as_they_would_one_by_one():
    fetches = [
        ("plays", [played("b", on="l"), played("a", user="bob")]),
        ("impressions", [shown("l"), shown("gone", user="bob")]),
        ("impressions", [shown("l"), shown("m", 2, surface="search"), *(shown("l", user=f"u{n}") for n in range(9))]),
        ("erasures", [{"timestamp": T + 2000, "user_id": "bob"}]),
        ("plays", [played("c", 3, on="m", played_ms=5, event_id="e"), played("a", 3, user="bob")]),
    ]
    apart, together = Stages(), Stages()
    for fetch in fetches:
        apart.send(*fetch)
    together.receive(*(together.routed(*fetch) for fetch in fetches))
    assert together.reach().clicks == {"l": [0, 1, 0], "m": [0, 0, 1]}
    assert (together.labels(), together.counts) == (apart.reach().labels(), apart.counts)
    assert (len(together.dead), together.counts["repeated"], len(together.labels("play"))) == (9, 1, 3)


def test_a_fetch_that_is_routed_twice_gives_one_dead_letter_but_a_recreated_topic_is_new():
    stages = Stages()
    for topic_id in "first", "first", "second":
        stages.send("plays", [b"broken", played(topic_id)], offset=0, topic_id=topic_id)
    assert (len(stages.reach().dead), len(stages.labels()), stages.counts["repeated"]) == (2, 2, 0)


def test_a_playlist_is_ones_own_by_its_owner_or_from_ones_first_edit():
    edit = {"timestamp": T + 5000, "user_id": "ann", "playlist_id": "mix", "item_id": "z", "action": "add"}
    plays = [
        played("before", 1, playlist_id="mix"),
        played("after", 9, playlist_id="mix"),
        played("theirs", 9, "bob", playlist_id="mix"),
        played("owned", 9, playlist_id="other", playlist_owner_id="ann"),
        played("plain", 9),
    ]
    labels = run(plays=plays, playlists=[edit]).labels("play")
    assert {label["item_id"] for label in labels if label["own_playlist"]} == {"after", "owned"}


def test_each_rating_knows_the_one_before_it_in_event_time():
    ratings = pl.DataFrame([rated("c", 1, 30), rated("a", 4, 10), rated("b", 2, 20), rated("x", 5, 25, "bob")])
    (batch,) = training_batches({"ratings": ratings}, Stages().settings)
    last = batch["ratings"].row(-1, named=True)
    assert (last["previous_rating"], last["usual_rating"], last["gap_ms"], last["rated"]) == (2, 4, 10_000, 2)
    assert last["previous_item"] == keys_of(pl.Series(["b"]))[0]


def test_a_play_without_a_duration_takes_the_catalogues_until_the_item_is_delisted():
    stages = run(items=[{"item_id": "a", "duration_ms": 4000}], plays=[played("a", played_ms=1000)])
    stages.send("items", [None], keys=[b"a"])
    stages.send("plays", [played("a", 2, played_ms=1000)])
    assert [label["label"] for label in stages.reach().labels()] == [0.25, None]
    assert stages.dead == []


def test_an_erased_user_leaves_every_table_and_stays_out():
    sent, name = traffic(400, users=8), "a-user-who-leaves"
    events = [(kind, event | {"user_id": name} if event["user_id"] == "u3" else event) for kind, event in sent.events]
    events.append(
        ("playlists", {"timestamp": T, "user_id": name, "playlist_id": "p", "item_id": "i1", "action": "add"})
    )
    key = keys_of(pl.Series([name]))

    def send_all():
        for kind in ("impressions", "plays", "ratings", "playlists"):
            stages.send(kind, [event for its_kind, event in events if its_kind == kind])

    def holders():
        stored = [(key_, value) for table in stages.tables for key_, value in table.items()]
        return {k.split(b"/")[1] for k, value in stored if name.encode() in value or key.tobytes() in value}

    stages = Stages(join_window_s=100, memory={"repeat_window_s": 100})
    send_all()
    stages.reach(T + 300_000)
    assert stages.scores[f"user:{name}"] and holders() >= {b"users", b"raters", b"playlists", b"pairs", b"open_lists"}

    labelled = sum(label["user_id"] == name for label in stages.labels())
    stages.send("erasures", [{"timestamp": T + 10**6, "user_id": name}])
    stages.reach().restart()
    stages.now += 5000
    send_all()
    stages.reach()
    assert stages.scores[f"user:{name}"] is None
    assert sum(label["user_id"] == name for label in stages.labels()) == labelled
    assert holders() == {b"erasures"}

    stages.send("ratings", [rated("a", 3, 1001, name)])
    assert stages.reach().scores[f"user:{name}"]["user_id"] == name
    stages.send("erasures", [{"timestamp": T + 10**6, "user_id": name}])
    assert stages.reach().scores[f"user:{name}"] is not None


def test_idle_users_and_items_get_tombstones_but_listed_items_stay():
    stages = run({"memory": {"idle_days": 1}}, items=[{"item_id": "listed"}], ratings=[rated("a", 4)])
    stages.now += 90_000
    stages.send("ratings", [rated("b", 4, user="bob")])
    gone = {key for key, record in stages.reach().scores.items() if record is None}
    assert gone == {"user:ann", "item:a"}


def test_tables_stay_within_their_limits():
    limits = {"users": 200, "items": 100, "pairs": 300, "recent_events": 600}
    stages, stored = Stages(memory=limits, join_window_s=10, grace_s=0), []
    for round_ in range(24):
        sent = traffic(150, users=10**6, items=10**5, seed=round_, start=T + round_ * 150_000, prefix=f"{round_}-")
        for kind in ("impressions", "plays", "ratings"):
            stages.send(kind, sent.of(kind))
        stages.now += 1
        stages.reach(T + round_ * 150_000 + 150_000)
        stored.append(sum(len(v) for table in stages.tables for k, v in table.items() if not k.startswith(b"array")))
    stages.learn.state.advance(stages.now)
    assert all(len(stages.learn.state.tables[name]) <= limits[name] for name in ("users", "items", "pairs"))
    assert max(stored[16:]) < 1.25 * max(stored[8:16])


def test_the_latest_ids_of_other_partitions_are_known_through_restarts_and_the_oldest_forgotten():
    stages = Stages(memory={"recent_events": 1500})
    for number in range(12):
        stages.send("impressions", [shown(f"{number}-{n}") for n in range(50)])
        stages.reach().restart()
    stages.send("impressions", [shown(f"{number}-{n}", user=f"u{n}") for number in (10, 11) for n in range(50)])
    assert stages.reach().counts["dead"] == 100
    assert (
        max(len(rows) for stage in stages.correct for name, rows in stage.state.tables.items() if "claim" in name) < 250
    )
