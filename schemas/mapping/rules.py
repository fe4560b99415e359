"""Fills in what the settings leave unsaid: a preset's tables, and the fields that keep their own names."""

import functools
import re
import tomllib
from importlib.resources import files
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import asdict, replace

from unskew.schemas.events import EVENTS, SUMMARY_FIELDS
from unskew.schemas.fields import SHAPES, SLOT_FIELDS, Shape
from unskew.schemas.settings import Settings
from unskew.schemas.settings.mapping import TABLES, EventMapping, Field, Source

PLACEHOLDER = re.compile(r"\{([^{}]+)\}")


class Rule(NamedTuple):
    """How some of a source's records become events of one kind."""

    kind: str
    fields: dict[str, Field]
    when: dict[str, Any]
    unless: dict[str, Any]
    needed: frozenset[str]  # the fields for which a tabular file must have a column
    is_slot: bool = False


def rules_of(name: str, settings: Settings) -> list[Rule]:
    source = settings.mapping.get(name) or Source()
    preset = _preset(source.preset).tables if source.preset else {}
    tables = preset | source.tables or {name: TABLES[name]()}
    rules = []
    for kind, table in tables.items():
        said = _said(preset.get(kind)) | _said(table)
        when, unless = said.pop("when", {}), said.pop("unless", {})
        said |= {} if settings.conversions else {"value": ""}
        names = [field for field in table.__struct_fields__[2:] if said.get(field) != ""]
        fields = {field: _complete(field, said.get(field)) for field in names}
        needed = frozenset(() if preset else _required(kind) | said.keys())
        rule = Rule(kind, fields, when, unless, needed)
        rules += _of_slots(rule) if kind == "slots" else [rule]
    return rules


def paths_of(field: Field) -> list[str]:
    if field.template:
        return PLACEHOLDER.findall(field.template)
    if field.fields:
        return list(field.fields.values())
    return [field.paths] if isinstance(field.paths, str) else field.paths or []


@functools.cache
def _preset(name: str) -> Source:
    text = files(__package__).joinpath("presets", f"{name}.toml").read_text(encoding="utf-8")
    return msgspec.convert(tomllib.loads(text), Source)


def _said(table: EventMapping | None) -> dict[str, Any]:
    return {key: value for key, value in asdict(table).items() if value not in (None, {})} if table else {}


@functools.cache
def _required(kind: str) -> frozenset[str]:
    if kind == "slots":
        return frozenset(("impression_id", "timestamp", "user_id", "item_id", "slot"))
    return frozenset(field.name for field in msgspec.structs.fields(EVENTS[kind]) if field.required)


def _complete(name: str, said: str | Field | None) -> Field:
    if SHAPES.get(name) == Shape.SUMMARY and not isinstance(said, Field):
        return Field(fields={part: f"{said or name}.{part}" for part in SUMMARY_FIELDS})
    field = said if isinstance(said, Field) else Field(paths=said)
    return field if field.value is not None or paths_of(field) else replace(field, paths=name)


def _of_slots(rule: Rule) -> list[Rule]:
    """A row is a list of one item. If it was clicked it is also a play, at the list's time."""
    lists = {SLOT_FIELDS.get(name, name): field for name, field in rule.fields.items()}
    lists = {name: field for name, field in lists.items() if name in EVENTS["impressions"].__struct_fields__}
    plays = {
        name: field for name, field in rule.fields.items() if name in (*EVENTS["plays"].__struct_fields__, "click")
    }
    needed = frozenset(SLOT_FIELDS.get(name, name) for name in rule.needed)
    rules = [rule._replace(kind="impressions", fields=lists, needed=needed, is_slot=True)]
    return [*rules, rule._replace(kind="plays", fields=plays)] if "click" in plays else rules
