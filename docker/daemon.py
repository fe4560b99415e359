"""A background process that a later command can find and stop."""

import fcntl
import json
import os
import signal
import subprocess
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

STOP_TIMEOUT_S = 20


def wait_until(condition: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.1)
    return True


class Daemon:
    """The process holds a lock on its record for as long as it lives, so a reused process id is never taken for it."""

    def __init__(self, folder: Path, name: str) -> None:
        self.record, self.log = folder / f"{name}.json", folder / f"{name}.log"

    def start(self, command: list[str], port: int, variables: Mapping[str, str] = {}) -> None:
        with self.record.open("a") as record, self.log.open("wb") as log:
            fcntl.flock(record, fcntl.LOCK_EX | fcntl.LOCK_NB)
            record.truncate(0)
            process = subprocess.Popen(
                command,
                env={**os.environ, **variables},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[record.fileno()],
                start_new_session=True,
            )
            json.dump({"pid": process.pid, "port": port}, record)

    def is_running(self) -> bool:
        try:
            with self.record.open() as record:
                fcntl.flock(record, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except FileNotFoundError:
            pass
        return False

    def noted(self, key: str) -> int:
        return int(json.loads(self.record.read_text())[key])

    def stop(self) -> None:
        for request in signal.SIGTERM, signal.SIGKILL:
            if self.is_running():
                with suppress(ProcessLookupError):
                    os.kill(self.noted("pid"), request)
                wait_until(lambda: not self.is_running(), STOP_TIMEOUT_S)
