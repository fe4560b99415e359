"""Keeps what the page shows up to date, in a thread."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator

from unskew.schemas.errors import UnskewError
from unskew.schemas.settings import Settings
from unskew.serving.dashboard.items import Items
from unskew.serving.dashboard.page import render
from unskew.serving.status.overview import Overview
from unskew.streams.follower import Follower

EVERY_S = 2
SAMPLES = 300
UNWATCHED_S = 60


class Sampler:
    """`overviews` connects, and then gives the present state each time that it is asked.

    The scores topic is busy, so it is followed only while somebody has the page open.
    """

    def __init__(self, settings: Settings, overviews: Callable[[], Iterator[Overview]]) -> None:
        self._settings, self._overviews = settings, overviews
        self._overview, self._problem = Overview(), "Connecting to Kafka."
        self._rates: deque[tuple[float, float]] = deque(maxlen=SAMPLES)
        self._scores: Follower[Items] | None = None
        self._viewed_at, self._viewing = 0.0, threading.Lock()
        self.thread = threading.Thread(target=self._run, name="sampler", daemon=True)
        self.thread.start()

    @property
    def is_current(self) -> bool:
        return not self._problem

    def page(self) -> str:
        with self._viewing:
            self._viewed_at = time.monotonic()
            scores = self._scores = self._scores or Follower(self._settings, "scores", Items)
            while scores.behind_s is None and not scores.problem and time.monotonic() - self._viewed_at < 1:
                time.sleep(0.02)
            items = None if scores.behind_s is None else scores.copy.listed()
            return render(self._overview, list(self._rates), items, self._problem)

    def _run(self) -> None:
        while True:
            try:
                for overview in self._overviews():
                    self._take(overview)
                    time.sleep(EVERY_S)
            except UnskewError as error:
                self._problem = f"These figures are not current: {error}"
                time.sleep(EVERY_S)

    def _take(self, overview: Overview) -> None:
        if (rate := overview.rate_since(self._overview)) is not None:
            self._rates.append((time.monotonic(), rate))
        elif not overview.workers:
            self._rates.append((time.monotonic(), 0))
        self._overview, self._problem = overview, ""
        with self._viewing:
            if self._scores and time.monotonic() - self._viewed_at > UNWATCHED_S:
                self._scores.close()
                self._scores = None
