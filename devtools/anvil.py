"""Foundry's anvil, a real EVM node, on loopback."""

import re
from contextlib import ExitStack
from typing import Self

from devtools.node import Node
from devtools.penstock import ROOT
from devtools.process import Process


class Anvil(Node):
    """Runs while in a `with` block."""

    def __init__(self, *flags: object) -> None:
        self._flags = flags
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        # The program itself, not npm's launcher, so that ending the process ends the node.
        programs = list(ROOT.glob("build/node/node_modules/@foundry-rs/anvil-linux-*/bin/anvil"))
        if not programs:
            raise RuntimeError("anvil is not installed; ./dev test installs it")
        command = [programs[0], "--host=127.0.0.1", "--port=0", *self._flags]
        process = self._cleanup.enter_context(Process(command))
        listening = process.wait_until(lambda: re.search(r"Listening on (\S+)\n", process.stdout))
        self.url, self.socket_url = f"http://{listening[1]}", f"ws://{listening[1]}"
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()
