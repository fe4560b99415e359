import tomllib
from pathlib import Path

import msgspec
import numpy as np
import orjson
import pytest
from google.protobuf.struct_pb2 import Struct

from unskew.agents.route.stage import InputBatch, read
from unskew.columns.fields import payload_of
from unskew.columns.training_batch import Lists
from unskew.offline.replay import training_batches
from unskew.schemas.errors import UnskewError
from unskew.schemas.mapping.topics import input_topics
from unskew.schemas.settings import Settings
from unskew.schemas.settings.loading import load_settings

ROOT = Path(__file__).parents[3]
NOW = 1_700_000_000_000
PLAY = {"timestamp": NOW, "user_id": "u", "item_id": "i"}


def settings_of(text):
    return msgspec.convert(tomllib.loads(text), Settings)


def mapped(settings, *records):
    payloads = [record if isinstance(record, bytes) else orjson.dumps(record) for record in records]
    inputs = InputBatch(next(iter(settings.mapping)), [{"file": "f"}], np.arange(len(payloads)), payloads)
    return {
        kind: [orjson.loads(row["letter"] if kind == "dead" else payload_of(kind, row)) for row in frame.to_dicts()]
        for kind, frame in read(inputs, settings, 2e9).items()
    }


@pytest.mark.parametrize(
    ("field", "record", "value"),
    [
        ('user_id = "a.b"', {"a": {"b": 7}}, "7"),
        ('user_id = "a.b"', {"a.b": 'quo"te\\'}, 'quo"te\\'),
        ('user_id = "a[1].b"', {"a": [{"b": "x"}, {"b": "y"}]}, "y"),
        ('user_id = "a[k=2].b"', {"a": [{"k": 1, "b": "x"}, {"k": 2, "b": "y"}]}, "y"),
        ('user_id = { from = ["a", "b"] }', {"a": "", "b": "guest"}, "guest"),
        ('user_id = "a"', {"a": 2**70}, str(2**70)),
        ('item_id = { template = "{a}:{b.c}" }', {"a": 1, "b": {"c": "é"}}, "1:é"),
        ('action = { value = "like" }', {"action": "skip"}, "like"),
        ('action = { from = "a", map = { 1 = "like" } }', {"a": 1.0}, "like"),
        ('action = { from = "a", map = { 1 = "like" } }', {"a": "view"}, "view"),
        ('action = { from = "a", map = { 1 = "like" }, default = "skip" }', {"a": 2}, "skip"),
        ('action = ""', {"action": {"their": "own"}}, "play"),
        ('played_ms = { from = "a", unit = "s" }', {"a": "1.001"}, 1001),
        ('timestamp = { unit = "s" }', {"timestamp": 1_700_000_000.001}, NOW + 1),
        ('timestamp = { unit = "ns" }', {"timestamp": NOW * 10**6}, NOW),
        ('timestamp = { unit = "s" }', {"timestamp": "2023-11-14T22:13:20Z"}, NOW),
        ('timestamp = { zone = "Europe/Berlin" }', {"timestamp": "2023-11-14 23:13:20"}, NOW),
        ('timestamp = { zone = "Europe/Berlin" }', {"timestamp": "2023-11-14T22:13:20Z"}, NOW),
        ('timestamp = { format = "%d/%m/%Y %H:%M:%S" }', {"timestamp": "14/11/2023 22:13:20"}, NOW),
    ],
)
def test_a_field_takes_its_value_as_the_settings_say(field, record, value):
    (play,) = mapped(settings_of(f"[mapping.app.plays]\n{field}"), msgspec.json.encode(PLAY | record))["plays"]
    found = play[field.split()[0]]
    assert (int(found) if isinstance(value, int) else found) == value


