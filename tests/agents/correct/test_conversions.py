"""A conversion gets its value and its click's propensity, whenever and however it comes."""

import random
from collections import Counter

import msgspec
import numpy as np
import orjson
import polars as pl
import pytest
from inputs import Inputs
from simulated import only
from stages import Stages, T, played, run, shown

from unskew.agents.correct.conversions import archive
from unskew.agents.correct.conversions.archive import ClickArchive
from unskew.agents.correct.conversions.credit import NO_PAST_CLICKS
from unskew.columns.notes import Notes
from unskew.columns.storage.store import MemoryStore
from unskew.offline import ledger, timeline
from unskew.offline import replay as replaying
from unskew.offline.replay import replay
from unskew.schemas.labels import AnyLabel, ConversionLabel
from unskew.schemas.settings import Settings

DAY = 86_400
SHOP = {"conversions": {"purchase": {"window_days": 7}, "cart": {"window_days": 1}}}


def bought(item, at, **fields):
    return played(item, at, **{"action": "purchase"} | fields)


def credits(stages):
    return {label["event_id"]: (label["impression_id"], label["slot"]) for label in stages.labels("conversion")}


def test_the_named_list_is_credited_or_else_the_latest_click_before_it_in_the_window():
    lists = [shown("first"), shown("second", DAY, items="cba"), shown("unclicked", 2 * DAY), shown("third", 5 * DAY)]
    clicks = [played("a", 5, on="first"), played("a", DAY + 5), played("a", 5 * DAY + 5, on="third")]
    purchases = {
        "latest": (bought("a", 3 * DAY), ("second", 3)),
        "named": (bought("a", 3 * DAY, on="first"), ("first", 1)),
        "names no click": (bought("a", 3 * DAY, on="unclicked"), ("second", 3)),
        "names too old a click": (bought("a", 8 * DAY, on="first"), ("third", 1)),
        "while the list is open": (bought("a", 5 * DAY + 60), ("third", 1)),
        "on the last day": (bought("a", 12 * DAY + 5), ("third", 1)),
        "too late": (bought("a", 12 * DAY + 6), (None, None)),
        "a shorter window": (bought("a", 3 * DAY, action="cart"), (None, None)),
        "before any click": (bought("a", 2), (None, None)),
        "another item": (bought("b", 60, on="first"), (None, None)),
        "another user": (bought("a", DAY, user="bob", on="first"), (None, None)),
    }
    plays = clicks + [event | {"event_id": name} for name, (event, _) in purchases.items()]
    stages = run(SHOP, plays=plays, impressions=lists)
    assert credits(stages) == {name: credit for name, (_, credit) in purchases.items()}
    assert stages.clicks == {"first": [1, 0, 0], "second": [0, 0, 1], "unclicked": [0, 0, 0], "third": [1, 0, 0]}
    wanted = {"plays": 3, "joined": 3, "late": 0, "unmatched": 0, "conversions": 11, "uncredited": 5}
    assert {name: stages.counts[name] for name in wanted} == wanted


def test_the_label_has_the_value_over_the_propensity_that_the_click_was_given():
    stages = Stages(**SHOP, actions={"purchase": 3})
    stages.send("impressions", [shown("l", surface="home")])
    stages.send("plays", [played("c", on="l", value="red")])
    stages.learn.trainer.parameters = {"position": {"curves": {"home": [[1, 0.5, 0.25]]}}}
    stages.learn.trainer.refresh = lambda: None
    stages.reach().restart()
    stages.send("plays", [bought("c", DAY, value=30, event_id="e"), bought("c", DAY, value=30, event_id="e")])
    stages.send("plays", [bought("b", DAY), bought("c", DAY + 1, value="a lot")])
    found = {label["item_id"]: msgspec.convert(label, AnyLabel) for label in stages.reach().labels("conversion")}
    at = T + DAY * 1000
    assert found == {
        "c": ConversionLabel("ann", at, ["position"], "e", "l", "c", "purchase", "home", 3, 30, 0.25, 120),
        "b": ConversionLabel("ann", at, [], None, None, "b", "purchase", None, None, 1, 1, 1),
    }
    assert (stages.counts["conversions"], stages.counts["repeated"], stages.counts["joined"]) == (2, 1, 1)
    assert [letter["field"] for letter in stages.dead] == ["value"]


def test_a_service_with_no_conversions_ignores_a_value_as_any_unknown_field(tmp_path):
    stages = run(plays=[played("a", value="a lot"), played("a", value={"other": 1})])
    assert (stages.dead, stages.counts["plays"], stages.counts["repeated"]) == ([], 1, 1)
    (tmp_path / "plays.csv").write_text(f"timestamp,user_id,item_id,value\n{T},ann,a,a lot\n")
    assert replay(tmp_path, tmp_path / "out", Settings()).learn.status()["counts"]["plays"] == 1


