"""Turns score records into generations, and never mixes two."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path

import msgspec

from unskew.schemas.errors import NewerFormatError, UnskewError
from unskew.schemas.profiles import Item, User
from unskew.schemas.scores import ITEM_PREFIX, MODEL_KEY, USER_PREFIX, VERSION, ModelRecord, Record
from unskew.serving.scores.generation import Generation

BYTES_AT_ONCE = 1 << 18


class _Header(msgspec.Struct):
    version: int = VERSION
    key: str = ""


class ScoreStore:
    """`current` is the generation of the latest model record. Hold `lock` while reading it."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.current = Generation()
        self._generations: dict[int, Generation] = defaultdict(Generation)

    @classmethod
    def load(cls, out: Path) -> ScoreStore:
        """From a replay's output folder, or its scores file."""
        store, path = cls(), out / "scores.jsonl" if out.is_dir() else out
        try:
            with path.open("rb") as file:
                while lines := file.readlines(BYTES_AT_ONCE):
                    store.apply((_key_of(line), line) for line in lines if not line.isspace())
        except OSError as error:
            raise UnskewError(f"cannot read {path}: {error.strerror}; expected the output of `unskew replay`") from None
        except UnskewError as error:
            raise type(error)(f"{path}: {error}") from None
        if not store._generations or store.current not in store._generations.values():
            raise UnskewError(f"{path} has no model record; expected the output of `unskew replay`")
        return store

    def apply(self, records: Iterable[tuple[str, bytes | None]]) -> None:
        """Takes in keys and values in the topic's order: all of them, or none if one is unreadable."""
        latest, model, gone = dict(records), None, []
        items: dict[int, list[Item]] = defaultdict(list)
        users: dict[int, list[User]] = defaultdict(list)
        for key, value in latest.items():
            if value is None:
                gone.append(key)
            elif key.startswith(ITEM_PREFIX):
                item = _decode(_item, key, value)
                items[item.generation].append(item)
            elif key.startswith(USER_PREFIX):
                user = _decode(_user, key, value)
                users[user.generation].append(user)
            elif key == MODEL_KEY:
                model = _decode(_model, key, value)
        with self.lock:
            if gone:
                self._remove(gone)
            for generation, its_items in items.items():
                self._generations[generation].put_items(its_items)
            for generation, its_users in users.items():
                self._generations[generation].put_users(its_users)
            if model is not None:
                self._adopt(model)

    def _adopt(self, model: ModelRecord) -> None:
        former, self.current = self.current, self._generations[model.generation]
        self.current.model = model
        if former is not self.current:
            # Generations are kept in order of appearance, and those that came before this one are over.
            for generation in list(self._generations):
                if generation == model.generation:
                    break
                del self._generations[generation]

    def _remove(self, keys: list[str]) -> None:
        items, users = ([k.removeprefix(p) for k in keys if k.startswith(p)] for p in (ITEM_PREFIX, USER_PREFIX))
        for generation in self._generations.values():
            generation.remove(items, users)
            if MODEL_KEY in keys:
                generation.model = ModelRecord()


_header = msgspec.json.Decoder(_Header).decode
_item = msgspec.json.Decoder(Item).decode
_user = msgspec.json.Decoder(User).decode
_model = msgspec.json.Decoder(ModelRecord).decode


def _key_of(line: bytes) -> str:
    try:
        return _header(line).key
    except ValueError as error:
        raise UnskewError(f"the line that starts {line[:60]!r} is no score record: {error}") from None


def _decode[Kind: Record](decode: Callable[[bytes], Kind], key: str, value: bytes) -> Kind:
    try:
        try:
            record = decode(value)
        except msgspec.ValidationError:
            _require_format(key, _header(value).version)
            raise
    except ValueError as error:
        raise UnskewError(f"the record {key!r} is unreadable: {error}") from None
    _require_format(key, record.version)
    return record


def _require_format(key: str, version: int) -> None:
    if version > VERSION:
        raise NewerFormatError(
            f"the record {key!r} has format {version}, and this release reads up to {VERSION}: upgrade the reader"
        )
