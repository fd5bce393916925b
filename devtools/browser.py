"""Loads a page in headless Chromium."""

import os
import subprocess
import tempfile
from pathlib import Path

from devtools.waiting import PATIENCE_SECONDS

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
    "--no-proxy-server",
]


def render(url: str, screenshot: Path | None = None, dark: bool = False) -> str:
    """Returns the page as its script has left it, or saves a picture of that."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        command = [
            "chromium",
            "--headless",
            *QUIET,
            *(["--no-sandbox"] if os.geteuid() == 0 else []),  # Root has no other way to start it.
            f"--user-data-dir={profile}",
            f"--blink-settings=preferredColorScheme={0 if dark else 1}",
            "--virtual-time-budget=1500",
            "--window-size=1160,730",
            "--hide-scrollbars",
            f"--screenshot={screenshot}" if screenshot else "--dump-dom",
            url,
        ]
        return subprocess.run(
            command, capture_output=True, text=True, check=True, timeout=PATIENCE_SECONDS
        ).stdout