@pytest.mark.parametrize("seed", range(3))
def test_live_traffic_is_credited_through_restarts_wrong_clocks_and_late_lists_and_no_list_waits(seed):
    rng, wanted = random.Random(seed), {}
    inputs = Inputs(join_window_s=60, grace_s=5, conversions={"purchase": {"window_days": 600 / DAY}})
    due = []
    for number in range(60):
        at, user, name = rng.randrange(20), f"u{number}", f"l{number}"
        off, delay = rng.choice([0, 0, -3 * 3600, 1800]), rng.choice([0, 0, 1, 3, 30, 55])
        due += [(at, "impressions", shown(name, user=user), off, rng.choice([0, 0, 4]))]
        due += [(at + 1, "plays", played("b", user=user, on=name), off, 0)]
        due += [(at + 1 + delay, "plays", bought("b", 0, user=user, event_id=name), rng.choice([off, max(off, 0)]), 0)]
        wanted[name] = (name, 2) if due[-1][3] == off else (None, None)
    start = inputs.now
    for tick in range(110):
        for at, kind, event, off, lag in due:
            if at + lag == tick:
                inputs.produce(kind, [event | {"timestamp": (start + 10 * at + off) * 1000}])
        inputs.step(10)
        if tick == 32:
            assert len(inputs.clicks) == 60
        if rng.random() < 0.1:
            inputs.restart()
    assert credits(inputs) == wanted
    assert len(inputs.labels("conversion")) == 60
    assert inputs.status["tables"]["past_clicks"] == inputs.status["tables"]["waiting_conversions"] == 0


def test_orderly_history_is_credited_without_waiting_but_for_a_list_that_came_out_of_order():
    inputs = Inputs(shape={}, join_window_s=600, **SHOP)
    lists = [shown(f"l{at}", at, f"u{at}") for at in range(0, 9000, 10)]
    plays = [played("a", at + 1, f"u{at}", f"l{at}") for at in range(0, 9000, 10)]
    plays += [bought("a", at + 3000, user=f"u{at}", event_id=f"l{at}") for at in range(0, 3000, 10)]
    lists.append(lists.pop(50))
    inputs.produce("impressions", lists).produce("plays", sorted(plays, key=lambda play: play["timestamp"])).wait(10)
    assert credits(inputs) == {f"l{at}": (f"l{at}", 1) for at in range(0, 3000, 10) if at != 500}
    assert credits(inputs.wait(1400, 100))["l500"] == ("l500", 1)


def test_a_purchase_that_was_sent_in_time_finds_its_click_after_an_outage():
    inputs = Inputs(join_window_s=60, **SHOP)
    inputs.produce("impressions", [inputs.dated(shown("l"))]).produce("plays", [inputs.dated(played("b", on="l"))])
    inputs.wait(5 * DAY, DAY / 4)
    inputs.now += DAY
    inputs.produce("plays", [inputs.dated(bought("b", 0, event_id="e"))])
    assert credits(inputs.step(3 * DAY).wait(300, 30)) == {"e": ("l", 2)}


def test_a_click_from_a_slow_clock_is_as_recent_as_its_list():
    inputs = Inputs(join_window_s=60, **SHOP)
    inputs.produce("impressions", [inputs.dated(shown("l"))])
    inputs.produce("plays", [inputs.dated(played("b", on="l"), -30 * DAY)]).wait(300, 50)
    inputs.produce("plays", [inputs.dated(bought("b", 0, event_id="e"))])
    assert credits(inputs.wait(300, 50)) == {"e": ("l", 2)}


def test_an_end_mark_releases_conversions_unless_clicks_still_wait_for_their_lists():
    inputs = Inputs(join_window_s=60, **SHOP)
    inputs.produce("plays", [played("b", on="l"), bought("b", 5, event_id="early")]).step().end(through=0)
    inputs.produce("impressions", [shown("l")]).step().end(through=T)
    inputs.produce("plays", [bought("b", DAY, event_id="later")]).step().end(through=0)
    assert credits(inputs) == {"early": ("l", 2), "later": ("l", 2)}


def test_an_erasure_takes_the_clicks_from_disk_and_the_conversions_that_wait():
    events = {user: (shown(f"list of {user}", user=user), played("a", user=user)) for user in ("gone", "stays")}
    stages = run(SHOP, impressions=[one for one, _ in events.values()], plays=[one for _, one in events.values()])

    def stored():
        return b"".join(value for table in stages.tables for value in table.values())

    assert b"list of gone" in stored()
    stages.send("plays", [bought("a", DAY, user=user, event_id=user) for user in events])
    stages.send("erasures", [{"user_id": "gone", "timestamp": T + 2 * DAY * 1000}])
    stages.now += 1
    stages.send("plays", [bought("a", 3 * DAY, user="gone", event_id="returns")])
    assert credits(stages.reach()) == {"stays": ("list of stays", 1), "returns": (None, None)}
    assert b"list of gone" not in stored()


