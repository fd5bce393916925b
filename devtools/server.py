"""What throwaway servers share: a private folder, a free port, and an owner other than root."""

import os
import pwd
import re
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import psycopg

from devtools.waiting import PATIENCE_SECONDS


class ServerFolder:
    """Holds a server's files and its log. Postgres and PgBouncer both refuse to run as root."""

    def __init__(self, name: str) -> None:
        self._owner = pwd.getpwnam("nobody") if os.geteuid() == 0 else None
        # Root's TMPDIR may be a folder that `nobody` cannot enter.
        parent = "/tmp" if self._owner else None
        self.path = Path(tempfile.mkdtemp(prefix=f"penstock-{name}-", dir=parent))
        self._hand_over(self.path)

    def remove(self) -> None:
        shutil.rmtree(self.path)

    def write(self, name: str, text: str) -> Path:
        """Makes a file that only the server can read."""
        file = self.path / name
        file.touch(mode=0o600)
        file.write_text(text)
        self._hand_over(file)
        return file

    def spawn(
        self, program: str, *arguments: str, env: Mapping[str, str] | None = None
    ) -> subprocess.Popen[bytes]:
        identity: dict[str, Any] = {}
        if self._owner:
            identity = {"user": self._owner.pw_uid, "group": self._owner.pw_gid, "extra_groups": []}
        with (self.path / "log").open("ab") as log:
            return subprocess.Popen(
                [program, *arguments],
                cwd=self.path,
                env={"PATH": os.defpath, "LC_ALL": "C", "TZ": "UTC", **(env or {})},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                # Ctrl-C must not take the database away from programs that are still flushing.
                process_group=0,
                **identity,
            )

    def run(self, program: str, *arguments: str, env: Mapping[str, str] | None = None) -> None:
        with self.spawn(program, *arguments, env=env) as child:
            try:
                if child.wait() != 0:
                    raise self._failure(f"{program} failed")
            finally:
                child.terminate()
                child.wait()

    def wait_until_serving(self, server: subprocess.Popen[bytes], url: str) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while server.poll() is None and time.monotonic() < deadline:
            try:
                psycopg.connect(url, connect_timeout=2).close()
            except psycopg.OperationalError:
                time.sleep(0.02)
            else:
                return
        raise self._failure("the server did not start")

    def _hand_over(self, path: Path) -> None:
        if self._owner:
            os.chown(path, self._owner.pw_uid, self._owner.pw_gid)

    def _failure(self, what: str) -> RuntimeError:
        return RuntimeError(f"{what}:\n{(self.path / 'log').read_text(errors='replace')}")


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def with_port(url: str, port: int) -> str:
    """The same user and database, behind another port of this machine."""
    return re.sub(r"@127\.0\.0\.1:\d+/", f"@127.0.0.1:{port}/", url, count=1)
