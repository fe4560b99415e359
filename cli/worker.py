"""`unskew worker`"""

import os

from unskew.cli.options import Config


def worker(config: Config = None) -> None:
    """Run one worker. It creates the topics that are missing."""
    # Read as Polars and NumPy load. One would keep freed batches for each thread, and the other round up each column.
    os.environ.setdefault("_RJEM_MALLOC_CONF", "narenas:1,muzzy_decay_ms:0")
    os.environ.setdefault("POLARS_MAX_THREADS", "1")  # the stages have threads of their own
    os.environ.setdefault("NUMPY_MADVISE_HUGEPAGE", "0")
    from unskew.schemas.settings.loading import load_settings
    from unskew.streams.worker import run_worker

    run_worker(load_settings(config))
