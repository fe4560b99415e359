"""`fit`, and what can be done with its result."""

import warnings
from collections.abc import Iterator, Mapping
from typing import Any, cast

import msgspec
import narwhals as nw
import numpy as np
import polars as pl
from msgspec.structs import replace

from unskew.agents.learn.trainer import Trainer
from unskew.columns.state import State
from unskew.columns.training_batch import Measured
from unskew.dataframes import display
from unskew.dataframes.feedback import Batch, list_batches, measured_batches
from unskew.dataframes.naming import Given, Naming
from unskew.dataframes.reading import floats, read, read_column, wrapped
from unskew.dataframes.slots import SlotLists, SlotRows
from unskew.estimators.position.advice import NO_CLICKS
from unskew.estimators.registry import apply_corrections
from unskew.estimators.statistics.trust import trust_in
from unskew.evaluation.lift.clicks import ClickLog
from unskew.evaluation.lift.estimate import lift_of
from unskew.evaluation.lift.layouts import Layouts
from unskew.evaluation.lift.results import Lift
from unskew.schemas.biases import Bias
from unskew.schemas.errors import UnskewError
from unskew.schemas.settings import Settings

SMALL_BATCH_ROWS, MODEL_SAMPLING = 150_000, 5  # the model learns from all of the first, and one in so many others
FEW_CLICKS = "Too few of its rows are clicked."  # the service's advice is about the join
UNUSED_BY_LABELS = ("ranker_score", "ranker", "context", "user_country", "shuffled", "pinned")


def fit(frame: Any, /, *, settings: Settings | Mapping[str, Any] | None = None, **columns: Given) -> Fit:
    """Estimates the biases in a pandas, Polars or Arrow frame with a row for each slot, rating or play.

    A keyword names the column that holds a field, which is otherwise the column of the field's own name. Slots need
    `impression_id`, `slot` (from 1), `item_id` and `click`, and some lists that were `shuffled`. `settings` may be
    a dictionary with the tables of the settings file.
    """
    try:
        settings = msgspec.convert({} if settings is None else settings, Settings, from_attributes=True)
    except msgspec.ValidationError as error:
        raise UnskewError(f"bad setting: {error}") from None
    naming = Naming.of(columns, (table := wrapped(frame)).columns)
    if not (fields := read(table, naming)).height:
        raise UnskewError("the frame has no rows")
    trainer = Trainer(State(), replace(settings, partitions=1))
    layouts, forecasts = Layouts(trainer), _needs_forecasts(fields)
    for number, batch in enumerate(_batches(naming, fields, trainer.settings, growing=True)):
        is_sampled = len(batch.rows) < SMALL_BATCH_ROWS or number % MODEL_SAMPLING == 0
        trainer.learn_apart(batch.events, teach_model=forecasts and is_sampled)
        layouts.follow()
    return Fit(naming, trainer, layouts)


