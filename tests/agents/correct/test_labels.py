import numpy as np
import orjson
import polars as pl
from stages import played, run, shown

from unskew.agents.correct.labels import labels_of
from unskew.columns.training_batch import TrainingBatch


def test_any_text_in_an_id_comes_back_as_it_was():
    items = [*map(chr, range(1, 200)), '","', '"]}', "\\u0000", "日本語 🎵"]
    stages = run(impressions=[shown('"}\n', user="\t", items=items)], plays=[played("\\", user="\t", on='"}\n')])
    (label,) = stages.labels("impression")
    assert (label["impression_id"], label["user_id"], label["item_ids"]) == ('"}\n', "\t", items)
    assert label["raw"] == [item == "\\" for item in items]


def test_lists_share_the_text_of_their_labels_only_where_all_of_it_is_the_same():
    random, count = np.random.default_rng(0), 3000
    lengths = random.integers(1, 3, count)
    frame = pl.DataFrame(
        {
            "impression_id": map(str, range(count)),
            "item_ids": ["\0".join("ab"[:length]) for length in lengths],
            "length": lengths,
            "surface": random.choice(["home", "search"], count),
            "first_slot": random.choice([1, 11], count),
            "plays_missing": random.random(count) < 0.5,
        }
    )
    batch = TrainingBatch.of({"impressions": frame.with_columns(user_id=pl.lit("ann"), timestamp=0)})
    lists, arrays = batch.lists, ("raw", "propensity", "label", "weight")
    for name in arrays:
        setattr(lists, name, random.integers(2, size=lengths.sum()).astype(np.float32))
    labels = [orjson.loads(value) for value in labels_of(batch)[0].values]
    for name in arrays:
        assert [value for label in labels for value in label[name]] == getattr(lists, name).tolist()
    shared = [(label["surface"], label["first_slot"], label["corrections"] == ["missing_plays"]) for label in labels]
    assert shared == frame.select("surface", "first_slot", "plays_missing").rows()
