"""The biases that are taken out of the labels. Each key of `Corrections` registers the estimator of that name."""

from typing import Annotated, Literal

from msgspec import Meta

from unskew.schemas.settings.section import Estimation, Section, Share


class Position(Estimation, frozen=True):
    """How examination by slot is estimated and used."""

    method: Literal["weight", "feature"] = "weight"
    min_propensity: Annotated[float, Meta(ge=1e-4, le=1)] = 0.02
    observational_strength: Share = 1
    max_surfaces: Annotated[int, Meta(ge=1, le=1000)] = 64


class SelfSelection(Estimation, frozen=True):
    """How far ratings are reweighted for what people choose to rate."""

    max_weight: Annotated[float, Meta(ge=1, le=1000)] = 5


class Corrections(Section, frozen=True):
    """The biases that are taken out of the labels."""

    position: Position = Position()
    self_selection: SelfSelection = SelfSelection()
    anchoring: Estimation = Estimation()
    conformity: Estimation = Estimation()
    duration: Estimation = Estimation()
    own_playlist: Estimation = Estimation()