def test_each_bad_record_is_one_dead_letter_with_its_own_payload():
    settings = settings_of('[mapping.app.plays]\nuser_id = "who"\n[mapping.app.ratings]\nuser_id = "who"')
    good = PLAY | {"who": "u", "rating": 3}
    bad = [b"{", b"[1]", b"[" * 100_000, good | {"who": {"id": 1}}, PLAY, good | {"timestamp": NOW // 1000}]
    found = mapped(settings, good, *bad, good)
    assert len(found["plays"]) == len(found["ratings"]) == 2
    causes = ["broken_json", "wrong_type", "too_deep", "wrong_type", "missing_field", "bad_timestamp"]
    assert [letter["cause"] for letter in found["dead"]] == causes
    assert orjson.loads(found["dead"][4]["payload"]) == PLAY


def test_positions_from_zero_and_whole_shuffles():
    settings = settings_of("[mapping.app.impressions]\nfirst_slot = { base = 0 }\nshuffled = { base = 0 }")
    shown = {"impression_id": "l", "item_ids": ["a", "b", "c"], "first_slot": 10, **PLAY}
    lists = mapped(settings, shown | {"shuffled": [[10, 12]]}, shown | {"shuffled": "all"}, shown)["impressions"]
    assert [(one["first_slot"], one.get("shuffled")) for one in lists] == [
        (11, [[11, 13]]),
        (11, [[11, 12, 13]]),
        (11, None),
    ]


def test_text_is_split_and_numbers_are_gathered():
    settings = settings_of('[mapping.app.items]\ntags = { split = "/" }\nattributes = { fields = { bpm = "a.b" } }')
    (item,) = mapped(settings, {"item_id": 1, "tags": '/7" / x,y//z/', "a": {"b": "120"}})["items"]
    assert (item["tags"], item["attributes"]) == (['7"', "x,y", "z"], {"bpm": 120})


def test_metarank():
    base = {"timestamp": str(NOW), "session": "s"}
    found = mapped(
        settings_of('[mapping.events]\npreset = "metarank"'),
        base | {"event": "ranking", "id": "r", "items": [{"id": "a"}, {"id": "b", "relevancy": 1}]},
        base | {"event": "interaction", "id": "e", "ranking": "r", "type": "click", "item": "b"},
        base | {"event": "item", "id": "m", "item": "b", "fields": [{"name": "genres", "value": ["x", "y"]}]},
        base | {"event": "user", "id": "n", "user": "u"},
    )
    assert found.keys() == {"impressions", "plays", "items"}
    assert found["impressions"][0].items() >= {"impression_id": "r", "user_id": "s", "item_ids": ["a", "b"]}.items()
    assert found["plays"][0].items() >= {"impression_id": "r", "item_id": "b", "action": "click"}.items()
    assert found["items"][0]["categories"] == ["x", "y"]


def test_ubi():
    base = {"timestamp": "2023-11-14T22:13:20Z", "client_id": "c", "query_id": "q", "application": "search"}
    event = base | {"user_id": "signed-in", "event_attributes": {"object": {"object_id": 5}}}
    found = mapped(
        settings_of('[mapping.ubi]\npreset = "ubi"'),
        *(base | {"query_response_hit_ids": hits} for hits in (["4", "5"], [])),
        *(event | {"action_name": action} for action in ("click_through", "impression")),
    )
    assert found.keys() == {"impressions", "plays"}
    assert [(one["surface"], one["item_ids"]) for one in found["impressions"]] == [("search", ["4", "5"])]
    assert [(one["user_id"], one["item_id"], one["action"]) for one in found["plays"]] == [("c", "5", "click")]


def test_the_protobuf_example(monkeypatch):
    monkeypatch.chdir(ROOT)
    settings, message = load_settings(Path("examples/protobuf/unskew.toml"), {}), Struct()
    message.update({"started_at": NOW / 1000, "listener": {"id": "u"}, "track": "t", "seconds_played": 2.5})
    found = mapped(settings, message.SerializeToString(), b"\xff\xff")
    assert found["plays"][0].items() >= {"user_id": "u", "item_id": "t", "played_ms": 2500}.items()
    assert "DecodeError" in found["dead"][0]["reason"]
    assert input_topics(settings)["player.events"] == ["plays"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[mapping.a.plays]\nuser = "x"', "unknown field `user`"),
        ('[mapping.a.slots]\nslot = "position"', "how its slots are numbered"),
        ('[mapping.a]\nfiles = "a.csv"', "makes no event"),
        ('[mapping.a.plays]\ntimestamp = { zone = "Mars" }', "Europe/Berlin"),
        ("[mapping.labels.plays]", "both have the topic"),
    ],
)
def test_a_mistaken_mapping_is_refused(tmp_path, text, message):
    (tmp_path / "unskew.toml").write_text(text)
    with pytest.raises(UnskewError, match=message):
        input_topics(load_settings(tmp_path / "unskew.toml", {}))


def test_slot_rows_become_lists_whatever_their_order_times_and_gaps(tmp_path):
    rows = ["a,2,z,1,900,.3", "b,0,p,0,0,", "a,0,x,0,0,.1", "b,3,r,yes,5,", "a,1,y,0,400,.2", "a,1,y,0,400,.2"]
    rows += ["b,4,s,0,7,", "c,0,x,maybe,0,"]
    text = "\n".join(["impression_id,at,item_id,click,timestamp,ranker_score", *rows])
    (tmp_path / "shelf.csv").write_text(text)
    settings = settings_of(
        f"[mapping.shelf.slots]\nslot = {{ from = 'at', base = 0 }}\ntimestamp = {{ add = {NOW} }}\n"
        "user_id = { value = 'u' }\nshuffled = { value = [[1, 2, 4, 5]] }"
    )
    (lists,) = (frames["impressions"] for frames in training_batches(tmp_path, settings) if "impressions" in frames)
    lists = lists.sort("impression_id", "first_slot")
    assert lists.select("impression_id", "slots", "item_ids", "shuffled", "clicked").rows() == [
        ("a", None, "x\0y\0z", "[[1,2]]", [2]),
        ("b", "[1,4,5]", "p\0r\0s", "[[1,4,5]]", [1]),
        ("c", None, "x", None, None),
    ]
    assert Lists(lists).ranker_scores[:3] == pytest.approx([0.1, 0.2, 0.3])


@pytest.mark.parametrize(
    ("name", "logs", "counts"),
    [
        ("ranklens", "ranklens", {"impressions": 9800, "plays": 46_125}),
        ("ranklens-metarank", "ranklens/metarank-events.jsonl.gz", {"impressions": 9800, "plays": 46_125}),
        ("clara2", "clara2", {"impressions": 15_907}),
        ("kuairand", "kuairand", {"plays": 91_809}),
        ("movielens", "movielens", {"ratings": 100_836, "items": 9742}),
        ("movietweetings", "movietweetings", {"ratings": 100_000}),
    ],
)
def test_the_example_mappings_read_the_public_sets(public_data, name, logs, counts):
    batches = list(training_batches(public_data / logs, load_settings(ROOT / f"examples/mappings/{name}.toml", {})))
    assert {kind: sum(len(frames.get(kind, ())) for frames in batches) for kind in counts} == counts
