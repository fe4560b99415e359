"""The benchmark's check of the labels is only as good as the truth that its backlog holds."""

import orjson
import pytest
from harness.backlog import Backlog, answer_in

from unskew.offline.replay import replay
from unskew.schemas.settings import Settings


@pytest.mark.parametrize("kind", ["lists", "ratings", "playlists"])
def test_a_backlog_expects_the_labels_that_its_events_get(kind, tmp_path):
    backlog = Backlog("e", 1_750_000_000_000, 100, 1500, users=300, items=100, slots=10).of(kind)
    for _, topic, _, value in backlog.events:
        with (tmp_path / f"{topic}.jsonl").open("ab") as file:
            file.write(value + b"\n")

    replay(tmp_path, tmp_path / "out", Settings(join_window_s=120))

    labels = dict(answer_in(orjson.loads(line)) for line in (tmp_path / "out/labels.jsonl").read_bytes().splitlines())
    assert {name: answer for name, answer in labels.items() if "closer" not in name} == backlog.expected
    assert not (tmp_path / "out/dead-letters.jsonl").read_bytes()
    scores = (tmp_path / "out/scores.jsonl").read_text()
    assert all(f'"item:{item}"' in scores for item in backlog.marked_items)
