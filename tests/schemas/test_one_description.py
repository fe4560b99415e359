"""A field, or a kind of feedback, is one edit to `schemas/events.py`."""

import json

import pytest
from edited import run_edited
from stages import T

EVENTS = "schemas/events.py"
IN_PLAY = "    playlist_owner_id: OptionalId = None\n"
IN_IMPRESSION = "    ranker_scores: list[Number] | None = None\n"
LEARNT = """
from pathlib import Path
from unskew.offline.replay import training_batches
from unskew.schemas.settings.loading import load_settings

for batch in training_batches(Path("."), load_settings()):
    print(json.dumps({kind: frame.to_dicts() for kind, frame in batch.items()}, default=list))
"""


def learnt(edits, folder, kind):
    printed = run_edited(edits, LEARNT, folder)
    assert "Traceback" not in printed, printed
    return [row for line in printed.splitlines() for row in json.loads(line).get(kind, [])]


@pytest.mark.parametrize(
    ("annotation", "cell", "value"),
    [("Number", "2,5", 2.5), ("Slot", "7", 7), ("Annotated[int, Meta(ge=-10**9, le=10**9)]", "-70000", -70_000)],
)
def test_a_new_numeric_field_is_a_number_from_json_and_from_csv(tmp_path, annotation, cell, value):
    (tmp_path / "plays").mkdir()
    (tmp_path / "plays/a.jsonl").write_text(json.dumps({"timestamp": T, "user_id": "u", "item_id": "a", "size": value}))
    (tmp_path / "plays/b.csv").write_text(f"timestamp;user_id;item_id;size\n{T};u;b;{cell}\n")
    plays = learnt([(EVENTS, IN_PLAY, f"{IN_PLAY}    size: {annotation} | None = None\n")], tmp_path, "plays")
    assert [(play["size"], type(play["size"])) for play in plays] == [(value, type(value))] * 2


def test_new_fields_can_be_mapped_from_a_row_for_each_slot(tmp_path):
    (tmp_path / "unskew.toml").write_text('[mapping.log.slots]\nslot = { base = 1 }\npage = "p"\nsize = "s"\n')
    (tmp_path / "log.csv").write_text(f"impression_id,timestamp,user_id,item_id,slot,click,p,s\nl,{T},u,a,1,1,3,0.5\n")
    edits = [
        (EVENTS, IN_IMPRESSION, f"{IN_IMPRESSION}    page: Slot | None = None\n"),
        (EVENTS, IN_PLAY, f"{IN_PLAY}    size: Number | None = None\n"),
    ]
    assert [one["page"] for one in learnt(edits, tmp_path, "impressions")] == [3]
    assert [one["size"] for one in learnt(edits, tmp_path, "plays")] == [0.5]


@pytest.mark.parametrize("field", ["size: bytes | None", "size: int | None", "rating: Name | None"])
def test_a_field_that_has_no_column_or_two_is_refused_on_import(tmp_path, field):
    printed = run_edited([(EVENTS, IN_PLAY, f"{IN_PLAY}    {field} = None\n")], LEARNT, tmp_path)
    assert "TypeError" in printed and field.partition(":")[0] in printed.splitlines()[-1]


def test_a_new_kind_of_feedback_is_read_counted_once_erased_and_learnt_from(tmp_path):
    share = "class Share(Event):\n    timestamp: Timestamp\n    user_id: Id\n    item_id: Id\n"
    share += "    event_id: OptionalId = None\n"
    edits = [
        (EVENTS, "class Erasure(", f"{share}class Erasure("),
        (EVENTS, "FEEDBACK = {\n", 'FEEDBACK = {\n    "shares": Feedback(Share, "shares", "shared items"),\n'),
    ]
    rows = [f"{T + 9},ann,late,1", f"{T},ann,early,2", f"{T},ann,early,2", f"{T},gone,other,3", f"{T},ann,,4"]
    (tmp_path / "shares.csv").write_text("\n".join(["timestamp,user_id,item_id,event_id", *rows]))
    (tmp_path / "erasures.csv").write_text(f"timestamp,user_id\n{T},gone")
    assert [one["item_id"] for one in learnt(edits, tmp_path, "shares")] == ["early", "late"]

    replay = 'from unskew.cli.main import app; app(["replay", ".", "--out", "out"])'
    printed = run_edited(edits, replay, tmp_path)
    assert "2 shared items" in printed and "1 repeats, 1 erased, 1 dead letters" in printed
    assert '"item:early"' in (tmp_path / "out/scores.jsonl").read_text()
    topics = "from unskew.streams.topics import Settings, wanted_topics; print(*wanted_topics(Settings()))"
    assert "unskew.shares" in run_edited(edits, topics, tmp_path).split()
