"""One worker process: its folder, its signals, and what it does after a failure."""

import asyncio
import contextlib
import fcntl
import itertools
import logging
import os
import shutil
import signal
import sys
import time
from pathlib import Path
from typing import NoReturn

import aiokafka.errors
import kafka.errors

from unskew.agents.health import Health
from unskew.agents.worker.logs import log_as_json
from unskew.agents.worker.monitor import start_monitor
from unskew.agents.worker.runtime import tune_interpreter
from unskew.agents.worker.supervisor import Supervisor
from unskew.schemas.errors import UnskewError
from unskew.schemas.settings import Settings
from unskew.streams.checkpoint import BadRestore, Superseded
from unskew.streams.clients import Unreachable
from unskew.streams.topics import Topic, ensure_topics

log = logging.getLogger("unskew")

DRAIN_S = 8
RESTARTED = "RESTARTED_AFTER"  # the variable by which a worker knows that it has run before, and what ended that run
PASSING = (Superseded, TimeoutError, ConnectionError, aiokafka.errors.KafkaError, kafka.errors.KafkaError)


def run_worker(settings: Settings) -> NoReturn:
    """Never returns: library threads can outlive a failure, so the process ends or replaces itself.

    Trouble with the cluster passes, so then it starts again from what was committed. Anything else stops it.
    """
    tune_interpreter()
    log_as_json(settings)
    folder = _free_folder(Path(settings.data_dir))
    health = Health()
    start_monitor(settings, health)
    topics = _topics(settings)
    try:
        asyncio.new_event_loop().run_until_complete(_serve(settings, topics, folder, health))
    except UnskewError as error:
        log.error("stopping: %s", error)
        os._exit(2)
    except PASSING as error:
        _restart(error)
    except BadRestore as error:
        shutil.rmtree(folder / "tables" / settings.name)
        if os.environ.get(RESTARTED) != BadRestore.__name__:
            _restart(error)
        log.error("stopping: %s, even on an empty disk: rebuild the state", error)
        os._exit(70)
    except Exception:
        log.exception("stopping; nothing since the last checkpoint was committed")
        os._exit(70)
    log.info("stopped")
    os._exit(0)


async def _serve(settings: Settings, topics: dict[str, Topic], folder: Path, health: Health) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    supervisor = Supervisor(settings, topics, folder, health)
    supervisor.start()
    supervisor.failure.add_done_callback(lambda _: stop.set())
    await stop.wait()
    if supervisor.failure.done():
        supervisor.failure.result()
    # Whatever is not committed in time is done again by the next owner.
    await asyncio.wait([asyncio.ensure_future(supervisor.stop())], timeout=DRAIN_S)


def _free_folder(data_dir: Path) -> Path:
    """The first that no other worker has. The lock ends with the process."""
    for number in itertools.count():
        folder = data_dir.resolve() / f"worker-{number}"
        try:
            folder.mkdir(0o700, parents=True, exist_ok=True)
            lock = os.open(folder / "lock", os.O_CREAT | os.O_RDWR, 0o600)
        except OSError as error:
            raise UnskewError(f"cannot write to the data folder {data_dir}: {error.strerror}") from error
        with contextlib.suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            break
        os.close(lock)
    return folder


def _topics(settings: Settings) -> dict[str, Topic]:
    """A cluster that has never answered is probably misconfigured. One that has is waited for."""
    while True:
        try:
            return ensure_topics(settings)
        except (Unreachable, kafka.errors.KafkaError) as error:
            if isinstance(error, Unreachable) and RESTARTED not in os.environ:
                raise
            log.warning("waiting for Kafka: %s", error)
            time.sleep(1)


def _restart(error: Exception) -> NoReturn:
    log.warning("starting again from the last checkpoint after %r", error)
    os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | {RESTARTED: type(error).__name__})
