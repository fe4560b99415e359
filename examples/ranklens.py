"""Writes Metarank's events for RankLens as impressions.csv.gz, with a row for each slot.

python examples/ranklens.py events.jsonl.gz
"""

import sys

import polars as pl

FIELDS = dict.fromkeys(("event", "id", "ranking", "user", "item", "timestamp"), pl.String)
events = pl.read_ndjson(sys.argv[1], schema=FIELDS | {"items": pl.List(pl.Struct({"id": pl.String}))})
clicks = events.filter(event="interaction").select("item", ranking_id="ranking", click=1).unique()
lists = events.filter(event="ranking").select(
    ranking_id="id",
    user="user",
    timestamp_ms="timestamp",
    item=pl.col("items").list.eval(pl.element().struct.field("id")),
    position=pl.int_ranges(1, pl.col("items").list.len() + 1),
)
slots = lists.explode("item", "position").join(clicks, ["ranking_id", "item"], "left", maintain_order="left")
slots.fill_null(0).write_csv("impressions.csv.gz", compression="gzip")
