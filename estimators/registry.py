"""Every estimator, in the order in which they correct and observe."""

from unskew.columns.training_batch import TrainingBatch
from unskew.estimators.anchoring import Anchoring
from unskew.estimators.conformity import Conformity
from unskew.estimators.duration import Duration
from unskew.estimators.effects.contrast import Contrast
from unskew.estimators.effects.declinism import Declinism
from unskew.estimators.effects.halo import Halo
from unskew.estimators.effects.homophily import Homophily
from unskew.estimators.effects.summaries import Summaries
from unskew.estimators.estimator import Estimator, Parameters
from unskew.estimators.missing_plays import MissingPlays
from unskew.estimators.own_playlist import OwnPlaylist
from unskew.estimators.popularity import Popularity
from unskew.estimators.position import Position
from unskew.estimators.profiles import Profiles
from unskew.estimators.self_selection import SelfSelection
from unskew.schemas.settings import Settings
from unskew.schemas.settings.section import Mode

ESTIMATORS: tuple[type[Estimator], ...] = (
    Position,
    SelfSelection,
    Anchoring,
    Conformity,
    Duration,
    OwnPlaylist,
    Summaries,
    Homophily,
    Contrast,
    Halo,
    Declinism,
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
