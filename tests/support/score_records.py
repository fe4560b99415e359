"""Score records small enough to work out by hand: the logit of an item is its level plus taste × its factor."""

import json

from unskew.serving.reader import Reader
from unskew.serving.scores.store import ScoreStore

HEAD = {"intercept": 0, "item": [1], "user": [], "taste": [1]}
APPEAL = {"link": "logistic", "low": 0, "high": 1, "head": HEAD, "raw_head": HEAD | {"intercept": -1}}
APPEAL |= {"item_terms": ["level"], "user_terms": [], "stranger": [0], "corrections": ["position"]}


def model(signal=APPEAL, **fields):
    return {"key": "model", "signals": {"appeal": signal}, "timestamp": 1_700_000_000_000} | fields


def reranking(**fields):
    """A model that has learnt `v1`: the logit is (its score − 500) / 100, plus the item's residual."""
    head = {"intercept": 0, "item": [1, 0, 1, 0], "user": [], "taste": [0]}
    heads = {"head": head, "raw_head": head | {"item": [1, 1, 0, 0]}}
    return model(rerankers={"v1": {"vector": "ranker0", "scores": [300, 700], "normal": [-2, 2]} | heads}, **fields)


def missed(item_id, residual):
    return item(item_id, 0) | {"vectors": {"appeal": [0, 0], "ranker0": [0, residual]}}


def item(item_id, level, factor=0, **fields):
    return {"key": f"item:{item_id}", "item_id": item_id, "vectors": {"appeal": [level, factor]}} | fields


def user(user_id, taste=0, generation=0, **profile):
    record = {"key": f"user:{user_id}", "user_id": user_id, "vectors": {"appeal": [taste]}}
    return record | {"generation": generation, "profile": profile}


def pair(record):
    """A key alone is a tombstone."""
    return (record, None) if isinstance(record, str) else (record["key"], json.dumps(record).encode())


def reader_of(*records):
    store = ScoreStore()
    for record in records:
        store.apply([pair(record)])
    return Reader(store)


def write(folder, *records):
    (folder / "scores.jsonl").write_bytes(b"".join(pair(record)[1] + b"\n" for record in records))
    return folder


def ids(ranking):
    return [entry.item_id for entry in ranking.items]
