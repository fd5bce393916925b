"""The throwaway Postgres that the tests, the demo and the benchmark stand on."""

import tempfile
from pathlib import Path

import psycopg
import pytest

from devtools.database import Database
from devtools.postgres import LocalPostgres


def test_survives_a_crash_and_leaves_nothing_behind(tmp_path, monkeypatch):
    private = tmp_path / "private folder"
    private.mkdir(mode=0o700)
    monkeypatch.chdir(private)
    monkeypatch.setenv("HOME", str(private))
    monkeypatch.setattr(tempfile, "tempdir", str(private))

    with LocalPostgres(fsync=False) as postgres:
        database = Database(postgres.create_database())
        database.execute("CREATE TABLE kept AS SELECT 7")
        data = Path(database.value("SHOW data_directory"))

        postgres.stop(immediate=True)
        with pytest.raises(psycopg.OperationalError):
            database.rows("TABLE kept")
        postgres.start()

        assert database.rows("TABLE kept") == [(7,)]
    assert not data.parent.exists()


def test_needs_the_password(postgres):
    with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
        psycopg.connect(postgres.url, password="wrong")