class Fit:
    """The estimates from one frame. They apply to it, and to any other with the same columns."""

    def __init__(self, naming: Naming, trainer: Trainer, layouts: Layouts) -> None:
        self._naming, self._settings, self._layouts = naming, trainer.settings, layouts
        self.biases: list[Bias] = [
            replace(bias, advice=FEW_CLICKS) if bias.advice == NO_CLICKS else bias
            for bias in trainer.biases_concerning(naming.logged)
        ]

    def transform[Table](self, frame: Table, *, prefix: str = "") -> Table:
        """The frame with the columns `propensity`, `label` and `weight` added, each after `prefix`.

        Slots with `played_ms` also get `play_label`, and those with `value` get `conversion_label`.
        """
        table = wrapped(frame)
        fields = read(table, self._naming, skipped=UNUSED_BY_LABELS)
        added = self._of_slots(fields) if self._naming.kind == "slots" else self._of_measured(fields)
        if taken := [prefix + name for name in added if prefix + name in table.columns]:
            raise UnskewError(f'the frame already has a column {taken[0]!r}: rename it, or pass prefix="unskew_"')
        columns = (nw.new_series(prefix + name, values, backend=table.implementation) for name, values in added.items())
        return cast(Table, table.with_columns(*columns).to_native())

    def compare(self, frame: Any, score: str) -> Lift:
        """How many more clicks these lists would have had in the order of the column `score`, highest first.

        Pinned slots and rows with no score stay in place. Use lists that the new ranker was not trained on.
        It raises `CannotTell` where the logs hold no evidence.
        """
        if self._naming.kind != "slots":
            raise UnskewError(f"compare needs lists, and this was fitted to {self._naming.kind}")
        if not isinstance(score, str):
            raise UnskewError(f"score is a {type(score).__name__}, expected the name of a column: add it to the frame")
        new = read_column(table := wrapped(frame), "the new ranker's score", score, floats).to_numpy()
        log, activity = ClickLog(), State()
        for batch in _batches(self._naming, read(table, self._naming), self._settings, growing=False):
            trust_in(batch.events, activity)
            lists = cast(SlotLists, batch.events.lists)
            values = {"value": lists.slots["value"].gather(lists.clicks)} if "value" in lists.slots.columns else {}
            log.add(lists, {score: new[batch.rows]}, lists.longest_plays(), **values)
        if not log.size:
            raise UnskewError("the frame has no rows")
        return lift_of(score, log, self._layouts)

    def plot(self) -> Any:
        """A Matplotlib figure of the curves."""
        return display.figure(self.biases)

    def _repr_html_(self) -> str:
        return display.html(self.biases)

    def __repr__(self) -> str:
        return display.text(self.biases)

    def _of_slots(self, fields: pl.DataFrame) -> dict[str, np.ndarray]:
        propensity, weight, play_label = np.full((3, fields.height), np.nan, np.float32)
        rows, parameters = SlotRows(fields), self._layouts.parameters
        surfaces = fields["surface"].drop_nulls().unique() if "surface" in fields.columns else ()
        if unknown := sorted(set(surfaces) - self._layouts.by_name.keys()):
            warnings.warn(f"the fit has no curve for the surfaces {unknown[:10]}, whose clicks stay raw", stacklevel=3)
        for batch, at in list_batches(rows, self._settings, growing=False):
            lists = cast(SlotLists, batch.lists)
            lists.frame = lists.frame.with_columns(surface=self._layouts.name)
            apply_corrections(batch, parameters)
            propensity[at], weight[at] = lists.propensity, lists.weight
            if batch.plays is not None:
                play_label[at[lists.clicks]] = batch.plays.label
        for values in propensity, weight, play_label:
            values[rows.repeats] = values[rows.originals]
        clicks = fields["click"].to_numpy()
        added = {"propensity": propensity, "label": clicks / propensity, "weight": weight}
        if "played_ms" in fields.columns:
            added["play_label"] = np.where(clicks, play_label, np.nan)
        if "value" in fields.columns:
            added["conversion_label"] = fields["value"].fill_null(0).to_numpy() / np.where(clicks, propensity, 1)
        return added

    def _of_measured(self, fields: pl.DataFrame) -> dict[str, np.ndarray]:
        label, weight = np.full(fields.height, np.nan), np.zeros(fields.height)
        for batch, at in _batches(self._naming, fields, self._settings, growing=False):
            apply_corrections(batch, self._layouts.parameters)
            measured = cast(Measured, batch.ratings or batch.plays)
            label[at], weight[at] = measured.label, measured.weight
        return {"propensity": np.ones(fields.height), "label": label, "weight": weight}


def _needs_forecasts(fields: pl.DataFrame) -> bool:
    """They are all that the model is for here. Shuffles are tested against them where there are no ranker scores."""
    lacks_scores = "ranker_score" not in fields.columns or fields["ranker_score"].has_nulls()
    return "row_shuffled" in fields.columns or ("shuffled" in fields.columns and lacks_scores)


def _batches(naming: Naming, fields: pl.DataFrame, settings: Settings, growing: bool) -> Iterator[Batch]:
    if naming.kind == "slots":
        return list_batches(SlotRows(fields), settings, growing)
    return measured_batches(naming.kind, fields, settings, growing)
