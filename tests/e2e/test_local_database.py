"""`db`. The home is a 0700 folder, which under root the server's user cannot enter."""

import json
import os
import signal
import socket
from pathlib import Path

import psycopg
import pytest

from devtools.process import Process


@pytest.fixture
def db(penstock):
    def db(*arguments, expect=0, env=None):
        result = penstock("db", *arguments, env=env)
        assert result.returncode == expect, result.stderr
        return result

    yield db
    db("stop")


def query(url, statement):
    with psycopg.connect(url) as connection:
        return connection.execute(statement).fetchone()


def test_it_serves_on_loopback_behind_a_password_and_keeps_its_data(penstock, db):
    racing = [penstock.start("db", "start", "--json") for _ in range(2)]
    assert [each.wait() for each in racing] == [0, 0], [each.stderr for each in racing]
    first, second = (json.loads(each.stdout) for each in racing)
    assert first["port"] == second["port"]
    assert first["was_running"] != second["was_running"]

    url = db("url").stdout.strip()
    password = psycopg.conninfo.conninfo_to_dict(url)["password"]
    assert penstock("secret", "reveal", "DATABASE").stdout.strip() == url
    assert query(
        url,
        "SELECT current_setting('listen_addresses'), current_setting('unix_socket_directories'),"
        " current_setting('server_encoding'), datcollate,"
        " (SELECT array_agg(DISTINCT auth_method) FROM pg_hba_file_rules)"
        " FROM pg_database WHERE datname = current_database()",
    ) == ("127.0.0.1", "", "UTF8", "C", ["scram-sha-256"])
    with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
        psycopg.connect(url, password="wrong")

    db("psql", "-X", "-c", "CREATE TABLE kept AS SELECT 7 AS n")
    db("psql", "-X", "-c", "nonsense", expect=1)
    assert "has stopped" in db("stop").stdout
    assert "not running" in db("stop").stdout
    assert "db start" in db("psql", expect=1).stderr
    again = db("start", "--secret", "SECOND")
    assert query(url, "TABLE kept") == (7,)

    data = Path(first["data"])
    pid = int((data / "postmaster.pid").read_text().split()[0])
    assert os.getsid(pid) == pid
    seen = Path(f"/proc/{pid}/cmdline").read_text() + (data.parent / "postgres.log").read_text()
    assert password not in seen + again.stdout + again.stderr + racing[0].stdout

    db("stop")
    with socket.create_server(("127.0.0.1", first["port"])):
        assert "is taken" in db("start").stderr
    for name in ("DATABASE", "SECOND"):
        assert query(penstock("secret", "reveal", name).stdout.strip(), "TABLE kept") == (7,)


def test_it_recovers_from_a_crash_and_signals_no_stranger(penstock, db, wait_until):
    data = Path(json.loads(db("start", "--json").stdout)["data"])
    db("psql", "-Xc", "CREATE TABLE kept AS SELECT 7 AS n")
    pid, rest = (data / "postmaster.pid").read_text().split("\n", 1)
    os.kill(int(pid), signal.SIGKILL)
    wait_until(lambda: not json.loads(db("url", "--json").stdout)["running"], "the server's end")

    stranger = penstock.enter(Process(["sleep", "600"]))
    (data / "postmaster.pid").write_text(f"{stranger.pid}\n{rest}")
    assert "not running" in db("stop").stdout
    db("start")
    assert db("psql", "-XAtc", "TABLE kept").stdout == "7\n"
    db("stop")
    assert stranger.returncode is None

    (data / "PG_VERSION").write_text("13\n")
    assert "data of Postgres 13" in db("start", expect=1).stderr
    (data.parent / "settings").unlink()
    assert "password" in db("start", expect=1).stderr


def test_it_says_what_stands_in_its_way(penstock, db):
    assert "db start" in db("url", expect=1).stderr
    nowhere = {"PENSTOCK_POSTGRES_BIN": str(penstock.home)}
    assert "cannot find" in db("start", env=nowhere, expect=1).stderr

    other = "postgres://joe@db.example/ledger"
    penstock("secret", "create", "DATABASE", "--value", other)
    assert "--secret NAME" in db("start", expect=1).stderr
    assert penstock("secret", "reveal", "DATABASE").stdout.strip() == other
