"""Runs the estimators on simulated services."""

import msgspec

from unskew.evaluation.simulator import Scenario, simulate
from unskew.offline.replay import trainer_after
from unskew.schemas.settings import Settings


def only(**knobs):
    """The logs of a service with no events and no bias but those named."""
    return simulate(Scenario.unbiased(**({"lists": 0, "ratings": 0, "playlist_plays": 0} | knobs)))


def found(frames, **settings):
    """The bias records, by key, after these events."""
    return {bias.key: bias for bias in trainer_after(frames, msgspec.convert(settings, Settings)).biases}


def covers(bias, value, slack=0.0):
    return bias.status != "unidentified" and bias.low - slack <= value <= bias.high + slack
