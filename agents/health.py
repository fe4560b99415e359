"""What a worker knows of itself, and how much memory that leaves for batches."""

import time
from dataclasses import dataclass, field
from typing import Any

from unskew.schemas.biases import Bias

SPARE_BYTES = 520 << 20  # for tables and batches, beside the libraries, the buffers and a margin
BATCHES_BYTES = 320 << 20  # what the three stages hold at once when their batches are full
LEAST_ROOM = 0.3


@dataclass
class Health:
    """What a worker keeps up to date about itself. Only the worker that holds the model has `biases`."""

    ready: bool = False
    beat: float = field(default_factory=time.monotonic)
    cpu_s: dict[str, float] = field(default_factory=dict)
    events: dict[str, int] = field(default_factory=dict)
    lag: dict[tuple[str, int], int] = field(default_factory=dict)
    table_bytes: dict[tuple[str, int], int] = field(default_factory=dict)  # by the partition that each stage reads
    status: dict[str, Any] = field(default_factory=dict)
    biases: list[Bias] = field(default_factory=list)

    @property
    def room(self) -> float:
        """The share of their full size that batches may have, so that with the tables they stay within 1 GiB."""
        table_bytes = sum(list(self.table_bytes.values()))  # a copy, because the stages go on writing
        return min(max((SPARE_BYTES - table_bytes) / BATCHES_BYTES, LEAST_ROOM), 1)
