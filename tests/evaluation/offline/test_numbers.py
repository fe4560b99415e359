"""The metrics against hand sums, and the intervals against planted truth."""

import numpy as np
import pytest

from unskew.columns.keys import pair_keys
from unskew.evaluation.intervals import Difference
from unskew.evaluation.offline.query_groups import Entries, QueryGroups
from unskew.evaluation.offline.results.metrics import DISCOUNTS
from unskew.evaluation.offline.results.scoring import score_methods
from unskew.evaluation.offline.results.tally import Tally


def keys(numbers):
    return pair_keys(np.asarray(numbers, np.uint64), np.zeros(len(numbers), np.uint64))


def groups_of(hits, users=None, seed=0, **columns):
    """A row of `hits` for each group. Each entry's item is its column."""
    hits = np.asarray(hits, float)
    group, item = np.indices(hits.shape).reshape(2, -1)
    user = keys(group if users is None else users[group])
    columns |= {"user": user, "item": item.astype(np.uint64) + 1, "trust": np.ones(hits.size), "hit": hits.ravel()}
    return QueryGroups(Entries.of(group, **columns), np.random.default_rng(seed))


def marked(groups, **scores):
    by_entry = {name: {"score": np.asarray(s, float)[groups.entries.item - 1]} for name, s in scores.items()}
    return score_methods(groups, by_entry, "score")


def test_metrics_equal_sums_by_hand():
    groups = groups_of([[0, 1, 1]], boost=np.array([1.0, 2, 4]), gain=np.array([1, 1, 0.5]))
    marks, firsts = marked(groups, debiased=[0.5, 0.3, 0.2], production=[-3, -2, -1])
    ours = {metric: np.ravel(parts) for metric, parts in marks["debiased"].items()}
    second = 1 / np.log2(3)
    assert ours["nDCG"] == pytest.approx([2 * second + 2 / 2, 2 + 2 * second])
    assert ours["nDCG, clicks alone"] == pytest.approx([2 * second + 4 / 2, 4 + 2 * second])
    assert ours["ERR"] == pytest.approx([2 * 0.5 / 2 + 4 * 0.25 * 0.5 / 3, 1])
    assert ours["log loss"] == pytest.approx([-2 * np.log(0.3) - 4 * np.log(0.2), 6])
    assert groups.entries.item[firsts["production"]].tolist() == [3]
    assert "log loss" not in marks["production"]


def test_a_tie_is_not_broken_by_the_order_shown():
    marks, _ = marked(groups_of(np.tile([1, 0], (4000, 1))), debiased=[1, 1])
    assert marks["debiased"]["nDCG"][0].mean() == pytest.approx(DISCOUNTS[:2].mean(), abs=0.01)


def test_coverage_is_the_share_of_items_ever_put_first():
    groups, tally = groups_of(np.ones((200, 4))), Tally(100)
    tally.add(groups, *marked(groups, debiased=[1, 1, 1, 0], raw=[0, 0, 1, 0]))
    found = tally.result("coverage", "raw")
    assert (found.ours, found.theirs) == (0.75, 0.25)


@pytest.mark.parametrize("share", [0.5, 0.6])
def test_intervals_cover_although_users_differ_in_taste_and_activity(share):
    """Each user always plays the first of two items, or always the second. `share` are of the first kind."""
    covered = 0
    for seed in range(200):
        random, tally = np.random.default_rng(seed), Tally(100)
        first, activity = random.random(400) < share, random.lognormal(size=400)
        for _ in range(3):
            users = random.choice(400, 1000, p=activity / activity.sum())
            groups = groups_of(np.column_stack([first[users], ~first[users]]), users)
            tally.add(groups, *marked(groups, debiased=[2, 1], raw=[1, 2]))
        found = tally.result("nDCG", "raw")
        covered += abs(found.gap - (2 * share - 1) * (1 - DISCOUNTS[1])) <= found.margin
    assert 180 <= covered <= 198


def test_many_events_from_a_few_users_settle_nothing():
    groups, tally = groups_of(np.tile([1, 0], (5000, 1)), np.arange(5000) % 5), Tally(100)
    tally.add(groups, *marked(groups, debiased=[2, 1], raw=[1, 2]))
    assert tally.result("nDCG", "raw").gap > 0.3
    assert tally.result("nDCG", "raw").outcome() == "not enough evidence"


def test_the_warm_up_shows_in_the_course_and_not_in_the_result():
    tally = Tally(100)
    for number in range(10):
        groups = groups_of(np.tile([0, 1] if number < 2 else [1, 0], (300, 1)))
        tally.add(groups, *marked(groups, debiased=[2, 1], raw=[1, 2]))
    course = [found.gap for _, found in tally.course("nDCG", "raw")]
    assert tally.result("nDCG", "raw").ours == 1
    assert course[0] < 0 < course[-1]


def test_a_loss_is_better_when_lower():
    assert Difference(1, 2, 0.5).outcome() == "worse"
    assert Difference(1, 2, 0.5).outcome(lower_is_better=True) == "better"
