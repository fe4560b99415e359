"""`unskew worker`"""

from unskew.cli.options import Config
from unskew.streams.runtime import tune_libraries


def worker(config: Config = None) -> None:
    """Run one worker. It creates the topics that are missing."""
    tune_libraries()
    from unskew.schemas.settings.loading import load_settings
    from unskew.streams.worker import run_worker

    run_worker(load_settings(config))
