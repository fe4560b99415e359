"""`unskew worker`"""

from unskew.agents.worker.runtime import tune_libraries
from unskew.cli.options import Config


def worker(config: Config = None) -> None:
    """Run one worker. It creates the topics that are missing."""
    tune_libraries()
    from unskew.agents.worker.process import run_worker
    from unskew.schemas.settings.loading import load_settings

    run_worker(load_settings(config))
