"""One pass over the payloads' bytes, for what the JSON parser does not check."""

import numpy as np

from unskew.columns.arrays import Ints
from unskew.columns.binary_array import BinaryArray
from unskew.columns.loops import compiled
from unskew.schemas.events import MAX_DEPTH, MAX_EVENT_BYTES, MAX_ID_LENGTH

PLAIN, SUSPECT, TOO_DEEP, TOO_LARGE = range(4)
OPENING, CLOSING, QUOTE, BACKSLASH, SPACE, ZERO, NINE, LETTER_U = b'{}"\\ 09u'
STRIDE = 16


def screen(payloads: BinaryArray) -> Ints:
    """A finding for each. One that is SUSPECT is not in braces, or may hold a NUL or a number too long for an id."""
    return _screen(payloads.data, payloads.starts, payloads.sizes)


@compiled
def _screen(data: np.ndarray, starts: Ints, sizes: Ints) -> Ints:
    findings = np.zeros(len(sizes), np.uint8)
    for row in range(len(sizes)):
        payload = data[starts[row] : starts[row] + sizes[row]]
        if len(payload) > MAX_EVENT_BYTES:
            findings[row] = TOO_LARGE
            continue
        brackets, backslashes = np.int32(0), np.int32(0)
        for at in range(len(payload)):
            brackets = np.int32(brackets + ((payload[at] | 32) == OPENING))  # "[" differs from "{" in that bit
            backslashes = np.int32(backslashes + (payload[at] == BACKSLASH))
        if brackets > MAX_DEPTH and _depth(payload) > MAX_DEPTH:
            findings[row] = TOO_DEEP
        elif not _is_in_braces(payload) or (backslashes and _has_nul(payload)) or _may_have_long_number(payload):
            findings[row] = SUSPECT
    return findings


@compiled
def _depth(payload: np.ndarray) -> int:
    depth, deepest, quoted, escaped = 0, 0, False, False
    for byte in payload:
        if byte == QUOTE and not escaped:
            quoted = not quoted
        elif not quoted:
            depth += int((byte | 32) == OPENING) - int((byte | 32) == CLOSING)
            deepest = max(deepest, depth)
        escaped = byte == BACKSLASH and not escaped
    return deepest


@compiled
def _is_in_braces(payload: np.ndarray) -> bool:
    first, last = 0, len(payload) - 1
    while first < last and payload[first] <= SPACE:
        first += 1
    while first < last and payload[last] <= SPACE:
        last -= 1
    return bool(first < last and payload[first] == OPENING and payload[last] == CLOSING)


@compiled
def _has_nul(payload: np.ndarray) -> bool:
    zeros = 0
    for at in range(len(payload) - 1, 0, -1):
        if zeros >= 4 and payload[at] == LETTER_U and payload[at - 1] == BACKSLASH:
            return True
        zeros = zeros + 1 if payload[at] == ZERO else 0
    return False


@compiled
def _may_have_long_number(payload: np.ndarray) -> bool:
    digits = 0
    for at in range(0, len(payload), STRIDE):
        digits = digits + 1 if ZERO <= payload[at] <= NINE else 0
        if digits == MAX_ID_LENGTH // STRIDE:
            return True
    return False
