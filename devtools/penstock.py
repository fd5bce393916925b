"""Runs the built program, cut off from the user's own secrets, endpoints and state."""

import os
import tempfile
from collections.abc import Mapping
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import Self

from devtools.process import Process

ROOT = Path(__file__).resolve().parent.parent
PROGRAM = Path(os.environ.get("PENSTOCK_PROGRAM") or ROOT / "build" / "penstock").absolute()


class Penstock:
    """Set `secrets` and `endpoints` first. Leaving the `with` block ends what was started."""

    def __init__(self, program: Path = PROGRAM) -> None:
        self._program = program
        self.secrets: dict[str, str] = {}  # By the name that a pipeline uses.
        self.endpoints: dict[str, str] = {}  # By dataset prefix.
        self.has_chain_cache = True  # Its own, which begins empty.
        self._cleanup = ExitStack()
        self.home = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory()))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def enter[T](self, server: AbstractContextManager[T]) -> T:
        """Keeps something running for as long as the program."""
        return self._cleanup.enter_context(server)

    def __call__(self, *arguments: object, env: Mapping[str, str] | None = None) -> Process:
        """Runs to completion, whatever the exit status."""
        process = self.start(*arguments, env=env)
        process.wait_until(lambda: process.returncode is not None, "its exit")
        return process

    def start(self, *arguments: object, env: Mapping[str, str] | None = None) -> Process:
        """Runs in the background."""
        variables = self.variables() | dict(env or {})
        return self._cleanup.enter_context(Process([self._program, *arguments], variables))

    def start_pipeline(self, file: Path, *flags: str) -> Process:
        """Returns once its tables exist and its start position is stored."""
        process = self.start("run", file, *flags)
        process.wait_for_log("is running")
        return process

    def variables(self) -> dict[str, str]:
        return {
            **{
                key: value
                for key, value in os.environ.items()
                if not key.startswith(("PENSTOCK_", "AWS_"))
            },
            **{f"PENSTOCK_SECRET_{name.upper()}": url for name, url in self.secrets.items()},
            **{f"PENSTOCK_RPC_{prefix.upper()}": url for prefix, url in self.endpoints.items()},
            **({} if self.has_chain_cache else {"PENSTOCK_CACHE_SIZE": "0"}),
            "PENSTOCK_HOME": str(self.home),
            "no_proxy": "127.0.0.1",
        }
