"""Defines the clock on which the live pipeline waits, so that a test can give it another."""

import time
from collections.abc import Callable
from typing import TypeVar

from kinema4d_ros.core.errors import InputError

Found = TypeVar("Found")

_RETRY_PERIOD_S = 0.02


class Clock:
    """Reads the machine's monotonic time, which goes on when simulated time stands still."""

    def now(self) -> float:
        """Return the time in seconds, from any origin."""
        return time.monotonic()

    def sleep(self, seconds: float) -> None:
        """Let that much time pass."""
        time.sleep(seconds)

    def retry(self, attempt: Callable[[], Found], seconds: float) -> Found:
        """Return what `attempt` gives once it no longer raises InputError, if that is within `seconds`."""
        until = self.now() + seconds
        while True:
            try:
                return attempt()
            except InputError:
                if self.now() > until:
                    raise
            self.sleep(_RETRY_PERIOD_S)