def test_the_archive_finds_every_click_and_writes_and_reads_few(monkeypatch):
    monkeypatch.setattr(archive, "NODE_ROWS", 256)
    monkeypatch.setattr(archive, "CHUNK_ROWS", 8)
    rng, store, notes, added, written = np.random.default_rng(0), MemoryStore(), Notes(), [], 0
    users, clicks = rng.integers(1, 2**63, 3000, np.uint64), ClickArchive(store, notes)
    for tick in range(100):
        owners = np.append(rng.choice(users, rng.integers(300)), users[:1].repeat(10))  # one is very busy
        added.append(
            pl.concat([NO_PAST_CLICKS, pl.DataFrame({"user": owners})], how="diagonal").with_columns(
                arrived=pl.lit(tick, pl.Int64)
            )
        )
        clicks.add(added[-1])
        store.write(changes := clicks.save())
        written += sum(int(key.split()[3]) for key, value in changes.items() if value)
        clicks = ClickArchive(store, notes) if tick % 30 == 0 else clicks
    everyone = pl.concat(added)
    assert Counter(clicks.find(users)["user"]) == Counter(everyone["user"])
    assert written < 6 * everyone.height

    read, get = [], store.get
    monkeypatch.setattr(store, "get", lambda key: read.append(key) or get(key), raising=False)
    assert clicks.find(users[1:2]).height == everyone.filter(user=users[1]).height
    assert sum(int(key.split()[3]) for key in set(read)) < everyone.height / 15

    clicks.erase(users[:1])
    clicks.expire(80, 1)
    kept = clicks.find(users)
    assert Counter(kept.filter(pl.col("arrived") >= 80)["user"]) == Counter(
        everyone.filter(pl.col("arrived") >= 80, pl.col("user") != users[0])["user"]
    )
    assert len(clicks) == kept.height < everyone.height * 0.6


@pytest.fixture(scope="module")
def shop():
    """A tenth of the clicks lead to a purchase, which names no list, up to three days later."""
    logs, rng = only(lists=8000, users=8000, position=1, shuffled_share=0.5, watch_time=False), np.random.default_rng(0)
    clicks = logs.plays.filter(pl.len().over("user_id", "item_id") == 1).sample(fraction=0.1, seed=0)
    purchases = clicks.select(
        "user_id",
        "item_id",
        event_id=pl.format("{} {}", "impression_id", "item_id"),
        timestamp=pl.col("timestamp") + rng.integers(3 * DAY * 1000, size=clicks.height),
        action=pl.lit("purchase"),
        value=rng.integers(1, 100, clicks.height),
    )
    misdated = logs.plays[:1].select("item_id", pl.col("timestamp") + 60 * DAY * 1000, user_id=pl.lit("other"))
    return logs.frames | {"plays": pl.concat([logs.plays, purchases, misdated], how="diagonal_relaxed")}, purchases


@pytest.mark.parametrize("parquet", ["streamed", "final"])
def test_a_replay_credits_each_purchase_in_its_labels_and_its_tables(shop, tmp_path, monkeypatch, parquet):
    monkeypatch.setattr(timeline, "SLICE", 1000)
    monkeypatch.setattr(replaying, "CHECKPOINT_EVENTS", 5000)
    (frames, purchases), settings = shop, msgspec.convert({"conversions": {"purchase": {"window_days": 3}}}, Settings)
    counts = replay(frames, tmp_path, settings, parquet).learn.status()["counts"]
    assert (counts["conversions"], counts["uncredited"], counts["late"]) == (purchases.height, 0, 0)

    labels = list(map(orjson.loads, (tmp_path / "labels.jsonl").read_bytes().splitlines()))
    lists = {label["impression_id"]: label for label in labels if label["kind"] == "impression"}
    conversions = [label for label in labels if label["kind"] == "conversion"]
    assert {label["event_id"]: label["raw"] for label in conversions} == dict(purchases["event_id", "value"].rows())
    for label in conversions:
        assert label["event_id"] == f"{label['impression_id']} {label['item_id']}"
        assert label["propensity"] == lists[label["impression_id"]]["propensity"][label["slot"] - 1]
        assert label["label"] == pytest.approx(label["raw"] / label["propensity"])
    assert min(label["propensity"] for label in conversions) < 0.3

    slots, table = (pl.read_parquet(tmp_path / f"{name}.parquet") for name in ("labels", "conversion-labels"))
    converted = slots.filter(pl.col("conversion_value") > 0).join(table, ["impression_id", "slot", "propensity"])
    assert converted.height == table.height == purchases.height
    assert converted["conversion_label"].to_list() == pytest.approx(converted["label_right"].to_list())
    assert slots["conversion_value"].sum() == purchases["value"].sum()
    closed = slots["timestamp"] + (3 * DAY + 1800) * 1000 <= frames["plays"]["timestamp"].top_k(ledger.STRAYS + 1).min()
    assert slots["conversion_window_closed"].equals(closed) and 0 < closed.mean() < 1
