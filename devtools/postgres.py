"""A throwaway Postgres server, started from the programs on PATH."""

import os
import pwd
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any, Self

import psycopg
from psycopg import sql

USER = "penstock"
START_TIMEOUT_SECONDS = 60


class LocalPostgres:
    """Listens on loopback TCP only, with a generated password, and leaves no files behind."""

    def __init__(self, *, fsync: bool = True) -> None:
        self._fsync = fsync
        self._password = secrets.token_hex(16)
        # Postgres refuses to run as root.
        self._owner = pwd.getpwnam("nobody") if os.geteuid() == 0 else None
        self._server: subprocess.Popen[bytes] | None = None
        self._databases_created = 0
        self.port = 0

    def __enter__(self) -> Self:
        # Root's TMPDIR may be a folder that `nobody` cannot enter.
        parent = "/tmp" if self._owner else None
        self._folder = Path(tempfile.mkdtemp(prefix="penstock-postgres-", dir=parent))
        try:
            self._initialise()
            self.port = _free_port()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop(immediate=True)
        shutil.rmtree(self._folder)

    @property
    def url(self) -> str:
        """The address of the database `postgres`, for a superuser."""
        return self._url_of("postgres")

    def create_database(self) -> str:
        """Creates an empty database and returns its address."""
        self._databases_created += 1
        name = f"scratch_{self._databases_created}"
        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute(sql.SQL("CREATE DATABASE {}").format(sql.Identifier(name)))
        return self._url_of(name)

    def start(self) -> None:
        """Returns once the server takes connections. After stop(), keeps the port and the data."""
        if self._server:
            return
        settings = {"listen_addresses": "127.0.0.1", "port": self.port}
        settings |= {"unix_socket_directories": "", "fsync": "on" if self._fsync else "off"}
        self._server = self._spawn(
            "postgres", "-D", "data", *(f"--{name}={value}" for name, value in settings.items())
        )
        deadline = time.monotonic() + START_TIMEOUT_SECONDS
        while self._server.poll() is None and time.monotonic() < deadline:
            try:
                psycopg.connect(self.url, connect_timeout=2).close()
            except psycopg.OperationalError:
                time.sleep(0.05)
            else:
                return
        raise self._failure("Postgres did not start")

    def stop(self, *, immediate: bool = False) -> None:
        """Ends every session. `immediate` skips the checkpoint, as a crash would."""
        if self._server:
            self._server.send_signal(signal.SIGQUIT if immediate else signal.SIGINT)
            self._server.wait()
            self._server = None

    def _url_of(self, database: str) -> str:
        return f"postgresql://{USER}:{self._password}@127.0.0.1:{self.port}/{database}"

    def _initialise(self) -> None:
        password_file = self._folder / "password"
        password_file.write_text(self._password)
        if self._owner:
            for path in (password_file, self._folder):
                os.chown(path, self._owner.pw_uid, self._owner.pw_gid)
        options = ["--pgdata=data", f"--username={USER}", "--pwfile=password", "--no-sync"]
        options += ["--auth=scram-sha-256", "--encoding=UTF8", "--locale=C"]
        with self._spawn("initdb", *options) as initdb:
            try:
                if initdb.wait() != 0:
                    raise self._failure("initdb failed")
            finally:
                initdb.terminate()
                initdb.wait()
        password_file.unlink()

    def _spawn(self, program: str, *arguments: str) -> subprocess.Popen[bytes]:
        path = shutil.which(program)
        if path is None:
            raise RuntimeError(f"{program} is not on PATH; run this through ./dev exec")
        identity: dict[str, Any] = {}
        if self._owner:
            identity = {"user": self._owner.pw_uid, "group": self._owner.pw_gid, "extra_groups": []}
        with (self._folder / "log").open("ab") as log:
            return subprocess.Popen(
                [path, *arguments],
                cwd=self._folder,
                env={"PATH": os.defpath, "LC_ALL": "C", "TZ": "UTC"},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                # Ctrl-C must not take the database away from programs that are still flushing.
                process_group=0,
                **identity,
            )

    def _failure(self, what: str) -> RuntimeError:
        return RuntimeError(f"{what}:\n{(self._folder / 'log').read_text(errors='replace')}")


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
