"""The second stage: owns a share of the users, counts each of their events once, joins, and labels."""

import math
from collections import Counter, defaultdict

import numpy as np
import polars as pl

from unskew.agents.batch_sizes import LARGEST_BATCH, LearnedCounts, batch_size
from unskew.agents.correct.dead_letters import DeadLetters
from unskew.agents.correct.deduplication import Arrival, Deduplicator
from unskew.agents.correct.erasures import ErasureFilter
from unskew.agents.correct.history import UserHistory
from unskew.agents.correct.join.store import JoinStore
from unskew.agents.correct.labels import labels_of
from unskew.agents.correct.offsets import TRANSPORT, OffsetFilter
from unskew.agents.correct.watermarks import WatermarkTracker
from unskew.agents.reports import PartitionReport
from unskew.columns.blocks import Block, Frames
from unskew.columns.keys import keys_of
from unskew.columns.notes import Note
from unskew.columns.records import Records
from unskew.columns.storage.buffer import EventTimeBuffer
from unskew.columns.storage.saved_state import SavedState
from unskew.columns.storage.store import Changes, Store
from unskew.columns.training_batch import TrainingBatch
from unskew.estimators import catalogue
from unskew.estimators.estimator import Parameters
from unskew.estimators.registry import apply_corrections
from unskew.schemas.errors import UnskewError
from unskew.schemas.events import COUNTED_AS, EVENTS, FEEDBACK
from unskew.schemas.settings import Settings

SETTLED = 50_000  # events of one kind, after which the estimates move slowly
PARTITIONS = Note("partitions", 0)
COUNTS = Note[dict[str, int]]("counts", {})
BEHIND = Note("behind", False)  # as last reported


def corrected_labels(frames: Frames, parameters: dict[str, Parameters]) -> list[Records]:
    apply_corrections(batch := TrainingBatch.of(frames), parameters)
    return labels_of(batch)


