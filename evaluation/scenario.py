"""What to simulate: sizes, the ranker, what it logs, and one dial per bias."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any, Literal, Self

if TYPE_CHECKING:
    from numpy.random import Generator

DAY_MS = 86_400_000
MOST_SLOTS = 500_000_000  # all events are held in memory
SIZE, RANKER, LOGGING, DIAL, USERS = "Size", "Ranker", "What is logged", "Biases (0 is absent)", "Users"
Curves = Mapping[str, Sequence[float]]


def _knob(group: str, default: Any, meaning: str, low: float = 0, high: float = 50_000_000) -> Any:
    return field(default=default, metadata={"group": group, "help": meaning, "range": (low, high)})


@dataclass(frozen=True, kw_only=True)
class Scenario:
    """Each field's help text is also that of its `unskew simulate` option."""

    seed: int = _knob(SIZE, 0, "The same seed gives the same events", 0, 2**63 - 1)
    users: int = _knob(SIZE, 1500, "Users", 1)
    items: int = _knob(SIZE, 400, "Items in the catalogue", 2)
    lists: int = _knob(SIZE, 200_000, "Lists shown by the ranker")
    slots: int = _knob(SIZE, 10, "Items in each list", 1, 1000)
    ratings: int = _knob(SIZE, 50_000, "Ratings")
    playlist_plays: int = _knob(SIZE, 40_000, "Plays out of playlists")
    summary_pairs: int = _knob(SIZE, 0, "Choices between two rating summaries, from 16 balanced pairs")
    days: float = _knob(SIZE, 7.0, "Days that the events span", 0.01, 3650)
    end_ms: int = _knob(
        SIZE, 1_767_225_600_000, "When they end, in epoch milliseconds (2026-01-01)", 10**12, 4 * 10**12
    )

    ranker_noise: tuple[float, ...] = _knob(RANKER, (0.5,), "Error in its view of users; two values run an A/B test")
    candidates: int = _knob(RANKER, 40, "Items that it chooses each list from", 1, 10_000)
    zipf: bool = _knob(RANKER, False, "Draw those by Zipf's law, so that most items are seldom shown")
    turnover: float = _knob(RANKER, 0.0, "With that, the share of items that come in at the top over the days", 0, 1)
    shuffled_share: float = _knob(RANKER, 0.05, "Share of lists that it randomises", 0, 1)
    shuffle: Literal["top", "fairpairs", "randpair"] = _knob(RANKER, "top", "How it randomises them")
    shuffle_depth: int = _knob(RANKER, 0, "Slots that take part; 0 is all")
    context_share: float = _knob(RANKER, 0.0, "Share of lists that are unpersonalised charts", 0, 1)
    contexts: int = _knob(RANKER, 20, "Number of such charts", 1, 10_000)

    ranker_scores: bool = _knob(LOGGING, False, "Log the ranker's scores")
    watch_time: bool = _knob(LOGGING, True, "Log played_ms and duration_ms")
    countries: tuple[str, ...] = _knob(LOGGING, ("US", "GB", "DE", "BR", "SE"), "Countries, largest first")
    summary_share: float = _knob(LOGGING, 0.0, "Share of the ranker's lists that show rating summaries", 0, 1)
    shown_mean: bool = _knob(LOGGING, False, "Log the mean shown beside each rating, even with no conformity")
    stars: bool = _knob(LOGGING, False, "Round ratings to whole stars from 1 to 5, which weakens every pull")

    position: float = _knob(DIAL, 0.7, "Slot k is examined with chance k to the power of minus this")
    cascade: float = _knob(DIAL, 0.0, "Chance of leaving a list after each click", 0, 1)
    trust: float = _knob(DIAL, 0.0, "Chance of clicking an unappealing item in slot 1; in slot k, 1/k of it", 0, 1)
    anchoring: float = _knob(DIAL, 0.2, "Share of the previous rating's deviation that passes on", -0.9, 0.9)
    own_playlist: float = _knob(DIAL, 0.4, "Rise in log watch time out of an own playlist", -5, 5)
    self_selection: float = _knob(DIAL, 1.0, "How strongly people rate what is famous and what they like")
    duration: float = _knob(DIAL, 0.6, "Watch time grows as the item's duration to this power", 0, 1)
    clickbait: float = _knob(DIAL, 0.0, "Share of items with high appeal and low satisfaction", 0, 1)
    summary_weights: tuple[float, ...] = _knob(
        DIAL, (0.0,) * 5, "Log-odds for the higher count, mean, variance, skewness, and for similar users", -20, 20
    )
    conformity: float = _knob(DIAL, 0.0, "Share of the way that a rating moves to the mean shown", 0, 1)
    homophily: float = _knob(DIAL, 0.0, "Log-odds added to the appeal of domestic items", -20, 20)
    contrast: float = _knob(DIAL, 0.0, "Log-odds lost per unit of the neighbours' mean log-odds", -20, 20)
    halo: float = _knob(DIAL, 0.0, "Log of the factor that a featured item in slot 1 lends the rest", -20, 20)
    declinism: float = _knob(DIAL, 0.0, "Log-odds that the saddest item gains on the happiest by the end", -20, 20)
    bots: float = _knob(DIAL, 0.0, "Share of users who click blindly, ten times as active as others", 0, 1)

    curves: Mapping[str, Sequence[float]] | None = _knob(
        USERS, None, "Examination by slot for each surface, in place of `position`", 0, 1
    )
    later_curves: Mapping[str, Sequence[float]] | None = _knob(USERS, None, "What some of those curves change to", 0, 1)
    change_at: float = _knob(USERS, 0.5, "Share of the time after which they change", 0, 1)
    click_logit: float = _knob(USERS, -2.6, "Log-odds that an average item is clicked once examined", -20, 20)
    activity_skew: float = _knob(USERS, 1.0, "Standard deviation of users' log activity", 0, 5)
    mood: float = _knob(USERS, 0.4, "Standard deviation of the mood shared by a session's ratings")
    anchoring_spread: float = _knob(USERS, 0.0, "Susceptibility is uniform within 1 ± this", 0, 1)
    anchoring_half_life_s: float = _knob(USERS, 0.0, "Seconds between ratings that halve the pull; 0 never fades")
    summary_spread: float = _knob(USERS, 0.0, "Sensitivity to summaries is uniform within 1 ± this", 0, 1)
    shown_mean_spread: float = _knob(USERS, 0.4, "Standard deviation of the mean shown for one item")

    def __post_init__(self) -> None:
        for knob in fields(self):
            _check_range(knob.name, getattr(self, knob.name), *knob.metadata["range"])
        if self.slots > self.items:
            raise ValueError(f"slots is {self.slots}, expected at most the {self.items} items")
        if self.lists * self.slots > MOST_SLOTS:
            raise ValueError(f"lists × slots is {self.lists * self.slots:,}, expected at most {MOST_SLOTS:,}")
        if self.shuffle not in ("top", "fairpairs", "randpair"):
            raise ValueError(f"shuffle is {self.shuffle!r}, expected top, fairpairs or randpair")
        if len(self.summary_weights) != 5:
            raise ValueError(f"summary_weights is {self.summary_weights}, expected five numbers")
        if not self.ranker_noise:
            raise ValueError("ranker_noise is empty, expected one number for each ranker version")
        for surface, curve in [*self.first_curves.items(), *self.last_curves.items()]:
            if surface not in self.first_curves:
                raise ValueError(f"later_curves names {surface!r}, expected one of {list(self.first_curves)}")
            if len(curve) != self.slots or curve[0] == 0:
                raise ValueError(f"the curve of {surface!r} is {curve}, expected {self.slots} slots, the first above 0")

    @classmethod
    def unbiased(cls, **changes: Any) -> Self:
        """A service with every bias absent but those named."""
        dials = [knob.name for knob in fields(cls) if knob.metadata["group"] == DIAL and knob.type is float]
        absent: dict[str, Any] = dict.fromkeys(dials, 0.0)
        return cls(**(absent | changes))

    @classmethod
    def sparse(cls, **changes: Any) -> Self:
        """A service like most: long-tailed users, Zipf exposure, turnover, and a click on about 2% of slots."""
        return replace(
            cls(users=10_000, items=2000, activity_skew=1.5, zipf=True, turnover=0.2, click_logit=-4.6), **changes
        )

    @property
    def first_curves(self) -> dict[str, Sequence[float]]:
        return dict(self.curves or {"default": [slot**-self.position for slot in range(1, self.slots + 1)]})

    @property
    def last_curves(self) -> dict[str, Sequence[float]]:
        return self.first_curves | dict(self.later_curves or {})

    @property
    def start_ms(self) -> int:
        return self.end_ms - round(self.days * DAY_MS)

    @property
    def change_ms(self) -> int:
        return self.start_ms + round(self.change_at * self.days * DAY_MS)

    def random(self, part: str) -> Generator:
        """Each part draws from its own stream, so that turning one dial leaves the other parts' events alone."""
        from numpy.random import default_rng  # every command loads this module, to list its options

        return default_rng([self.seed, zlib.crc32(part.encode())])


def _check_range(name: str, value: object, low: float, high: float) -> None:
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        for part in value:
            _check_range(name, part, low, high)
    elif isinstance(value, int | float) and not low <= value <= high:
        raise ValueError(f"{name} is {value}, expected a number from {low:,} to {high:,}")
