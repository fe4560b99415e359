"""The records of the labels topic. Each keeps the raw value beside the corrected one."""

import msgspec


class Label(msgspec.Struct, tag_field="kind"):
    user_id: str
    timestamp: int
    corrections: list[str]


class ImpressionLabel(Label, tag="impression"):
    """One closed list. A slot's `label` is its click over its propensity, so it can exceed 1.

    The arrays follow `item_ids`. A list with gaps has `slots`.
    """

    impression_id: str
    surface: str
    first_slot: int
    item_ids: list[str]
    raw: list[int]
    propensity: list[float]
    label: list[float]
    weight: list[float]
    slots: list[int] | None = None


class PlayLabel(Label, tag="play"):
    """`raw` is the milliseconds played and `label` the satisfaction, from 0 to 1. A `late` play missed its list."""

    event_id: str | None
    impression_id: str | None
    item_id: str
    action: str
    raw: int | None
    label: float | None
    weight: float
    own_playlist: bool
    late: bool


class RatingLabel(Label, tag="rating"):
    """`label` is on the rating's own scale."""

    event_id: str | None
    item_id: str
    raw: float
    label: float
    weight: float


class ConversionLabel(Label, tag="conversion"):
    """`raw` is its value, and `label` that over the propensity of its click.

    With no click to credit, the list's fields are null and the propensity is 1.
    """

    event_id: str | None
    impression_id: str | None
    item_id: str
    action: str
    surface: str | None
    slot: int | None
    raw: float
    propensity: float
    label: float


AnyLabel = ImpressionLabel | PlayLabel | RatingLabel | ConversionLabel
