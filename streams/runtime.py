"""Sets up the interpreter and the allocator for a long run of large batches."""

import ctypes
import gc
import mmap
import sys
import threading
import time
from pathlib import Path

TRIM_THRESHOLD, MMAP_THRESHOLD, ARENA_MAX = -1, -3, -8  # glibc's numbers for its options
TRIM_S = 1
ROOMY_BYTES, CROWDED_BYTES = 800 << 20, 870 << 20  # so that the default tables and their batches fit 1 GiB
IDLE_SHARE = 0.1  # of a core

tight = threading.Event()  # set while the worker is past ROOMY_BYTES, and gathers smaller batches


def tune_runtime() -> None:
    # Batches hold many objects and no cycles, and a thread that waits for the lock is usually about to send or commit.
    gc.freeze()
    gc.set_threshold(200_000, 20, 100)
    sys.setswitchinterval(0.001)
    libc = ctypes.CDLL(None)
    if hasattr(libc, "malloc_trim"):
        # glibc would keep a heap for each thread, each as large as that thread's largest batch ever.
        for option, value in (ARENA_MAX, 1), (MMAP_THRESHOLD, 24 << 20), (TRIM_THRESHOLD, 128 << 20):
            libc.mallopt(option, value)
        threading.Thread(target=_trim, args=(libc,), name="trim", daemon=True).start()


def _trim(libc: ctypes.CDLL) -> None:
    """A busy worker with room to spare keeps what it frees: taking it back would cost a fault for each page."""
    while True:
        before = time.process_time()
        time.sleep(TRIM_S)
        resident = int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE
        (tight.set if resident > ROOMY_BYTES else tight.clear)()
        if resident > CROWDED_BYTES or time.process_time() - before < IDLE_SHARE * TRIM_S:
            libc.malloc_trim(0)
