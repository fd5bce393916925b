"""Drives headless Chromium through its DevTools protocol, over a pair of pipes."""

import base64
import itertools
import json
import os
import select
import subprocess
import tempfile
from pathlib import Path
from typing import Any, Self

from devtools.waiting import PATIENCE_SECONDS, wait_until

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
    "--no-proxy-server",
]
# Chromium reads commands from descriptor 3, and answers on 4.
WITH_PIPES = 'exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1'


class Browser:
    """One tab. Leaving the `with` block closes it."""

    def __init__(self) -> None:
        self.problems: list[str] = []  # Exceptions of the page's scripts, and breaches of its CSP.
        self._profile = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        flags = [
            "--headless",
            "--remote-debugging-pipe",
            "--hide-scrollbars",
            f"--user-data-dir={self._profile.name}",
            *QUIET,
            *(["--no-sandbox"] if os.geteuid() == 0 else []),  # Root has no other way to start it.
        ]
        self._commands, self._answers, self._process = _start(flags)
        self._unread = b""
        self._ids = itertools.count(1)
        self._session: dict[str, str] = {}

    def __enter__(self) -> Self:
        tab = self._ask("Target.createTarget", url="about:blank")
        self._session = self._ask("Target.attachToTarget", flatten=True, **tab)
        self._ask("Runtime.enable")
        self._ask("Log.enable")
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._commands)  # It ends when its pipe does.
        self._process.wait(PATIENCE_SECONDS)
        os.close(self._answers)
        self._profile.cleanup()

    def open(self, url: str) -> None:
        self._ask("Page.navigate", url=url)

    def set_screen(self, width: int, height: int = 768, dark: bool = False) -> None:
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self._ask("Emulation.setDeviceMetricsOverride", **size)
        scheme = {"name": "prefers-color-scheme", "value": "dark" if dark else "light"}
        self._ask("Emulation.setEmulatedMedia", features=[scheme])

    def evaluate(self, script: str) -> Any:
        answer = self._ask("Runtime.evaluate", expression=script, returnByValue=True)
        if "exceptionDetails" in answer:
            raise RuntimeError(answer["result"].get("description"))
        return answer["result"].get("value")

    def text(self, selector: str = "body") -> str:
        """What a reader sees of the first such element; nothing if there is none."""
        element = f"document.querySelector({json.dumps(selector)})"
        return str(self.evaluate(f"{element}?.innerText ?? {element}?.textContent ?? ''"))

    def wait_for_text(self, selector: str, text: str) -> None:
        try:
            wait_until(lambda: text in self.text(selector), f"'{text}' in {selector}")
        except TimeoutError as error:
            raise TimeoutError(f"{error}; the page says:\n{self.text()}{self.problems}") from None

    def save_picture(self, file: Path) -> None:
        """Of the whole page."""
        whole = self._ask("Page.getLayoutMetrics")["cssContentSize"] | {"scale": 1}
        picture = self._ask("Page.captureScreenshot", clip=whole, captureBeyondViewport=True)
        file.write_bytes(base64.b64decode(picture["data"]))

    def _ask(self, method: str, **params: object) -> Any:
        command = {"id": next(self._ids), "method": method, "params": params, **self._session}
        os.write(self._commands, json.dumps(command).encode() + b"\0")
        while (message := self._receive()).get("id") != command["id"]:
            event = message.get("params", {})
            if "exceptionDetails" in event or event.get("entry", {}).get("source") == "security":
                self.problems.append(json.dumps(event))
        if "error" in message:
            raise RuntimeError(f"{method}: {message['error']}")
        return message["result"]

    def _receive(self) -> Any:
        while b"\0" not in self._unread:
            is_ready = select.select([self._answers], [], [], PATIENCE_SECONDS)[0]
            if not (more := is_ready and os.read(self._answers, 1 << 20)):
                raise RuntimeError("chromium does not answer; is it installed?")
            self._unread += more
        message, self._unread = self._unread.split(b"\0", 1)
        return json.loads(message)


def _start(flags: list[str]) -> tuple[int, int, subprocess.Popen[bytes]]:
    """Returns our ends of the two pipes, and the process."""
    its_commands, commands = os.pipe()
    answers, its_answers = os.pipe()
    command = ["sh", "-c", WITH_PIPES, "sh", *flags]
    process = subprocess.Popen(command, stdin=its_commands, stdout=its_answers)
    os.close(its_commands)
    os.close(its_answers)
    return commands, answers, process
