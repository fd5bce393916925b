"""Waits for something to happen, rather than for time to pass."""

import time
from collections.abc import Callable

# Only a failure takes this long, so it can be generous to a busy machine.
PATIENCE_SECONDS = 60


def wait_until[T](
    condition: Callable[[], T | None], what: str = "a condition", timeout: float = PATIENCE_SECONDS
) -> T:
    """Returns the first true value of `condition`, or raises TimeoutError."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout:g} s for {what}")
        time.sleep(0.02)
    return value
