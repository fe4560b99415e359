"""Turns corrected events into groups to rank. Groups in which nothing was played tell no methods apart, and go."""

import numpy as np

from unskew.columns.arrays import Floats, Ints, Keys
from unskew.columns.training_batch import Lists, Plays, Ratings
from unskew.estimators.position.slots import entries as entries_of
from unskew.estimators.statistics.shuffled_slots import ShuffledSlots
from unskew.evaluation.offline.query_groups import Entries


def shuffled_groups(lists: Lists, gain: Floats) -> Entries:
    """Every item of a group had the same chance of each of its slots, so its clicks need no correction."""
    slots = ShuffledSlots.of(lists)
    clicks = np.bincount(slots.first, (lists.raw * lists.observed)[slots.entry])
    kept = (clicks[slots.first] > 0) & (slots.size > 1)
    at = slots.entry[kept]
    return of_slots(lists, at, slots.first[kept], gain=gain[at], production=lists.ranker_scores[at])


def ranked_lists(lists: Lists, gain: Floats) -> Entries:
    """The lists with no shuffled group, which stand in the production ranker's order."""
    clicked = np.unique(lists.list_of[lists.clicks])
    plain = (lists.shuffles[1] < 0) & ~lists.frame["plays_missing"].to_numpy() & (lists.lengths > 1)
    at, owner = entries_of(lists, clicked[plain[clicked]])
    at, owner = at[lists.observed[at]], owner[lists.observed[at]]
    return of_slots(lists, at, owner, gain=gain[at], boost=1 / lists.propensity[at], production=-1.0 * lists.slot[at])


def played_among(plays: Plays, at: Ints, negatives: Keys, gain: Floats) -> Entries:
    """Each of these plays, with a row of items that were not played then."""
    items = np.column_stack([plays.item[at], negatives])
    hit = np.zeros(items.shape)
    hit[:, 0] = 1
    play = np.repeat(at, items.shape[1])
    columns = {"user": plays.user[play], "trust": plays.trust[play], "gain": gain[play]}
    return Entries.of(play, item=items.ravel(), hit=hit.ravel(), **columns)


def graded_by_user(events: Plays | Ratings, low: float, high: float) -> Entries:
    """What each user graded in this batch is one group."""
    at = np.flatnonzero(np.isfinite(events.label) & (events.weight > 0))
    label = np.clip(events.label[at], 2 * low - high, 2 * high - low)  # or one wild rating would be the whole error
    return Entries.of(
        np.unique(events.user[at], return_inverse=True)[1],
        event=at,
        user=events.user[at],
        item=events.item[at],
        trust=events.trust[at],
        hit=np.clip((label - low) / ((high - low) or 1), 0, 1),
        label=label,
        weight=events.weight[at],
    )


def of_slots(lists: Lists, at: Ints, group: Ints, **columns: Floats) -> Entries:
    owner = lists.list_of[at]
    users = {"event": owner, "user": lists.user[owner], "trust": lists.trust[owner]}
    ranked = {"ranker_score": lists.ranker_scores[at], "ranker": lists.names("ranker")[1][owner]}
    return Entries.of(group, item=lists.item[at], hit=lists.raw[at], **users, **ranked, **columns)
