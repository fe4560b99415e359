"""State that an earlier release stored must open, whole.

Each file in `stored` holds the tables after the first half of one story. When the format changes, add a file with
`python tests/agents/test_stored_state.py` (with `tests/support` on PYTHONPATH), and never replace a released one.
"""

import zipfile
from pathlib import Path

import orjson
import pytest
from stages import Stages, T, played, rated, shown
from traffic import traffic

from unskew.columns.blocks import FORMAT
from unskew.columns.storage.store import MemoryStore
from unskew.estimators.statistics.rating_scale import scale_in

STORED = Path(__file__).parent / "stored"
SETTINGS = {"partitions": 2}
EARLIER = traffic(600, users=20, items=30, start=T - 10**7)


def first_half():
    stages = Stages(**SETTINGS)
    stages.send("items", [{"item_id": "a", "duration_ms": 4000, "categories": ["jazz"]}])
    stages.send("erasures", [{"timestamp": T, "user_id": "gone"}])
    stages.send(
        "playlists", [{"timestamp": T, "user_id": "ann", "playlist_id": "mix", "item_id": "a", "action": "add"}]
    )
    stages.send("impressions", [*EARLIER.of("impressions"), shown("open")])
    stages.send("plays", [*EARLIER.of("plays"), played("b", on="open", event_id="seen"), played("c", 900, on="open")])
    stages.send("ratings", [*EARLIER.of("ratings"), rated("a", 4)])
    return stages.reach(T + 100_000)


def tables_in(path):
    tables = [MemoryStore() for _ in range(3)]
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            number, _, key = name.partition("/")
            tables[int(number)][key.encode()] = archive.read(name)
    return tables


@pytest.mark.parametrize("path", sorted(STORED.glob("*.zip")), ids=lambda path: path.stem)
def test_stored_state_opens_and_goes_on(path):
    stages, fresh = Stages(tables_in(path), **SETTINGS), first_half()
    at_first = stages.counts

    stages.reach(T + 100_000)
    assert all(stages.counts[name] >= count for name, count in at_first.items()), "a counter would have to fall"
    for key, record in fresh.scores.items():
        if key.startswith("item:"):
            assert stages.scores[key]["interactions"] == record["interactions"]
            assert stages.scores[key]["score"] == pytest.approx(record["score"], abs=0.05)
    curves = [dict(one.out["biases"])["position/default"]["estimate"] for one in (stages, fresh)]
    assert curves[0] == pytest.approx(curves[1], abs=0.02)
    assert len(stages.learn.trainer.users) == 21

    plays = [
        played("b", on="open", event_id="seen"),
        played("a", 950, playlist_id="mix", played_ms=1000),
        played("a", -5, "gone"),
    ]
    stages.send("plays", [played("routed before")], offset=0)
    stages.send("plays", plays, offset=10_000)
    stages.reach()
    assert stages.clicks == {"open": [0, 1, 1]}
    assert [(label["item_id"], label["own_playlist"]) for label in stages.labels("play")] == [("c", False), ("a", True)]
    assert stages.labels("play")[1]["label"] is not None
    assert (stages.counts["lists"], stages.counts["repeated"], stages.counts["erased"]) == (601, 1, 1)


@pytest.mark.parametrize("days", [7, 70])
def test_format_1_goes_on_learning_also_under_a_longer_half_life(days):
    stages = Stages(tables_in(STORED / "format-1.zip"), **SETTINGS, popularity_half_life_days=days)
    assert scale_in(stages.learn.state) == scale_in(first_half().learn.state) is not None
    later = traffic(4000, users=20, items=30, start=T + 10**7, prefix="new")
    for kind in "impressions", "plays", "ratings":
        stages.send(kind, later.of(kind), offset=10**5)
    stages.send("plays", [played("fresh", 100 * days * 86_400 // 70)], offset=10**6)
    stages.reach()
    assert stages.learn.status()["failures"] == {}
    assert "model.appeal.raw" in stages.learn.state.arrays
    assert stages.scores["item:fresh"]["popularity_recent"] > stages.scores["item:fresh"]["popularity"]


def test_a_note_with_no_value_is_left_out_as_the_format_has_it():
    for stages in Stages(**SETTINGS).reach(), first_half():
        assert None not in orjson.loads(stages.tables[-1][b"notes/0000"]).values()


def test_the_current_format_has_a_stored_sample():
    assert (STORED / f"format-{FORMAT}.zip").exists()


if __name__ == "__main__":
    with zipfile.ZipFile(STORED / f"format-{FORMAT}.zip", "x", zipfile.ZIP_LZMA) as archive:
        for number, table in enumerate(first_half().tables):
            for key, value in table.items():
                archive.writestr(f"{number}/{key.decode()}", value)
