"""Randomises a share of a ranker's lists. It needs only the standard library, and docs/ranking.md specifies it."""

import hashlib
import secrets
from collections.abc import Iterator, Sequence
from itertools import count
from typing import Literal

Groups = list[list[int]]


def shuffle[T](
    items: Sequence[T],
    key: str | int | None = None,
    *,
    share: float = 0.05,
    method: Literal["top", "fairpairs", "randpair"] = "top",
    depth: int = 10,
    first_slot: int = 1,
) -> tuple[list[T], Groups]:
    """The items in the order to show, and the `shuffled` value to log, which is empty for a list left alone.

    `key` decides every draw, so it must differ from list to list: pass the impression id, or nothing.

    >>> shuffle("abcde", "list-1", share=1, depth=3)
    (['b', 'c', 'a', 'd', 'e'], [[1, 2, 3]])
    """
    if not 0 <= share <= 1:
        raise ValueError(f"share is {share}, expected from 0 to 1")
    if method not in ("top", "fairpairs", "randpair"):
        raise ValueError(f"method is {method!r}, expected top, fairpairs or randpair")
    if depth < 2 or first_slot < 1:
        raise ValueError(f"depth is {depth} and first_slot {first_slot}, expected at least 2 and at least 1")
    shown, depth = list(items), min(depth, len(items))
    draws = _draws(secrets.token_hex(16) if key in (None, "") else str(key))
    if depth < 2 or next(draws) >= share * 2**48:
        return shown, []
    groups = _groups(method, depth, next(draws))
    for group in groups:
        for last in range(len(group) - 1, 0, -1):
            a, b = group[last], group[next(draws) % (last + 1)]
            shown[a], shown[b] = shown[b], shown[a]
    return shown, [[first_slot + place for place in group] for group in groups]


def _draws(key: str) -> Iterator[int]:
    """Whole numbers of 48 bits, which any language holds exactly."""
    return (int.from_bytes(hashlib.sha256(f"{key}:{n}".encode()).digest()[:6]) for n in count())


def _groups(method: str, depth: int, draw: int) -> Groups:
    if method == "randpair":
        return [[0, 1 + draw % (depth - 1)]]
    if method == "fairpairs":
        return [[place, place + 1] for place in range(draw % 2 if depth > 2 else 0, depth - 1, 2)]
    return [list(range(depth))]
