"""The PgBouncer behind the tests that claim to work through a pooler."""

import psycopg

from devtools.database import Database


def test_session_state_does_not_outlive_a_transaction(pooler, database):
    with psycopg.connect(pooler.url_for(database.url), autocommit=True) as connection:
        connection.execute("SET work_mem = '77MB'")
        assert connection.execute("SHOW work_mem").fetchone() != ("77MB",)


def test_serves_other_roles(pooler, database):
    database.execute("CREATE ROLE pooled LOGIN PASSWORD 'secret'")
    url = pooler.url_for("postgresql://pooled:secret@" + database.url.split("@")[1])
    assert Database(url).value("SELECT current_user") == "pooled"
