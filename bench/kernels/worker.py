"""A side of a benchmark, in a process that holds its input in memory.

A worker prints a line of JSON about itself when it is ready. Then it answers each line that it
reads with another: the CPU `seconds` that one pass of the work took, and a SHA-256 `digest` of the
rows that it gave, as lines of tab-separated values.
"""

import hashlib
import json
import os
import subprocess
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


def digest_of(rows: Iterable[Iterable[object]]) -> str:
    digest = hashlib.sha256()
    for row in rows:
        digest.update(("\t".join(map(str, row)) + "\n").encode())
    return digest.hexdigest()


class Worker:
    def __init__(self, process: subprocess.Popen[str]) -> None:
        self._process = process
        self.facts = self._read()

    def _read(self) -> dict[str, Any]:
        assert self._process.stdout
        line = self._process.stdout.readline()
        if not line:
            raise RuntimeError(f"a worker ended with status {self._process.wait()}")
        return dict(json.loads(line))

    def ask(self, request: str) -> dict[str, Any]:
        print(request, file=self._process.stdin, flush=True)
        return self._read()

    def side(self, request: str, digest: str) -> Callable[[], float]:
        """Warms the work up, and returns what times it. Its rows must always have this digest."""

        def run() -> float:
            answer = self.ask(request)
            if answer["digest"] != digest:
                raise RuntimeError(f"wrong rows for: {request[:200]}")
            return round(float(answer["seconds"]), 5)

        run()
        return run


@contextmanager
def start_worker(*command: str | Path) -> Iterator[Worker]:
    pipe = subprocess.PIPE
    variables = os.environ | {"ARROW_DEFAULT_MEMORY_POOL": "system"}  # As the program chooses.
    with subprocess.Popen(command, env=variables, stdin=pipe, stdout=pipe, text=True) as process:
        try:
            yield Worker(process)
        finally:
            process.kill()
