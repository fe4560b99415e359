"""Every item's record, without the users'."""

from collections.abc import Iterable

import msgspec

from unskew.schemas.errors import UnskewError
from unskew.schemas.scores import ITEM_PREFIX
from unskew.streams.follower import Pair


class Listed(msgspec.Struct, gc=False):
    """The few fields of an item's record that a listing shows."""

    item_id: str
    score: float | None = None
    raw_score: float | None = None
    popularity: float | None = None


_decode = msgspec.json.Decoder(Listed).decode


class Items:
    """Decoded as they come, so that a page of a large catalogue is quick, and its vectors are not kept."""

    def __init__(self) -> None:
        self._listed: dict[str, Listed] = {}

    def apply(self, records: Iterable[Pair]) -> None:
        for key, value in records:
            if value is None:
                self._listed.pop(key, None)
            elif key.startswith(ITEM_PREFIX):
                try:
                    self._listed[key] = _decode(value)
                except ValueError as error:
                    raise UnskewError(f"the record {key!r} is unreadable: {error}") from None

    def listed(self) -> list[Listed]:
        return list(self._listed.values())
