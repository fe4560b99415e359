"""What every section of the settings shares."""

from typing import Annotated, Any, Literal

import msgspec

Positive = Annotated[float, msgspec.Meta(gt=0, le=1e9)]
NonNegative = Annotated[float, msgspec.Meta(ge=0, le=1e9)]
Count = Annotated[int, msgspec.Meta(ge=1, le=10**9)]
Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
Mode = Literal["auto", "observe", "off"]


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A table of the settings file. Unknown keys are refused."""


class Estimation(Section, frozen=True):
    """The settings that every estimator has."""

    mode: Mode = "auto"
    half_life_days: Positive = 14


def optional_keys(name: str, types: dict[str, Any], base: type[Section] = Section) -> Any:
    """A section whose keys follow from the events, and may each be left out."""
    return msgspec.defstruct(name, [(key, kind | None, None) for key, kind in types.items()], bases=(base,))
