"""ClickHouse for tests: the real engine (chdb) behind an HTTP adapter, or a server of your own."""

import base64
import fcntl
import json
import os
import secrets
import shutil
import subprocess
import tempfile
from contextlib import ExitStack, closing
from http.client import HTTPConnection, HTTPSConnection
from pathlib import Path
from typing import Any, Self
from urllib.parse import unquote, urlencode, urlsplit

from devtools.process import Process
from devtools.waiting import PATIENCE_SECONDS

ADAPTER = Path(__file__).parent / "chdb"


class ClickHouse:
    """One database. `url` is the value of its secret."""

    def __init__(self, url: str) -> None:
        self.url = url
        self.name = urlsplit(url).path.strip("/") or "default"

    def execute(self, statement: str, **settings: object) -> str:
        parts = urlsplit(self.url)
        login = f"{unquote(parts.username or 'default')}:{unquote(parts.password or '')}"
        headers = {"Authorization": "Basic " + base64.b64encode(login.encode()).decode()}
        query = urlencode({"database": self.name, "wait_end_of_query": 1, **settings})
        connect = HTTPSConnection if parts.scheme == "https" else HTTPConnection
        with closing(connect(parts.netloc.rpartition("@")[2], timeout=PATIENCE_SECONDS)) as http:
            http.request("POST", f"/?{query}", statement.encode(), headers)
            reply = http.getresponse()
            text = reply.read().decode(errors="replace")
        if reply.status != 200:
            raise RuntimeError(text)
        return text

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        """Integers of any width are ints; decimals and times are text."""
        text = self.execute(
            query,
            default_format="JSONCompactEachRow",
            output_format_json_quote_64bit_integers=0,
            output_format_json_quote_decimals=1,
        )
        return [tuple(json.loads(line)) for line in text.split("\n") if line]

    def has_table(self, name: str) -> bool:
        return (name,) in self.rows("SHOW TABLES")


class ClickHouseServer:
    """The server that PENSTOCK_TEST_CLICKHOUSE names, or else a throwaway one on loopback."""

    def __enter__(self) -> Self:
        with ExitStack() as cleanup:
            self._url = os.environ.get("PENSTOCK_TEST_CLICKHOUSE") or _start_adapter(cleanup)
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def create_database(self) -> ClickHouse:
        name = f"penstock_test_{secrets.token_hex(6)}"
        ClickHouse(self._url).execute(f"CREATE DATABASE {name}")
        return ClickHouse(urlsplit(self._url)._replace(path=f"/{name}").geturl())

    def drop_database(self, database: ClickHouse) -> None:
        ClickHouse(self._url).execute(f"DROP DATABASE IF EXISTS {database.name}")


def _start_adapter(cleanup: ExitStack) -> str:
    login = f"tester:{secrets.token_hex(12)}"
    folder = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="penstock-chdb-"))
    variables = {**os.environ, "NODE_PATH": str(_install_chdb()), "LOGIN": login, "TZ": "UTC"}
    adapter = cleanup.enter_context(Process(["node", ADAPTER / "server.cjs", folder], variables))
    adapter.wait_until(lambda: "\n" in adapter.stdout, "its port")
    return f"http://{login}@127.0.0.1:{int(adapter.stdout)}"


def _install_chdb() -> Path:
    """It takes 550 MB, so it is kept beside the tools, which checkouts share."""
    folder = Path(os.environ["PENSTOCK_ENV"]).parent / "chdb"
    folder.mkdir(exist_ok=True)
    wanted, installed = ADAPTER / "package.json", folder / "installed.json"
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not installed.exists() or installed.read_text() != wanted.read_text():
            shutil.copy(wanted, folder)
            flags = ["--no-package-lock", "--no-audit", "--no-fund", "--loglevel=error"]
            subprocess.run(["npm", "install", "--prefix", folder, *flags], check=True)
            shutil.copy(wanted, installed)
    return folder / "node_modules"
