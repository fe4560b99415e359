"""Cuts a JSON Lines file into payloads."""

import codecs
import re
from collections.abc import Iterator
from io import BufferedIOBase

import numpy as np

from unskew.columns.arrays import Ints
from unskew.columns.binary_array import BinaryArray
from unskew.schemas.events import MAX_EVENT_BYTES

CHUNK_BYTES = 2 << 20
ONE_DOCUMENT = re.compile(rb'\s*(\[\s*\{\s*"|\{[ \t]*[\r\n]+\s+")')


def json_lines(stream: BufferedIOBase, is_json: bool = True) -> Iterator[tuple[Ints, BinaryArray]]:
    """The lines that are not blank, with their numbers. Of one that is far too long, only the start is kept."""
    number, rest = 1, b""
    block = stream.read(CHUNK_BYTES).removeprefix(codecs.BOM_UTF8)
    if is_json and ONE_DOCUMENT.match(block) and not re.search(rb'\n\{"', block):
        raise ValueError("it is an array or indented JSON, expected one event on each line: `jq -c` writes that")
    while block or rest:
        text, block = rest + block, stream.read(CHUNK_BYTES)
        held = b"\r" * (bool(block) and text.endswith(b"\r"))  # its LF may follow
        if b"\r" in text:
            text = text.removesuffix(held).replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        lines = BinaryArray.of_lines(text if block else text + b"\n")
        rest = text[text.rfind(b"\n") + 1 :][: 8 * MAX_EVENT_BYTES] + held if block else b""
        unsure = np.flatnonzero(lines.data[lines.starts] <= ord(" ")).tolist()
        kept = np.delete(np.arange(len(lines)), [at for at in unsure if not (lines[at] or b"").strip()])
        if len(kept):
            yield number + kept, lines.take(kept)
        number += len(lines)
