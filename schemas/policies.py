"""The serving policies, as a request chooses them. Each is off unless it is given."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from unskew.schemas.events import MAX_ID_LENGTH, MAX_LIST_LENGTH, MAX_SLOT

Share = Annotated[float, Meta(ge=0, le=1)]
Method = Literal["top", "fairpairs", "randpair"]
Measure = Literal["interactions", "users", "recent"]


class Strict(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A misspelt field would otherwise switch its policy off in silence."""


class Optimism(Strict, frozen=True):
    """Ranks each item as if its score were higher by about `strength` times its `uncertainty`."""

    strength: Annotated[float, Meta(ge=0, le=10)] = 2


class Popularity(Strict, frozen=True):
    """Ranks by logit − strength × log(P(v) + smoothing × the mean P(v))."""

    strength: Annotated[float, Meta(ge=-10, le=10)] = 0.1
    measure: Measure = "interactions"
    smoothing: Annotated[float, Meta(ge=1e-6, le=1e6)] = 0.1


class Calibration(Strict, frozen=True):
    """Fills the first `depth` slots to match the user's own mix. Strength 0 only reports the KL divergence."""

    by: Literal["categories", "domestic", "both"] = "categories"
    strength: Share = 0.4
    depth: Annotated[int, Meta(ge=1, le=100)] = 10


class Amplification(Strict, frozen=True):
    """Acts on flagged items: for everyone, or for users whose flagged exposure is over `above`."""

    action: Literal["remove", "downrank"] = "remove"
    penalty: Annotated[float, Meta(ge=0, le=100)] = 2
    above: Share | None = None


class Anchors(Strict, frozen=True):
    """Puts a track from the user's playlists in every `every`-th place of a session that has had `played` tracks."""

    every: Annotated[int, Meta(ge=2, le=MAX_LIST_LENGTH)] = 5
    played: Annotated[int, Meta(ge=0, le=10**9)] = 0


class Exploration(Strict, frozen=True):
    """Randomises the first `depth` slots of a share of lists. The same `key`, such as an impression id, draws alike."""

    share: Share = 0.05
    method: Method = "top"
    depth: Annotated[int, Meta(ge=2, le=MAX_LIST_LENGTH)] = 10
    key: Annotated[str, Meta(min_length=1, max_length=MAX_ID_LENGTH)] | int | None = None
    first_slot: Annotated[int, Meta(ge=1, le=MAX_SLOT)] = 1


class Policies(Strict, frozen=True):
    """`optimism` applies first, and the others in this order."""

    popularity: Popularity | None = None
    amplification: Amplification | None = None
    calibration: Calibration | None = None
    anchors: Anchors | None = None
    exploration: Exploration | None = None
    optimism: Optimism | None = None
