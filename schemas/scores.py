"""The records of the scores topic. Estimators add further fields, which these types ignore.

A signal is `appeal`, `satisfaction` or `rating`. For each one that the service has, an item or a user has a vector:
its terms, in the order in which the model record names them, and then its factors.
"""

from typing import Literal

import msgspec

VERSION = 1
SIGNALS = ("appeal", "satisfaction", "rating")
MODEL_KEY, ITEM_PREFIX, USER_PREFIX = "model", "item:", "user:"

Vector = list[float]
BySignal = dict[str, tuple[float, ...]]  # as lists, a million of them would keep a reader's garbage collector busy
Link = Literal["logistic", "identity"]


class Record(msgspec.Struct, kw_only=True, gc=False):
    """`timestamp` is the event time that a record is true for. Vectors of different generations must not be mixed."""

    version: int = VERSION
    generation: int = 0
    timestamp: int = 0


class ItemRecord(Record, kw_only=True):
    """The scores are those for an unknown user, and `uncertainty` is the standard deviation of `score`."""

    item_id: str
    score: float | None = None
    raw_score: float | None = None
    uncertainty: float | None = None
    appeal: float | None = None
    satisfaction: float | None = None
    rating: float | None = None
    clickbait: bool = False
    popularity: float | None = None
    vectors: BySignal | None = None


class UserRecord(Record, kw_only=True):
    user_id: str
    vectors: BySignal | None = None


class Head(msgspec.Struct):
    """The weights of the item's terms, of the user's terms, and of the products of their factors."""

    intercept: float
    item: Vector
    user: Vector
    taste: Vector


class Signal(msgspec.Struct, kw_only=True):
    """How vectors become one signal: the head's sum, through the link, held between `low` and `high`."""

    link: Link
    low: float
    high: float
    head: Head
    raw_head: Head
    item_terms: list[str]
    user_terms: list[str]
    stranger: Vector  # the vector of an unknown user; that of an unknown item is all zeros
    power: float = 1  # its exponent in `score`
    raw_power: float = 1
    cutoff: float = 0  # below it, its share in `score` falls faster
    measured: bool = True  # false for an appeal learnt from plays alone, which ranks but is no chance of a play
    corrections: list[str] = []  # those that make `head` differ from `raw_head`
    categories: dict[str, Vector] = {}  # what each adds to the vector of a new item
    tags: dict[str, Vector] = {}


class Reranker(msgspec.Struct):
    """The heads that give `score` and `raw_score` for one version of the caller's ranker, as `appeal`'s give that.

    Their item terms are the normal score of the ranker's, then the item's two residuals, which are under `vector` in
    its record, and then its usual terms. `normal` has the normal score of each of `scores`.
    """

    vector: str
    scores: Vector
    normal: Vector
    head: Head
    raw_head: Head


class ModelRecord(Record, kw_only=True):
    signals: dict[str, Signal] = {}
    rerankers: dict[str, Reranker] = {}  # by version, which is empty for lists that name no `ranker`
