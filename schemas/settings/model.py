"""The model that turns labels into scores."""

from typing import Annotated

import msgspec

from unskew.schemas.settings.section import Section, Share

Power = Annotated[float, msgspec.Meta(ge=0, le=8)]


class Model(Section, frozen=True):
    """The model that turns labels into scores. Changing `factors` needs a rebuild."""

    factors: Annotated[int, msgspec.Meta(ge=1, le=128)] = 8
    satisfaction_power: Power = 1
    rating_power: Power = 0.5
    ranker_weight: Share = 0.3
    recent_ratings: bool = True
    summary_pull: Share = 0
