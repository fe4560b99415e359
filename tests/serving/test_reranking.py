"""The caller's ranker scores, through the reader and the documented formula."""

import re
from pathlib import Path

import numpy as np
import orjson
import pytest
from scipy.special import expit
from score_records import ids, item, missed, model, reader_of, reranking
from simulated import only

from unskew.offline.replay import replay
from unskew.schemas.settings import Settings
from unskew.serving.reader import Reader

RECORDS = reranking(), missed("a", -1), missed("b", 1.5)
ITEMS, SCORES = ["a", "b", "unknown"], [600, 400, 500]


@pytest.mark.parametrize("ranker", ["v1", "unskew:v1", None])
def test_a_learnt_version_is_re_ranked(ranker):
    reader = reader_of(*RECORDS)
    found = reader.scores("ann", ITEMS, ranker_scores=SCORES, ranker=ranker)
    assert (found["score"], found["raw_score"]) == (pytest.approx(expit([0, 0.5, 0])), pytest.approx(expit([1, -1, 0])))
    assert reader.score("ann", ITEMS, ranker_scores=np.array(SCORES), ranker=ranker) == pytest.approx(found["score"])
    ranking = reader.rank("ann", ITEMS, ranker_scores=SCORES, ranker=ranker)
    assert (ids(ranking), ranking.ranker) == (["b", "a", "unknown"], "unskew:v1")


@pytest.mark.parametrize("records", [RECORDS, [{"key": "model"}]], ids=["another version", "nothing learnt"])
@pytest.mark.parametrize("scores", [SCORES, [3e300, 1e300, 2e300], [-1e-300, -3e-300, -2e-300]])
def test_any_other_keeps_its_order_and_its_name(records, scores):
    ranking = reader_of(*records).rank("ann", ITEMS, ranker_scores=scores, ranker="v2")
    assert (ids(ranking), ranking.ranker) == (["a", "unknown", "b"], "v2")


def test_an_item_that_is_given_twice_has_its_first_score():
    ranking = reader_of(*RECORDS).rank("ann", ["z", "a", "z", "y"], ranker_scores=[1, 2, 9, 3], ranker="v2")
    assert ids(ranking) == ["y", "a", "z"]


@pytest.mark.parametrize("ranker", ["v1", "v2"])
def test_policies_apply_to_re_ranked_lists(ranker):
    reader = reader_of(reranking(), item("a", 0, flagged=True), item("b", 0))
    ranking = reader.rank("ann", ITEMS, policies={"amplification": {}}, ranker_scores=SCORES, ranker=ranker)
    assert (ids(ranking), ranking.removed) == (["unknown", "b"], ["a"])


@pytest.mark.parametrize(
    ("scores", "cause"), [([1, 2], "each of 3"), ([1, np.nan, 2], r"\[1\] is nan"), (1, "each of 3")]
)
def test_scores_that_do_not_fit_are_refused(scores, cause):
    with pytest.raises(ValueError, match=cause):
        reader_of(*RECORDS).rank("ann", ITEMS, ranker_scores=scores)


def test_optimism_lifts_what_is_uncertain_and_changes_no_score():
    known, new = item("known", 0.3, score=0.57, uncertainty=0.01), item("new", 0, score=0.5, uncertainty=0.12)
    reader, both = reader_of(model(), known, new), ["known", "new"]
    assert ids(reader.rank("ann", both, policies={"optimism": {"strength": 0.5}})) == both
    for ranking in reader.rank("ann", both, policies={"optimism": {}}), reader.top("ann", policies={"optimism": {}}):
        assert [(one.item_id, one.score) for one in ranking.items] == [
            ("new", 0.5),
            ("known", pytest.approx(expit(0.3))),
        ]


def test_the_documented_formula_re_ranks_a_replays_records_as_the_reader_does(tmp_path):
    only(users=100, items=60, lists=5000, ratings=500, position=1, shuffled_share=0.5, ranker_scores=True).write(
        tmp_path
    )
    replay(tmp_path, tmp_path / "out", Settings())
    records = {one["key"]: one for one in map(orjson.loads, (tmp_path / "out/scores.jsonl").read_bytes().splitlines())}
    page, text = {}, (Path(__file__).parents[2] / "docs/formula.md").read_text(encoding="utf-8")
    exec("".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), page)
    items, scores = ["i1", "i2", "i3", "unknown"], [-40, -1, 0.5, 9]
    found = Reader.open(tmp_path / "out").scores("u1", items, ranker_scores=scores, ranker="v1")
    for prefix in "", "raw_":
        vectors = [records.get(f"item:{name}", {}).get("vectors", {}) for name in items]
        arguments = records["model"], records["user:u1"]["vectors"]
        expected = [page["reranked"](*arguments, *pair, "v1", prefix) for pair in zip(vectors, scores, strict=True)]
        assert found[f"{prefix}score"] == pytest.approx(expected, rel=1e-5)
