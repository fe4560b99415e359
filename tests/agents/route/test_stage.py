"""Decoding several partitions at once, and blocks from two kinds of sender in one tick."""

from itertools import groupby

import numpy as np
import orjson
import polars as pl
import pytest
from stages import NOW, Stages, played

from unskew.agents.route.stage import InputBatch, read
from unskew.columns.blocks import Block
from unskew.schemas.settings import Settings

PAYLOADS = [
    [played("a"), b"broken", played("b", event_id="e", played_ms=5)],
    [],
    [None],
    [{"item_id": "c"}, played("c", user=7, action="skip")],
]


def plain(row):
    """Without the columns that only another partition's events have."""
    return {name: value for name, value in row.items() if value is not None}


@pytest.mark.parametrize("kind", ["plays", "items"])
def test_partitions_read_together_give_what_each_would_alone(kind):
    sources = [{"topic": kind, "partition": partition} for partition in range(len(PAYLOADS))]
    records = [
        (
            partition,
            10 * partition + row,
            orjson.dumps(event) if isinstance(event, dict) else event,
            b"key%d" % row if partition else None,
        )
        for partition, events in enumerate(PAYLOADS)
        for row, event in enumerate(events)
    ]

    def rows(some):
        source_of, offsets, payloads, keys = zip(*some, strict=True)
        inputs = InputBatch(kind, sources, np.array(offsets), payloads, keys, source_of=np.array(source_of))
        return [(kind, plain(row)) for kind, frame in read(inputs, Settings(), NOW).items() for row in frame.to_dicts()]

    together = sorted(rows(records), key=lambda pair: pair[1]["offset"])
    alone = [pair for _, its in groupby(records, lambda record: record[0]) for pair in rows(its)]
    assert [(row["source"], row["offset"]) for _, row in together] == [record[:2] for record in records]
    assert together == sorted(alone, key=lambda pair: pair[1]["offset"])
    letters = [(row["source"], orjson.loads(row["letter"])["partition"]) for _, row in together if "letter" in row]
    assert letters and all(source == partition for source, partition in letters)


def test_a_backfill_and_a_topic_may_meet_in_one_tick():
    stages = Stages(partitions=1)
    ((block,),) = stages.routed("plays", [played("a")])
    from_files = block.frame.with_columns(pl.col("source").cast(pl.UInt32), sequence=0)
    stages.receive([[Block("plays", from_files, block.metadata)]], stages.routed("plays", [played("b", 2)]))
    assert [label["item_id"] for label in stages.reach().labels()] == ["a", "b"]
