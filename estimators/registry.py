"""Every estimator, in the order in which they correct and observe.

A bias is registered by its key under `[corrections]` or `[effects]`. The key `own_playlist` means the class
`OwnPlaylist` of the module `own_playlist`, here or in `effects`.
"""

from importlib import import_module

from unskew.columns.training_batch import TrainingBatch
from unskew.estimators.estimator import Estimator, Parameters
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


def apply_corrections(batch: TrainingBatch, parameters: dict[str, Parameters]) -> None:
    """Applies every correction that has parameters."""
    for estimator in ESTIMATORS:
        if estimator.name in parameters:
            estimator.correct(batch, parameters[estimator.name])
