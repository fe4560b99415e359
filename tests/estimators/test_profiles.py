import msgspec
import polars as pl
import pytest

from unskew.offline.replay import trainer_after
from unskew.schemas.settings import Settings

START = 1_700_000_000_000
CATALOGUE = [
    {"item_id": "rock", "categories": ["rock"], "tags": ["loud"], "country": "uk", "flags": []},
    {"item_id": "jazz", "categories": ["jazz"], "country": "US", "flags": ["explicit"]},
    {"item_id": "fusion", "categories": ["rock", "jazz", "rock"], "flags": ["new"]},
    {"item_id": "bare"},
]


def timed(events, start=START):
    return pl.DataFrame(events).with_columns(timestamp=start + 1000 * pl.int_range(pl.len()))


def plays(*item_ids, user_id="ann", **fields):
    return [{"user_id": user_id, "item_id": item_id} | fields for item_id in item_ids]


def lists(*item_ids, count, user_id="ann", **fields):
    name = f"{user_id}-{'-'.join(item_ids)}"
    return [{"impression_id": f"{name}{n}", "user_id": user_id, "item_ids": item_ids} | fields for n in range(count)]


def records(settings=None, catalogue=CATALOGUE, **events):
    frames = {kind: rows if isinstance(rows, pl.DataFrame) else timed(rows) for kind, rows in events.items()}
    frames |= {"items": pl.DataFrame(catalogue)} if catalogue else {}
    trainer = trainer_after(frames, msgspec.convert(settings or {}, Settings))
    items, users = trainer.item_records(trainer.items.live()), trainer.user_records(trainer.users.live())
    profiles = {user["user_id"]: user.get("profile") for user in users.to_dicts()}
    return {item["item_id"]: item for item in items.to_dicts()}, profiles, trainer


def test_items_carry_the_catalogue():
    items, _, _ = records(plays=plays("rock", "unlisted"))
    fields = ("categories", "tags", "country", "flags", "flagged")
    assert [items["rock"][field] for field in fields] == [["rock"], ["loud"], "GB", None, False]
    assert [items["jazz"][field] for field in fields] == [["jazz"], None, "US", ["explicit"], True]
    assert [items["unlisted"][field] for field in fields] == [None, None, None, None, False]


@pytest.mark.parametrize("settings", [{"serving": {"flags": ["explicit"]}}, {"effects": {"halo": {"flag": "new"}}}])
def test_settings_say_which_flags_count(settings):
    items, _, _ = records(settings, plays=plays("rock"))
    assert [name for name, item in items.items() if item["flagged"]] == ["jazz"]


def test_the_mix_and_the_domestic_share_leave_out_skips_and_the_unknown():
    heard = plays("rock", "rock", "rock", "jazz", "fusion", "bare", action="play", user_country="GB")
    _, profiles, _ = records(plays=heard + plays("jazz", action="skip") + plays("bare", user_id="bob", action="play"))
    ann, bob = profiles["ann"], profiles["bob"]
    assert (ann["categories"], ann["percents"]) == (["rock", "jazz"], [70, 30])
    assert (ann["country"], ann["domestic_share"]) == ("GB", pytest.approx(0.75, abs=0.01))
    assert (bob["categories"], bob["concentration"], bob["country"], bob["domestic_share"]) == ([], None, None, None)


def test_a_favourite_survives_among_more_categories_than_are_kept():
    catalogue = [{"item_id": f"i{n}", "categories": [f"c{n}"]} for n in range(100)]
    heard = [item_id for n in range(1, 100) for item_id in ("i0", f"i{n}")]
    ann = records(catalogue=catalogue, plays=plays(*heard))[1]["ann"]
    assert (ann["categories"][0], ann["percents"][0]) == ("c0", 50)
    assert len(ann["categories"]) <= 12


def test_narrowing_taste_shows_as_a_trend():
    varied = ["rock", "jazz"] * 100
    _, profiles, _ = records(plays=plays(*varied, *["rock"] * 100) + plays(*varied, *varied[:100], user_id="bob"))
    assert profiles["ann"]["concentration"] > 0.6
    assert profiles["ann"]["concentration_trend"] > 0.05
    assert profiles["bob"]["concentration"] == pytest.approx(0.5, abs=0.02)
    assert profiles["bob"]["concentration_trend"] == pytest.approx(0, abs=0.02)


def test_exposure_is_high_only_when_it_stays_high():
    shown = lists("jazz", "rock", count=100, user_id="steady") + lists("jazz", "rock", count=1, user_id="once")
    shown += lists("jazz", count=100, user_id="past") + lists("rock", "bare", count=200, user_id="past")
    unseen = lists("rock", "jazz", count=100, user_id="unseen", seen_slots=1)
    _, profiles, _ = records(impressions=unseen + shown, plays=plays(*["jazz"] * 100, user_id="organic"))
    exposures = {name: profile["flagged_exposure"] for name, profile in profiles.items()}
    assert exposures == pytest.approx({"steady": 0.5, "once": 0.02, "past": 0.01, "unseen": 0, "organic": 1}, abs=0.01)


def test_the_playlist_has_the_latest_tracks_that_are_still_in_it():
    edits = plays(*"abcdefg", playlist_id="p", action="add") + plays("f", "z", playlist_id="p", action="remove")
    heard = plays("own", "d", playlist_id="p") + plays("other", playlist_id="q")
    _, profiles, _ = records(catalogue=None, playlists=edits, plays=timed(heard, START + 60_000))
    assert profiles["ann"] == {"playlist": ["d", "own", "g", "e", "c"]}


def test_a_service_without_the_fields_stores_and_publishes_nothing():
    items, profiles, trainer = records(catalogue=None, plays=plays("a", "b", user_country="GB"))
    assert profiles == {"ann": None}
    assert not {"categories", "flagged", "country", "delisted"} & items["a"].keys()
    assert not [name for rows in trainer.state.tables.values() for name in (rows.name, *rows.columns) if "prof" in name]
