"""Reads the current bias estimates."""

from pathlib import Path

import msgspec

from unskew.schemas.biases import Bias
from unskew.schemas.errors import UnskewError
from unskew.schemas.settings import Settings
from unskew.streams.follower import Follower, Latest


def read_biases(source: Path | Settings) -> list[Bias]:
    """From a replay's output folder, or from the topic."""
    if isinstance(source, Settings):
        with Follower(source, "biases", Latest) as follower:
            return biases_in(follower.wait())
    try:
        return msgspec.json.decode((source / "biases.json").read_bytes(), type=list[Bias])
    except (OSError, ValueError) as error:
        raise UnskewError(f"cannot read {source / 'biases.json'}: {error}") from None


def biases_in(topic: Latest) -> list[Bias]:
    return [msgspec.json.decode(value, type=Bias) for value in topic.copy().values()]
