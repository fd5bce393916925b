"""A program running in the background, with its output captured."""

import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Self

from devtools.waiting import PATIENCE_SECONDS, wait_until


class Process:
    """Starts at once. Leaving the `with` block kills it if it still runs."""

    def __init__(self, command: Sequence[object], env: Mapping[str, str] | None = None) -> None:
        self._name = Path(str(command[0])).name
        # Files, because a pipe that nobody reads would block the program.
        self._folder = tempfile.TemporaryDirectory(prefix="penstock-output-")
        self._stdout = Path(self._folder.name, "stdout")
        self._stderr = Path(self._folder.name, "stderr")
        with self._stdout.open("wb") as stdout, self._stderr.open("wb") as stderr:
            self._child = subprocess.Popen(
                [str(word) for word in command],
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
            )
        self.pid = self._child.pid

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        self._folder.cleanup()

    @property
    def stdout(self) -> str:
        return self._stdout.read_text(errors="replace")

    @property
    def stderr(self) -> str:
        return self._stderr.read_text(errors="replace")

    @property
    def returncode(self) -> int | None:
        """None while it runs."""
        return self._child.poll()

    def wait(self, timeout: float = PATIENCE_SECONDS) -> int:
        return self._child.wait(timeout)

    def terminate(self) -> int:
        """Sends SIGTERM and returns the exit status."""
        self._child.terminate()
        return self.wait()

    def kill(self) -> None:
        self._child.kill()
        self.wait()

    def wait_until[T](self, condition: Callable[[], T | None], what: str = "a condition") -> T:
        """As waiting.wait_until, but gives up once the program has ended, and quotes its log."""

        def check() -> T | None:
            status = self.returncode
            value = condition()
            if not value and status is not None:
                raise RuntimeError(f"{self._name} exited {status} before {what}:\n{self.stderr}")
            return value

        try:
            return wait_until(check, what)
        except TimeoutError as error:
            raise TimeoutError(f"{error}; {self._name} logged:\n{self.stderr}") from None

    def wait_for_log(self, text: str) -> None:
        self.wait_until(lambda: text in self.stderr, f"the log line '{text}'")
