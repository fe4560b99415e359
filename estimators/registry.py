"""Every estimator, in the order in which they correct and observe.

A bias is registered by its key under `[corrections]` or `[effects]`. The key `own_playlist` means the class
`OwnPlaylist` of the module `own_playlist`, here or in `effects`.
"""

from importlib import import_module

import numpy as np

from unskew.columns.training_batch import TrainingBatch
from unskew.estimators.estimator import Estimator, Parameters
from unskew.estimators.failures import Failures
from unskew.estimators.missing_plays import MissingPlays
from unskew.estimators.popularity import Popularity
from unskew.estimators.profiles import Profiles
from unskew.schemas.settings import Settings
from unskew.schemas.settings.corrections import Corrections
from unskew.schemas.settings.effects import Effects
from unskew.schemas.settings.section import Mode


def _named(package: str, name: str) -> type[Estimator]:
    estimator: type[Estimator] = getattr(import_module(f"{package}.{name}"), name.title().replace("_", ""))
    return estimator


ESTIMATORS: tuple[type[Estimator], ...] = (
    *(_named("unskew.estimators", name) for name in Corrections.__struct_fields__),
    *(_named("unskew.estimators.effects", name) for name in Effects.__struct_fields__),
    # These have no settings of their own, and are always on.
    Popularity,
    MissingPlays,
    Profiles,
)


def mode_of(name: str, settings: Settings) -> Mode:
    section = getattr(settings.corrections, name, None) or getattr(settings.effects, name, None)
    return section.mode if section else "auto"


def apply_corrections(
    batch: TrainingBatch, parameters: dict[str, Parameters], failures: Failures | None = None
) -> None:
    """Applies every correction that has parameters, and notes how far each moves the labels of plays and of ratings.

    One that raises may have done half its work, so the others then start again without it.
    """
    failures = Failures() if failures is None else failures
    measured = [events for events in (batch.plays, batch.ratings) if events is not None]
    for estimator in ESTIMATORS:
        if (name := estimator.name) not in parameters or name in failures:
            continue
        before = [events.label.copy() for events in measured]
        failures.attempt(name, estimator.correct, batch, parameters[name])
        if name in failures:
            for events in batch.all_events():
                events.undo_corrections()
            apply_corrections(batch, parameters, failures)
            return
        for events, label in zip(measured, before, strict=True):
            if np.any(events.corrections.get(name, False)):
                events.shifts[name] = events.label - label
