"""The effects that are measured and never applied. Each key of `Effects` registers the estimator of that name."""

from unskew.schemas.settings.section import Estimation, Positive, Section


class Halo(Estimation, frozen=True):
    """`flag` is the catalogue flag that marks a salient item. Without it, a high click rate does."""

    flag: str | None = None


class Declinism(Estimation, frozen=True):
    """`attribute` names the entry of the items' `attributes` whose trend is measured."""

    half_life_days: Positive = 365
    attribute: str = "valence"


class Effects(Section, frozen=True):
    """The effects that are measured and never applied."""

    summaries: Estimation = Estimation()
    homophily: Estimation = Estimation()
    contrast: Estimation = Estimation()
    halo: Halo = Halo()
    declinism: Declinism = Declinism()
