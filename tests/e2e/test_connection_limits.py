"""A pipeline's writers share a bounded number of connections."""

import psycopg
import pytest
from pipelines import Pipeline, sql, table, watchlist

from devtools.database import Database
from devtools.postgres import LocalPostgres

OURS = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'penstock'"


def many_sinks(count, source="chain", **keys):
    return {
        f"t{i}": table(f"t{i}", source, primary_key="id", parallelism=16, **keys)
        for i in range(count)
    }


def most_connections(pipeline, sinks, transforms=None):
    """Runs a job, and watches it from a session of the user's."""
    seen = [0]
    with psycopg.connect(pipeline.database.url, autocommit=True) as watcher:
        run = pipeline.penstock.start("run", pipeline.write(sinks, transforms, job=True))

        def has_ended():
            seen.append(watcher.execute(OURS).fetchone()[0])
            return run.returncode is not None

        run.wait_until(has_ended, "its exit")
    assert run.returncode == 0, run.stderr
    assert "trying again" not in run.stderr
    return max(seen)


@pytest.mark.parametrize("limit", [100, 8])
def test_many_writers_leave_half_of_the_server_free(penstock, devnet, limit):
    with LocalPostgres(fsync=False, settings={"max_connections": limit}) as server:
        databases = [Database(server.create_database()) for _ in range(2)]
        pipeline = Pipeline(penstock, databases[0], devnet("--blocks=30"))
        penstock.secrets["OTHER"] = databases[1].url
        sinks = many_sinks(8, "unlisted")
        for name in list(sinks)[4:]:
            sinks[name]["secret_name"] = "OTHER"
        transforms = {
            "list": watchlist(max_connections=50, cache=True),
            "unlisted": sql("SELECT * FROM chain WHERE NOT dynamic_table_check('list', sender)"),
        }

        # A session that has been closed is still listed for a moment.
        assert most_connections(pipeline, sinks, transforms) <= limit // 2 + 2
        for i, name in enumerate(sinks):
            assert databases[i // 4].transfers(name) == pipeline.all_transfers()


@pytest.mark.parametrize("limited", ["ROLE", "DATABASE"])
def test_the_limit_of_a_role_or_a_database(pipeline, database, limited):
    name = database.value("SELECT current_database()")
    database.execute(
        f"""CREATE ROLE {name} LOGIN PASSWORD 'x'; GRANT ALL ON SCHEMA public TO {name};
            ALTER {limited} {name} CONNECTION LIMIT 6"""
    )
    pipeline.penstock.secrets["DB"] = f"{database.url}?user={name}&password=x"

    most_connections(pipeline, many_sinks(2))
    assert database.transfers("t0") == database.transfers("t1") == pipeline.all_transfers()


def test_sinks_that_wait_for_a_lock_leave_connections_to_the_others(penstock, devnet):
    with LocalPostgres(fsync=False, settings={"max_connections": 20}) as server:
        pipeline = Pipeline(penstock, Database(server.url), devnet("--blocks=3"))
        run = pipeline.start(many_sinks(3))
        pipeline.catch_up(run)
        with psycopg.connect(server.url) as locker:
            locker.execute("LOCK TABLE t0, t1")
            for _ in range(3):
                pipeline.node.mine()
                run.wait_until(
                    lambda: pipeline.database.transfers("t2") == pipeline.all_transfers(), "t2"
                )
            assert "trying again" not in run.stderr
        pipeline.catch_up(run)
        assert pipeline.database.transfers("t0") == pipeline.all_transfers()
