"""Decoding several partitions at once, and blocks from two kinds of sender in one tick."""

import numpy as np
import orjson
import polars as pl
import pytest
from stages import NOW, Stages, played

from unskew.agents.route.stage import InputBatch, read, read_together
from unskew.columns.blocks import Block
from unskew.schemas.settings import Settings

PAYLOADS = [
    [played("a"), b"broken", played("b", event_id="e", played_ms=5)],
    [],
    [None],
    [{"item_id": "c"}, played("c", user=7, action="skip")],
]


def plain(frames):
    """Without the columns that only another partition's events have."""
    return {
        kind: [{name: value for name, value in row.items() if value is not None} for row in frame.to_dicts()]
        for kind, frame in frames.items()
    }


@pytest.mark.parametrize("kind", ["plays", "items"])
def test_partitions_read_together_give_what_each_would_alone(kind):
    settings, input_batches = Settings(), []
    for partition, events in enumerate(PAYLOADS):
        payloads = [orjson.dumps(event) if isinstance(event, dict) else event for event in events]
        keys = [b"key%d" % row for row in range(len(events))] if partition else None
        source = {"topic": kind, "partition": partition}
        input_batches.append(InputBatch(kind, source, 10 * partition + np.arange(len(events)), payloads, keys))
    together = read_together(input_batches, settings, NOW)
    assert [sum(map(len, frames.values())) for frames in together] == list(map(len, PAYLOADS))
    assert list(map(plain, together)) == [plain(read(inputs, settings, NOW)) for inputs in input_batches]


def test_a_backfill_and_a_topic_may_meet_in_one_tick():
    stages = Stages(partitions=1)
    ((block,),) = stages.routed("plays", [played("a")])
    from_files = block.frame.with_columns(pl.col("source").cast(pl.UInt32), sequence=0)
    stages.receive([[Block("plays", from_files, block.metadata)]], stages.routed("plays", [played("b", 2)]))
    assert [label["item_id"] for label in stages.reach().labels()] == ["a", "b"]
