"""Sets up the interpreter and the allocator for a long run of large batches."""

import ctypes
import gc
import mmap
import sys
import threading
import time
from pathlib import Path

TRIM_THRESHOLD, MMAP_THRESHOLD, ARENA_MAX = -1, -3, -8  # glibc's numbers for its options
TRIM_S = 0.5
ROOMY_BYTES = 860 << 20  # with the default tables full, the peak then stays near 1 GiB
IDLE_SHARE = 0.1  # of a core

tight = threading.Event()  # set from passing ROOMY_BYTES until idle below it; batches are smaller meanwhile


def tune_runtime() -> None:
    # Batches hold many objects and no cycles, and a thread that waits for the lock is usually about to send or commit.
    gc.freeze()
    gc.set_threshold(200_000, 20, 100)
    sys.setswitchinterval(0.001)
    libc = ctypes.CDLL(None)
    if hasattr(libc, "malloc_trim"):
        # glibc would keep a heap for each thread, each as large as that thread's largest batch ever.
        for option, value in (ARENA_MAX, 1), (TRIM_THRESHOLD, 128 << 20):
            libc.mallopt(option, value)
        threading.Thread(target=_trim, args=(libc,), name="trim", daemon=True).start()


def _trim(libc: ctypes.CDLL) -> None:
    """A busy worker with room to spare keeps what it frees: taking it back would cost a fault for each page."""
    while True:
        libc.mallopt(MMAP_THRESHOLD, 2 << 20 if tight.is_set() else 24 << 20)
        before = time.process_time()
        time.sleep(TRIM_S)
        resident = int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE
        is_idle = time.process_time() - before < IDLE_SHARE * TRIM_S
        if resident > ROOMY_BYTES:
            tight.set()
        elif is_idle:
            tight.clear()
        if tight.is_set() or is_idle:
            libc.malloc_trim(0)
