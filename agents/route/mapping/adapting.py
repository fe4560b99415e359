"""Applies a source's rules to a batch of its records. Each rule writes events as JSON, which `decode` validates."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from unskew.agents.route.decoding import decode
from unskew.agents.route.mapping.records import FAULT, JsonRecords, SourceRecords, TabularRecords, through
from unskew.agents.route.mapping.values import counts_of, key, key_of, object_of, values_of
from unskew.agents.route.rejects import Reject
from unskew.agents.route.slot_rows import ALL, are_groups, as_slot_rows, in_full
from unskew.columns.arrays import Flags, Ints
from unskew.schemas.mapping.rules import Rule, rules_of
from unskew.schemas.settings import Settings

Decoding = Callable[[str, list[bytes]], tuple[pl.DataFrame, dict[int, Reject]]]


def adapt(
    name: str, batch: Sequence[bytes] | pl.DataFrame, settings: Settings, latest_ms: float
) -> tuple[dict[str, pl.DataFrame], dict[int, Reject]]:
    """Like `decode`, with a frame for each kind. A record that no rule chooses is skipped."""
    rules = rules_of(name, settings)
    records, readable, rejects = _records(name, batch, rules[0].kind, settings)
    frames, decoding = {}, partial(decode, latest_ms=latest_ms, conversions=settings.conversions)
    for rule in rules:
        columns = columns_of(rule, records)
        chosen = readable & _chosen(rule, records)
        chosen[list(rejects)] = False
        if "click" in rule.fields:
            chosen &= _clicked(columns.pop("click"), chosen, rejects)
        frames[rule.kind] = _events(rule, columns, np.flatnonzero(chosen), rejects, decoding)
    return frames, rejects


def columns_of(rule: Rule, records: SourceRecords) -> dict[str, pl.Series | None]:
    return {name: values_of(name, field, records, rule.is_slot) for name, field in rule.fields.items()}


def payloads_of(columns: dict[str, pl.Series | None], rows: Ints) -> list[bytes]:
    objects = object_of({name: values.gather(rows) for name, values in columns.items() if values is not None})
    return [b"{}"] * len(rows) if objects is None else objects.cast(pl.Binary).to_list()


def _records(
    name: str, batch: Sequence[bytes] | pl.DataFrame, kind: str, settings: Settings
) -> tuple[SourceRecords, Flags, dict[int, Reject]]:
    readable = np.ones(len(batch), bool)
    if isinstance(batch, pl.DataFrame):
        faults = batch.get_column(FAULT, default=pl.Series([], dtype=pl.String))
        return (
            TabularRecords(batch),
            readable,
            {row: Reject("bad_value", faults[row]) for row in faults.is_not_null().arg_true()},
        )
    decoder = settings.mapping[name].decoder
    payloads, rejects = through(decoder, batch) if decoder else (batch, {})
    documents = JsonRecords(payloads)
    readable[documents.unreadable] = False
    if broken := [row for row in documents.unreadable if not (decoder and payloads[row] == b"null")]:
        _, reasons = decode(kind, [payloads[row] for row in broken], 0)
        rejects |= {broken[at]: reject for at, reject in reasons.items()}
    return documents, readable, rejects


def _chosen(rule: Rule, records: SourceRecords) -> Flags:
    chosen = np.ones(records.height, bool)
    for conditions, wanted in ((rule.when, True), (rule.unless, False)):
        for path, values in conditions.items():
            chosen &= _matches(records.column(path), values) == wanted
    return chosen


def _matches(column: pl.Series | None, values: Any) -> Flags | bool:
    if column is None:
        return False
    accepted = [key_of(value) for value in (values if isinstance(values, list) else [values])]
    accepted += [value.title() for value in accepted if value in ("true", "false")]  # as pandas writes them
    matches = pl.lit(column != "[]") if values == "*" else key(pl.lit(column)).is_in(accepted)
    return pl.select(matches.fill_null(False)).to_series().to_numpy()


def _clicked(clicks: pl.Series | None, chosen: Flags, rejects: dict[int, Reject]) -> Flags | bool:
    if clicks is None:
        return False
    counts = counts_of(clicks.fill_null("0")).to_numpy()
    for row in np.flatnonzero(chosen & ~(counts >= 0)).tolist():
        rejects[row] = Reject("bad_value", f"click is {clicks[row][:100]}, expected a count, true or false", "click")
    return counts > 0


def _events(
    rule: Rule, columns: dict[str, pl.Series | None], rows: Ints, rejects: dict[int, Reject], decoding: Decoding
) -> pl.DataFrame:
    """Some values of `shuffled` make sense only once the list is whole, so they go round `decode`."""
    if rule.is_slot and (pinned := columns.get("pinned")) is not None and (slot := columns["first_slot"]) is not None:
        columns["pinned"] = pl.select(
            pl.when(pinned == "true").then("[" + slot + "]").when(pinned != "false").then(pinned)
        ).to_series()
    designs = columns.get("shuffled")
    if designs is not None:
        deferred = designs.is_in([one for one in designs.drop_nulls().unique() if _waits(one, rule)]).fill_null(False)
        columns["shuffled"], designs = designs.set(deferred, None), designs.set(~deferred, None)
    events, refused = decoding(rule.kind, payloads_of(columns, rows))
    rejects |= {int(rows[at]): reject for at, reject in refused.items()}
    events = events.with_columns(record=rows[events["record"].to_numpy()])
    if not events.height:
        return events
    if designs is not None:
        validated = {"shuffled"}.intersection(events.columns)
        events = events.with_columns(shuffled=pl.coalesce(designs.gather(events["record"]), *validated))
    return as_slot_rows(events) if rule.is_slot else in_full(events)


def _waits(design: str, rule: Rule) -> bool:
    return design == ALL or (rule.is_slot and are_groups(design))
