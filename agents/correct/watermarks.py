"""Watermarks: from how far each source has been read, which events may be taken and which lists may close."""

import math
from typing import Any, NamedTuple, NotRequired, TypedDict

import msgspec

from unskew.agents.progress import Progress
from unskew.columns.notes import Note, Notes
from unskew.schemas.settings import Settings

FEWEST_TIMES = 9


class Backfill(TypedDict):
    """How far a backfill has got: two watermarks, and whether it has ended."""

    take: int
    join: int
    complete: bool


class End(TypedDict):
    positions: dict[str, int]
    through: int | None


class Sources(TypedDict):
    """What must outlast a restart. `kinds` and `times` are by source."""

    kinds: dict[str, list[str]]
    times: dict[str, list[int]]
    end: End | None
    history: NotRequired[Backfill]


SOURCES = Note[Sources]("clock", {"kinds": {}, "times": {}, "end": None})


class Watermarks(NamedTuple):
    """The first two are event times in milliseconds, the others arrival times in seconds."""

    take: float  # every event up to here has arrived, as far as anyone can know
    join: float  # and so have the lists and plays up to here, even from producers that lag
    lists_arrived: float  # a list that came later must wait for plays that may be just behind it
    plays_arrived: float  # and a play for its list
    final: bool = False  # `join` will go no further for now


class WatermarkTracker:
    """Follows the progress that `route` sends. A source that has not been heard from holds everything back."""

    def __init__(self, notes: Notes, settings: Settings) -> None:
        self._settings, self._wait_s = settings, settings.join_window_s + settings.grace_s
        self._notes = notes[SOURCES]
        self._sources = {name: Progress(times=times) for name, times in self._notes["times"].items()}
        self._behind_since = 0.0

    def update(self, kinds: dict[str, list[str]], progress: dict[str, Any], history: Backfill | None = None) -> None:
        """`kinds` names every source of the service with the kinds of event in it. `progress` is of some of them.

        A backfill sends `history` instead. One that starts over sets nothing back.
        """
        if history:
            before = self._notes.get("history", history)
            self._notes["history"] = Backfill(
                take=max(history["take"], before["take"]),
                join=max(history["join"], before["join"]),
                complete=history["complete"] or before["complete"],
            )
            return
        self._sources = {name: self._sources.get(name) or Progress() for name in kinds}
        was_behind = self.is_behind
        for name, latest in msgspec.convert(progress, dict[str, Progress]).items():
            latest.times = _recent_times(self._sources[name], latest)
            self._sources[name] = latest
        if not was_behind:
            self._behind_since = max((source.checked for source in self._sources.values() if source.backlog), default=0)
        self._notes["kinds"] = kinds
        self._notes["times"] = {name: source.times for name, source in self._sources.items()}

    def moved(self) -> None:
        """Lists or plays have come, and the report of how far their sources have got is still behind them."""
        self._notes["end"] = None if self._end_reached() else self._notes["end"]
        if not any(map(self._is_active, sources := self._carrying("impressions", "plays"))):
            for source in sources:
                source.quiet_since = source.checked

    def end_at(self, positions: dict[str, int], through: int | None = None) -> None:
        """While the sources stand exactly here no more plays are expected for the lists up to `through`, or for any."""
        self._notes["end"] = {"positions": positions, "through": through}

    @property
    def is_behind(self) -> bool:
        """Whether `route` or a backfill is known to have more to send."""
        return bool(self._backfill) or any(source.backlog and source.checked for source in self._sources.values())

    def watermarks(self) -> Watermarks:
        if history := self._backfill:
            return Watermarks(history["take"] - self._settings.grace_s * 1000, history["join"], math.inf, math.inf)
        if not self._sources:
            return Watermarks(-math.inf, -math.inf, -math.inf, -math.inf)
        take = self._take_time()
        if not (end := self._end_reached()):
            return Watermarks(take, self._join_time(), *self._arrivals())
        through = end["through"]
        join = math.inf if through is None else max(self._join_time(), through + self._wait_s * 1000 + 1)
        checked = min(source.checked for source in self._carrying("impressions", "plays"))
        return Watermarks(take, join, math.inf, checked - self._wait_s, final=True)

    @property
    def _backfill(self) -> Backfill | None:
        """One that is under way."""
        history = self._notes.get("history")
        return history if history and not history["complete"] else None

    def _end_reached(self) -> End | None:
        """The end mark, while the sources stand exactly there."""
        if not (end := self._notes["end"]) or not end["positions"]:
            return None
        reached = all(self._sources.get(name, Progress()).position == at for name, at in end["positions"].items())
        return end if reached else None

    def _carrying(self, *kinds: str) -> list[Progress]:
        absent, carried = set(kinds).isdisjoint, self._notes["kinds"]
        return [source for name, source in self._sources.items() if not absent(carried[name])]

    def _is_active(self, source: Progress) -> bool:
        return source.backlog or source.checked - source.quiet_since < self._settings.quiet_s

    def _has_paused(self, source: Progress, latest: float) -> bool:
        """Whether it fell silent not long ago, a whole window behind both the latest source and the clock."""
        behind = source.time < min(latest, source.quiet_since * 1000) - self._wait_s * 1000
        return bool(source.times) and behind and source.checked - source.quiet_since < self._settings.patience_s

    def _take_time(self) -> float:
        """That of the slowest backlog. A source that was last checked before it began may have its share of it too."""
        behind = [source.time for source in self._sources.values() if source.backlog]
        if behind and any(source.checked < self._behind_since for source in self._sources.values()):
            return -math.inf
        return min(behind, default=math.inf) - self._settings.grace_s * 1000

    def _join_time(self) -> float:
        """That of the slowest source that is not silent. When all are, it moves on with the wall clock."""
        sources = self._carrying("impressions", "plays")
        if not sources:
            return math.inf
        latest = max(source.time for source in sources)
        paused = [source for source in sources if self._has_paused(source, latest)]
        if active := [source.time for source in (*filter(self._is_active, sources), *paused)]:
            return min(*active, *(source.checked * 1000 for source in sources))
        silence = min(source.checked for source in sources) - max(source.quiet_since for source in sources)
        if silence > self._wait_s:
            return math.inf
        return latest + silence * 1000

    def _arrivals(self) -> tuple[float, float]:
        """Lists wait for plays that may be just behind them, and plays wait longer still for their lists."""
        patience_s = self._settings.patience_s
        return self._heard_through("plays", patience_s), self._heard_through("impressions", patience_s + self._wait_s)

    def _heard_through(self, kind: str, patience_s: float) -> float:
        """The arrival time up to which other events need wait no longer for those of this kind.

        History sent at full speed puts hours of event time into a moment of skew between its topics. The wait is longer
        while a whole topic is silent, since its sender may not have begun.
        """
        quiet_s = self._settings.quiet_s
        caught_up = [source.checked for source in self._carrying("impressions", "plays") if not source.backlog]
        checked = min(caught_up, default=math.inf)
        heard = max((math.inf if s.backlog else s.quiet_since for s in self._carrying(kind) if s.times), default=0)
        usually = checked - quiet_s
        while_silent = heard + quiet_s
        out_of_patience = checked - patience_s
        return max(min(usually, while_silent), out_of_patience)


def _recent_times(before: Progress, now: Progress) -> list[int]:
    """Earlier times fill up the median, but never hold it ahead: old history may follow newer events."""
    if now.times:
        return ([min(time, max(now.times)) for time in before.times] + now.times)[-max(FEWEST_TIMES, len(now.times)) :]
    return [] if now.backlog and not (before.backlog and before.checked) else before.times
