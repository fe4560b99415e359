"""The requests of the HTTP service, and the answers, which the Python reader gives too."""

from typing import Annotated

import msgspec
from msgspec import Meta

from unskew.schemas.events import MAX_LIST_LENGTH, Id, Number, OptionalId
from unskew.schemas.policies import Policies, Strict
from unskew.schemas.profiles import Profile

MAX_CANDIDATES = 10_000
MAX_REQUEST_BYTES = 1 << 20
RANKER = "unskew"  # logged as `ranker`, it tells the model that the order is its own, and so no news

Ids = Annotated[list[Id], Meta(max_length=MAX_CANDIDATES)]


def version_of(ranker: str) -> str:
    """The version of the caller's ranker behind a logged `ranker`. A re-ranked list logs `unskew:` before it."""
    return ranker.removeprefix(f"{RANKER}:")


class ScoreRequest(Strict, frozen=True):
    """An empty, null or unknown user gets the non-personal scores.

    `ranker_scores` has the caller's own score for each item, and `ranker` names the version that gave them.
    """

    user_id: OptionalId
    item_ids: Ids
    ranker_scores: list[Number] | None = None
    ranker: OptionalId = None

    def __post_init__(self) -> None:
        if self.ranker_scores is not None and (count := len(self.ranker_scores)) != len(self.item_ids):
            raise ValueError(f"ranker_scores has {count} numbers, expected one for each of {len(self.item_ids)} items")


class RankRequest(ScoreRequest, frozen=True):
    """`limit` is how many items will be shown. An item that is given twice is ranked once."""

    limit: Annotated[int, Meta(ge=1, le=MAX_CANDIDATES)] | None = None
    policies: Policies | None = None


class TopRequest(Strict, frozen=True):
    user_id: OptionalId = None
    limit: Annotated[int, Meta(ge=1, le=MAX_LIST_LENGTH)] = 10
    exclude: Ids = []
    policies: Policies | None = None


class ExplainRequest(Strict, frozen=True):
    user_id: OptionalId
    item_id: Id


class Scored(msgspec.Struct, gc=False):
    """A signal that the service lacks is null, and so is every score while it has learnt nothing."""

    item_id: str
    score: float | None
    raw_score: float | None
    appeal: float | None
    satisfaction: float | None
    rating: float | None


class ScoreList(msgspec.Struct):
    items: list[Scored]


class Ranked(msgspec.Struct, gc=False, omit_defaults=True):
    """`score` never holds a policy. `anchor` marks a track that came from the user's playlists."""

    item_id: str
    score: float | None
    anchor: bool = False


class Divergence(msgspec.Struct):
    """The KL divergence of the list from the user's own mix, in nats, without calibration and as returned."""

    before: float
    after: float


class Ranking(msgspec.Struct, omit_defaults=True):
    """Best first. Log `ranker` and `shuffled` with the impression. `removed` has the flagged items left out."""

    items: list[Ranked]
    ranker: str
    shuffled: list[list[int]] | None = None
    kl: dict[str, Divergence] | None = None
    removed: list[str] | None = None


class Feature(msgspec.Struct):
    """A tag or category, and how much higher the item's score is with it than without."""

    kind: str
    name: str
    effect: float


class Explanation(Scored):
    """`corrections` add up to `score` − `raw_score`."""

    known_user: bool
    known_item: bool
    corrections: dict[str, float]
    present: list[Feature]
    absent: list[Feature]
    profile: Profile


class Status(msgspec.Struct):
    """`behind_s` is the time since the reader last had all that was published, and `age_s` since anything was.

    `timestamp` is the event time that the model is true for. `problem` says what keeps the reader from following.
    """

    caught_up: bool
    behind_s: float | None
    age_s: float | None
    timestamp: int | None
    generation: int | None
    items: int
    users: int
    problem: str | None


class Failure(msgspec.Struct):
    error: str
