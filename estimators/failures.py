"""Keeps an estimator that raises from stopping the labels and the erasures."""

import logging
from collections.abc import Callable

from unskew.schemas.biases import Bias
from unskew.schemas.errors import UnskewError

log = logging.getLogger("unskew")

ADVICE = "It failed with {}, and is switched off until the worker restarts. Please report this, with the log."


class Failures(dict[str, str]):
    """The estimators that are switched off, each with its error. Nothing is stored, so a restart tries them again."""

    def attempt[**Arguments, Result](
        self, name: str, work: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Result | None:
        """Gives None if the work raises. Settings that don't fit, and a lack of memory, are no fault of its own."""
        try:
            return work(*args, **kwargs)
        except UnskewError, MemoryError:
            raise
        except Exception as error:
            if name not in self:
                log.exception("%s has failed, and is switched off", name, extra={"estimator": name})
                self[name] = repr(error)[:200]
            return None

    def biases(self) -> list[Bias]:
        return [Bias(name, "all", "unidentified", advice=ADVICE.format(error)) for name, error in self.items()]
