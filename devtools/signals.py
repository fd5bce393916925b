"""Lets `with` blocks clean up when the program is told to stop."""

import signal
from types import FrameType

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def exit_on_stop_signals() -> None:
    """Turns the first such signal into SystemExit, and ignores later ones while cleaning up."""

    def leave(number: int, _: FrameType | None) -> None:
        for later in STOP_SIGNALS:
            signal.signal(later, signal.SIG_IGN)
        raise SystemExit(128 + number)

    for number in STOP_SIGNALS:
        signal.signal(number, leave)
