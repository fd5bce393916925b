"""A throwaway Postgres server, started from the programs in PENSTOCK_POSTGRES_BIN or on PATH."""

import os
import secrets
import shutil
import signal
import subprocess
from collections.abc import Mapping
from typing import Self

import psycopg
from psycopg import sql

from devtools.server import ServerFolder, free_port

USER = "penstock"


class LocalPostgres:
    """Listens on loopback TCP only, with a generated password, and leaves no files behind.

    `settings` are read at each start. With `standby_of`, it streams from that server.
    """

    def __init__(
        self,
        *,
        fsync: bool = True,
        settings: Mapping[str, object] | None = None,
        standby_of: "LocalPostgres | None" = None,
    ) -> None:
        self.settings = {"fsync": "on" if fsync else "off", **(settings or {})}
        self.password: str = standby_of.password if standby_of else secrets.token_hex(16)
        self.port = 0
        self._primary = standby_of
        self._server: subprocess.Popen[bytes] | None = None
        self._databases_created = 0

    def __enter__(self) -> Self:
        self.folder = ServerFolder("postgres")
        try:
            if self._primary:
                self._copy(self._primary)
            else:
                self._initialise()
            self.port = free_port()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop(immediate=True)
        self.folder.remove()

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
        settings |= {"unix_socket_directories": "", **self.settings}
        options = [f"--{name}={value}" for name, value in settings.items()]
        self._server = self.folder.spawn(_program("postgres"), "-D", "data", *options)
        self.folder.wait_until_serving(self._server, self.url)

    def stop(self, *, immediate: bool = False) -> None:
        """Ends every session. `immediate` skips the checkpoint, as a crash would."""
        if self._server:
            self._server.send_signal(signal.SIGQUIT if immediate else signal.SIGINT)
            self._server.wait()
            self._server = None

    def _url_of(self, database: str) -> str:
        return f"postgresql://{USER}:{self.password}@127.0.0.1:{self.port}/{database}"

    def _initialise(self) -> None:
        password_file = self.folder.write("password", self.password)
        options = ["--pgdata=data", f"--username={USER}", "--pwfile=password", "--no-sync"]
        options += ["--auth=scram-sha-256", "--encoding=UTF8", "--locale=C"]
        self.folder.run(_program("initdb"), *options)
        password_file.unlink()

    def _copy(self, primary: "LocalPostgres") -> None:
        options = ["--pgdata=data", "--write-recovery-conf", "--checkpoint=fast", "--no-sync"]
        options += ["--host=127.0.0.1", f"--port={primary.port}", f"--username={USER}"]
        self.folder.run(_program("pg_basebackup"), *options, env={"PGPASSWORD": self.password})


def _program(name: str) -> str:
    path = shutil.which(name, path=os.environ.get("PENSTOCK_POSTGRES_BIN"))
    if path is None:
        raise RuntimeError(f"{name} is not in PENSTOCK_POSTGRES_BIN or on PATH; use ./dev exec")
    return os.path.abspath(path)
