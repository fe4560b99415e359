"""Sets up the interpreter and the allocator for a long run of large batches."""

import ctypes
import gc
import sys
import threading
import time

TRIM_THRESHOLD, MMAP_THRESHOLD, ARENA_MAX = -1, -3, -8  # glibc's numbers for its options
TRIM_S = 2000


def tune_runtime() -> None:
    # Batches hold many objects and no cycles, and a thread that waits for the lock is usually about to send or commit.
    gc.freeze()
    gc.set_threshold(200_000, 20, 100)
    sys.setswitchinterval(float(__import__("os").environ.get("SW", 0.001)))
    libc = ctypes.CDLL(None)
    if hasattr(libc, "malloc_trim"):
        # glibc would keep a heap for each thread, each as large as that thread's largest batch ever.
        for option, value in (ARENA_MAX, 1), (MMAP_THRESHOLD, 32 << 20), (TRIM_THRESHOLD, 512 << 20):
            libc.mallopt(option, value)
        threading.Thread(target=_trim, args=(libc,), name="trim", daemon=True).start()


def _trim(libc: ctypes.CDLL) -> None:
    while True:
        time.sleep(TRIM_S)
        libc.malloc_trim(0)
