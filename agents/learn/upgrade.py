"""Brings the state that an earlier release stored for `learn` into today's layout. Names here are as stored."""

from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np

from unskew.agents.reports import PartitionReport
from unskew.columns.state import State
from unskew.estimators.popularity import LOG_OFFSET
from unskew.schemas.settings import Settings
from unskew.schemas.settings.memory import DAY_MS


def upgrade(state: State, settings: Settings) -> None:
    arrays = state.arrays
    # The estimators read the model's sample of ratings, and now keep their own.
    if "model.rating.sample" in arrays and "ratings.sample" not in arrays:
        arrays["ratings.sample"] = arrays["model.rating.sample"].copy()
        state.notes.values["ratings.sampled"] = int(arrays["model.rating.rounds"][0])
    # The service's two means had variances, which each surface now has.
    for name in "model.appeal.lists.service", "model.appeal.plays.service":
        if len(arrays.get(name, ())) == 9:
            arrays[name] = np.delete(arrays[name], [1, 3])
    # Slots that wait for the combiners had other columns. They are a sample, and the rest of the round makes another.
    if arrays.get(name := "model.appeal.lists.examples", np.zeros((0, 0))).shape[1] == 13:
        del arrays[name]
    # Surfaces compared the slots in which one user met one item, which is no evidence.
    for surface, notes in state.notes.values.get("position", {}).items():
        for source in "repeats", "moves":
            notes["sources"].pop(source, None)
            arrays.pop(f"position.{source}.{surface}", None)
    # Items had no age. Those that have been learnt would else be new at their next showing.
    items = state.tables.get("items")
    if items and "model.appeal.lists.rounds" in arrays and "model.first_list" not in state.notes.values:
        now = state.notes.values["model.first_list"] = state.notes.values["time"] // 1000
        items.column("model.born", np.uint32)[rows := items.live()], items.changed[rows] = now, True
    # Recent popularity counted half-lives from 1970, at a half-life that may have changed since.
    if items and "popularity.clock" not in state.notes.values and np.any(items.columns.get("popularity.count", 0)):
        state.notes.values["popularity.clock"] = [state.notes.values["time"], _half_lives_passed(state, settings)]


def _half_lives_passed(state: State, settings: Settings) -> float:
    """As the setting has it, unless that would leave an item with more weight than all its interactions had."""
    columns = state.tables["items"].columns
    counted = columns["popularity.count"] > 0
    heaviest = np.log2(columns["popularity.count"][counted] * max(settings.action_weights.values()))
    least = (columns["popularity.recent"][counted] - LOG_OFFSET - heaviest).max()
    return float(max(state.notes.values["time"] / (settings.popularity_half_life_days * DAY_MS), least))


def report_of(values: Mapping[str, Any]) -> PartitionReport:
    """Format 1 counted the plays that still waited as unclaimed, so those counts wait for the next report."""
    report = msgspec.convert(values, PartitionReport)
    if "backfilling" not in values:
        report.counts |= {"unmatched": 0, "organic": 0}
    return report
