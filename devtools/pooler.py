"""A throwaway PgBouncer in transaction mode, in front of a LocalPostgres."""

import shutil
from contextlib import ExitStack
from typing import Self

from devtools import apt
from devtools.postgres import USER, LocalPostgres
from devtools.server import ServerFolder, free_port, with_port

# Every transaction ends with DISCARD ALL, so relying on session state fails always, not by chance.
CONFIGURATION = """
[databases]
* = host=127.0.0.1 port={server_port} auth_user={user}

[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = users
pool_mode = transaction
default_pool_size = 8
server_round_robin = 1
server_reset_query_always = 1
server_idle_timeout = 5
server_login_retry = 1
"""
# The libraries that a minimal Debian or Ubuntu lacks. Their names vary with the release.
LIBRARY_PREFIXES = ("libevent", "libc-ares", "libcares")


class LocalPooler:
    """Serves every database and role of `server`, on loopback."""

    def __init__(self, server: LocalPostgres) -> None:
        self._server = server
        self.port = 0

    def __enter__(self) -> Self:
        program, variables = _find_pgbouncer()
        with ExitStack() as cleanup:
            folder = ServerFolder("pooler")
            cleanup.callback(folder.remove)
            self.port = free_port()
            folder.write("users", f'"{USER}" "{self._server.password}"\n')
            folder.write(
                "pooler.ini",
                CONFIGURATION.format(server_port=self._server.port, user=USER, port=self.port),
            )
            pooler = cleanup.enter_context(folder.spawn(program, "pooler.ini", env=variables))
            cleanup.callback(pooler.kill)
            folder.wait_until_serving(pooler, self.url_for(self._server.url))
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def url_for(self, database_url: str) -> str:
        return with_port(database_url, self.port)


def _find_pgbouncer() -> tuple[str, dict[str, str]]:
    """The program, and the variables that it needs. conda-forge does not have it."""
    if installed := shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin"):
        return installed, {}
    folder = apt.unpacked("pgbouncer", LIBRARY_PREFIXES)
    libraries = {str(file.parent) for file in folder.rglob("lib*.so*")}
    return str(folder / "usr/sbin/pgbouncer"), {"LD_LIBRARY_PATH": ":".join(libraries)}