class CorrectStage:
    """A tick is `receive`, then `take`, `label` and `hand_over`. `save` makes it last."""

    def __init__(self, store: Store, settings: Settings, partition: int = 0) -> None:
        self._settings, self._partition = settings, partition
        self._saved = SavedState(store)
        self.state = state = self._saved.state
        if (before := state.notes.setdefault(PARTITIONS, settings.partitions)) != settings.partitions:
            raise UnskewError(
                f"the stored state deals users into {before} partitions, and the setting is {settings.partitions}: "
                "put the setting back, or rebuild the state"
            )
        self.counts = state.notes[COUNTS] = Counter(state.notes[COUNTS])
        self._tracker = WatermarkTracker(state.notes, settings)
        self._offsets = OffsetFilter(state.notes, self.counts)
        self._erasures = ErasureFilter(self._saved, settings, self.counts)
        self._dead = DeadLetters(self.counts)
        self._deduplicator = Deduplicator(state, settings, self.counts, self._dead)
        self._history = UserHistory(state, settings)
        self._join = JoinStore(store, state, settings)
        self._waiting = {kind: EventTimeBuffer(kind, store, state.notes) for kind in FEEDBACK if kind != "impressions"}
        self._durations = state.table("durations", settings.memory.items, math.inf)
        self._for_learn: list[Block] = []
        self._reported: Counter[str] = Counter(self.counts)
        self.learned: LearnedCounts = {}  # for the task to keep up to date, if `learn` runs apart

    @property
    def sent(self) -> int:
        """Events handed to `learn` so far."""
        return sum(self.counts[name] for name in COUNTED_AS.values())

    @property
    def is_ahead(self) -> bool:
        """Whether to wait for `learn`. Else a backlog would get stale estimates."""
        counts = ((self.counts[name], self._learned_from_here(name)) for name in COUNTED_AS.values())
        return any(sent - done >= 2 * batch_size(2 * done, self._settings.partitions) for sent, done in counts)

    @property
    def has_work(self) -> bool:
        watermarks = self._tracker.watermarks()
        waiting = any(len(buffer) and buffer.first <= watermarks.take for buffer in self._waiting.values())
        return waiting or self._join.due(watermarks)

    @property
    def holds_unsaved(self) -> bool:
        """Whether waiting rows are in memory, where they must not pile up."""
        return any(buffer.holds_unsaved for buffer in self._join.buffers.values())

    def receive(self, *blocks: Block) -> None:
        """Each worker's `route` sends small blocks, so a tick's feedback takes the costly steps together."""
        feedback: dict[str, list[Arrival]] = defaultdict(list)
        for block in blocks:
            match block.kind:
                case "progress":
                    self._tracker.update(**block.metadata)
                case "end":
                    self._tracker.end_at(**block.metadata)
                case "claims":
                    self._deduplicator.claim(block.frame["id"].to_numpy())
                case "cutover":
                    self._offsets.cut_over(block.metadata["before"])
                case kind if (events := self._offsets.unread(block)).height:
                    if kind in ("impressions", "plays"):
                        self._tracker.moved()
                    if kind in FEEDBACK:
                        feedback[kind].append(self._deduplicator.arrival(events, block.metadata))
                    else:
                        self._apply_at_once(kind, events)
        for kind in FEEDBACK:
            if kind in feedback:
                self._accept(kind, self._deduplicator.first_times(kind, feedback[kind], self._erasures.without_erased))

    def take(self, room: float = 1) -> Frames:
        """The next batch of events in time order, and of the lists that close. Less `room` makes it smaller."""
        settings, watermarks, frames = self._settings, self._tracker.watermarks(), {}
        most = {kind: self._batch_size(name) for kind, name in COUNTED_AS.items()}
        until = watermarks.take
        lists = self._join.close(watermarks, most["impressions"], room, self.counts, self._erasures.without_erased)
        if lists is not None:
            frames["impressions"] = lists
            if self._join.due(watermarks):  # the other kinds keep in step with the lists
                until = min(until, lists["timestamp"][-1] + (settings.join_window_s + settings.grace_s) * 1000)
        self._join.forget(watermarks)
        for kind in (kind for kind in EVENTS if kind in self._waiting):
            waiting = self._waiting[kind]
            if (events := waiting.pop(until, waiting.fit(most[kind], room))) is not None:
                frames[kind] = self._erasures.without_erased(events)
            until = min(until, waiting.first - 1)
        frames = {kind: self._complete(kind, frame.drop("id")) for kind, frame in frames.items() if frame.height}
        self._for_learn += [Block(kind, frame) for kind, frame in frames.items()]
        return frames

    def label(self, frames: Frames, parameters: dict[str, Parameters]) -> list[Records]:
        """The labels of what was taken, and the dead letters since the last call."""
        return corrected_labels(frames, parameters) + self._dead.take()

    def hand_over(self, unread: bool = False) -> list[Block]:
        """What `learn` has yet to hear of, ending with a report. `unread` is whether blocks wait to be received."""
        blocks, self._for_learn = self._for_learn, []
        notes = self.state.notes
        behind = unread or self._tracker.is_behind or self._join.is_catching_up or self.has_work
        if blocks or self.counts != self._reported or (notes[BEHIND] and not behind):
            self._reported, notes[BEHIND] = Counter(self.counts), behind
            blocks.append(Block("report", metadata=self._report(behind)))
        return blocks

    def save(self) -> Changes:
        changes: Changes = {}
        for buffer in (*self._waiting.values(), *self._join.buffers.values()):
            changes |= buffer.save()
        return changes | self._saved.save()

    def _learned_from_here(self, name: str) -> int:
        return self.learned.get(str(self._partition), {}).get(name, 0)

    def _batch_size(self, name: str) -> int:
        """Once the estimates have settled, it may be as large as all that they have from this partition."""
        settled = sum(counts.get(name, 0) for counts in self.learned.values()) > SETTLED
        usual = batch_size(self.counts[name], self._settings.partitions)
        return max(usual, settled * min(self._learned_from_here(name), LARGEST_BATCH))

    def _apply_at_once(self, kind: str, events: pl.DataFrame) -> None:
        """Dead letters, erasures and items wait for nothing. Every partition gets each item, so one passes it on."""
        if kind == "dead":
            self._dead.add(events)
        elif kind == "erasures":
            if (new := self._erasures.erase(events)).height:
                self._for_learn.append(Block(kind, new.drop(TRANSPORT, strict=False)))
        else:
            catalogue.enter(self._durations, events, fields=())
            if self._partition == 0:
                self._for_learn.append(Block(kind, events.drop(TRANSPORT, strict=False)))

    def _accept(self, kind: str, events: pl.DataFrame) -> None:
        if not events.height:
            return
        if kind == "impressions":
            self._join.add_lists(events.drop("counts"))
        elif kind == "plays":
            plays = self._described(events.drop("arrived"))
            self._join.add_plays(plays, events["arrived"].to_numpy().max() / 1000)
            self._waiting[kind].push(plays)
        else:
            self._waiting[kind].push(events.drop("counts", "arrived"))

    def _described(self, plays: pl.DataFrame) -> pl.DataFrame:
        weights = self._settings.action_weights
        strength = plays["action"].replace_strict(weights, default=0, return_dtype=pl.Float32)
        late = np.zeros(plays.height, bool)
        if "impression_id" in plays.columns:
            late = self._join.have_closed(*self._deduplicator.lists(plays["impression_id"]))
        return plays.with_columns(strength=strength, late=late)

    def _complete(self, kind: str, events: pl.DataFrame) -> pl.DataFrame:
        """Adds what only the events before these can tell, and counts them."""
        if kind == "impressions":
            self.counts.update(lists=events.height, plays_missing=int(events["plays_missing"].sum()))
            return events
        self.counts[COUNTED_AS[kind]] += events.height
        if kind == "plays":
            return self._completed_plays(events)
        if kind == "ratings":
            return self._history.with_previous(events)
        if kind == "playlists":
            self._history.note_edits(events)
        return events

    def _completed_plays(self, plays: pl.DataFrame) -> pl.DataFrame:
        late, named = plays["late"].to_numpy(), np.zeros(plays.height, bool)
        if "impression_id" in plays.columns:
            shown_at, _ = self._deduplicator.lists(plays["impression_id"])
            late = late | (plays["timestamp"].to_numpy() - shown_at > self._settings.join_window_s * 1000)
            named = plays["impression_id"].is_not_null().to_numpy()
        counted = (plays["counts"] & (plays["strength"] > 0)).to_numpy()
        kinds = {"late": late, "unmatched": named & ~late, "organic": ~named}
        self.counts.update({name: int((counted & which).sum()) for name, which in kinds.items()})
        if len(self._durations):
            logged = plays["duration_ms"].to_numpy() if "duration_ms" in plays.columns else np.zeros(plays.height)
            known = catalogue.durations_of(self._durations, self._durations.find(keys_of(plays["item_id"])), logged)
            plays = plays.with_columns(duration_ms=pl.Series(known).cast(pl.Int64, strict=False))
        return self._history.with_own_playlist(plays.with_columns(late=late))

    def _report(self, behind: bool) -> PartitionReport:
        sizes = self.state.tables | self._join.buffers | {f"waiting_{k}": b for k, b in self._waiting.items()}
        return {
            "partition": self._partition,
            "counts": dict(self.counts),
            "tables": {name: len(table) for name, table in sizes.items()},
            "repeat_window_s": self._deduplicator.window_s(),
            "behind": behind,
        }
