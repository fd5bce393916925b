"""A new table that gets its primary key only after a flood of final rows."""

import psycopg
import pytest
from pipelines import Pipeline, dataset, sql, table

from devtools.database import Database
from devtools.proxy import Proxy

PUT_OFF = "gets its primary key after its first fill"
WHOLE = [("transfers_pkey", "PRIMARY KEY (id)")]
PENDING = [("_penstock_pending_key", "CHECK ((id IS NOT NULL))")]
# Each commit has 200 blocks, however busy the machine is.
FLOODED = {"primary_key": "id", "batch_size": 20_000, "batch_flush_interval": "1m"}
FINAL = {"chain": dataset(end_block=600)}


@pytest.fixture
def dense(penstock, database, devnet):
    return Pipeline(penstock, database, devnet("--blocks=700", "--transfers-per-block=100"))


def constraints(database):
    return database.rows(
        """SELECT conname, pg_get_constraintdef(oid) FROM pg_constraint
           WHERE conrelid = 'transfers'::regclass AND contype <> 'n'"""
    )


def is_whole(database, node, last_block=600):
    indexes = database.rows("SELECT indexname FROM pg_indexes WHERE tablename = 'transfers'")
    ids = database.rows("SELECT id FROM transfers ORDER BY block_number, log_index")
    assert (constraints(database), indexes) == (WHOLE, [("transfers_pkey",)])
    return ids == [(each.id,) for each in node.transfers(0, last_block)]


def kill_after_one_commit(dense, postgres):
    with Proxy(postgres.port) as proxy:
        dense.penstock.secrets["DB"] = proxy.url_for(dense.database.url)
        trap = proxy.trap(lambda message: b"FROM STDIN" in message.data, skip=1)
        run = dense.start({"out": table(**FLOODED)}, sources=FINAL)
        run.wait_until(lambda: trap.link, "the second commit")
        run.kill()
    dense.penstock.secrets["DB"] = dense.database.url
    assert constraints(dense.database) == PENDING
    assert dense.database.value("SELECT count(*) FROM transfers") == 20_000


def test_a_job_ends_with_the_key(dense, database):
    assert PUT_OFF in dense.run_job({"out": table(**FLOODED)}, sources=FINAL).stderr
    assert is_whole(database, dense.node)


def test_a_pipeline_that_has_nothing_more_to_write_builds_it(dense, database):
    run = dense.start({"out": table(**FLOODED)}, sources=FINAL)
    database.wait_for_block(600, run, "test", "chain")
    run.wait_until(lambda: constraints(database) == WHOLE, "the key")
    assert PUT_OFF in run.stderr


def test_it_is_there_before_a_row_that_a_reorg_can_undo(dense, database):
    run = dense.start({"out": table(**FLOODED | {"batch_flush_interval": "3s"})})
    dense.catch_up(run)
    assert constraints(database) == WHOLE
    dense.fork(3)
    dense.catch_up(run)
    assert is_whole(database, dense.node, dense.node.head())


@pytest.mark.parametrize("flags", [[], ["--clear-state"]])
def test_the_run_after_a_kill_builds_it(dense, database, postgres, flags):
    kill_after_one_commit(dense, postgres)
    dense.run_job({"out": table(**FLOODED)}, sources=FINAL, flags=flags)
    assert is_whole(database, dense.node)


def test_so_does_another_pipeline_before_it_writes_the_same_keys(dense, database, postgres):
    kill_after_one_commit(dense, postgres)
    dense.top_keys = {"name": "other"}
    changed = {"changed": sql("SELECT * FROM chain WHERE block_number > 100")}
    dense.run_job({"also": table(source="changed", **FLOODED)}, changed, FINAL)
    assert is_whole(database, dense.node)


def test_so_does_a_rebuild(dense, database, postgres):
    kill_after_one_commit(dense, postgres)
    marked = {"marked": sql("SELECT *, 1 AS mark FROM chain")}
    file = dense.write({"out": table(source="marked", **FLOODED)}, marked, FINAL, job=True)
    rebuilt = dense.penstock("rebuild", file)
    assert rebuilt.returncode == 0, rebuilt.stderr
    assert is_whole(database, dense.node)


def test_a_long_query_holds_up_neither_the_sink_nor_other_readers(dense, database, postgres):
    kill_after_one_commit(dense, postgres)
    with psycopg.connect(database.url) as reader:
        reader.execute("SELECT FROM transfers LIMIT 1")
        run = dense.penstock.start("run", dense.write({"out": table(**FLOODED)}, None, FINAL, True))
        impatient = Database(database.url + "?options=-c%20lock_timeout%3D5s")
        while run.returncode is None:
            impatient.execute("SELECT FROM transfers LIMIT 1")
        assert run.returncode == 0, run.stderr
        assert "becomes its primary key later" in run.stderr
        with pytest.raises(psycopg.errors.UniqueViolation):
            reader.execute("INSERT INTO transfers SELECT * FROM transfers LIMIT 1")
    dense.run_job({"out": table(**FLOODED)}, sources=FINAL)
    assert is_whole(database, dense.node)


@pytest.mark.parametrize("edit", ["TRUNCATE transfers", "CREATE PUBLICATION every FOR ALL TABLES"])
def test_it_is_built_first_and_stays_whatever_came_between(dense, database, postgres, edit):
    kill_after_one_commit(dense, postgres)
    database.execute(edit)
    assert PUT_OFF not in dense.run_job({"out": table(**FLOODED)}, sources=FINAL).stderr
    assert is_whole(database, dense.node)


def test_a_table_that_is_filled_again_keeps_its_key(dense, database):
    dense.run_job({"out": table(**FLOODED)}, sources=FINAL)
    database.execute("TRUNCATE transfers")
    assert PUT_OFF not in dense.run_job({"out": table(**FLOODED)}, sources=FINAL).stderr
    assert is_whole(database, dense.node)


def test_the_user_may_add_it(dense, database, postgres):
    kill_after_one_commit(dense, postgres)
    database.execute("ALTER TABLE transfers ADD PRIMARY KEY (id)")
    dense.run_job({"out": table(**FLOODED)}, sources=FINAL)
    assert is_whole(database, dense.node)


def test_a_failover_that_loses_only_the_key_is_noticed(dense, database):
    sink = table(**FLOODED | {"batch_flush_interval": "3s", "emit": "finalized"})
    dense.node.revert(36)  # Then 600 blocks are final.
    run = dense.start({"out": sink})
    run.wait_for_log(PUT_OFF)
    run.wait_until(lambda: constraints(database) == WHOLE, "the key")
    database.execute(
        """ALTER TABLE transfers DROP CONSTRAINT transfers_pkey,
           ADD CONSTRAINT _penstock_pending_key CHECK (id IS NOT NULL)"""
    )
    dense.node.mine()
    database.wait_for_block(601, run, "test", "chain")
    assert is_whole(database, dense.node, 601)


def test_a_row_that_another_program_has_doubled_is_named(dense, database, postgres):
    kill_after_one_commit(dense, postgres)
    doubled = database.value("INSERT INTO transfers SELECT * FROM transfers LIMIT 1 RETURNING id")
    message = dense.run_job({"out": table(**FLOODED)}, sources=FINAL, expect=1).stderr
    assert doubled in message
    assert "delete the row" in message


@pytest.mark.parametrize(
    ("query", "key", "setup"),
    [
        ("SELECT * FROM chain UNION ALL SELECT * FROM chain", "id", "SELECT"),
        ("SELECT id, unnest([1, 2]) AS n FROM chain", "id", "SELECT"),
        ("SELECT transaction_hash AS id FROM chain", "id", "SELECT"),
        ("SELECT id, sender FROM chain", "sender", "SELECT"),
        ("SELECT id, sender FROM chain", "id, sender", "SELECT"),
        ("SELECT id FROM chain", "id", "CREATE TABLE transfers (id text PRIMARY KEY)"),
        ("SELECT id FROM chain", "id", "CREATE PUBLICATION everything FOR ALL TABLES"),
    ],
)
def test_other_tables_have_their_key_all_along(dense, database, query, key, setup):
    database.execute(setup)
    sink = table(source="rows", **FLOODED | {"primary_key": key})
    assert PUT_OFF not in dense.run_job({"out": sink}, {"rows": sql(query)}, FINAL).stderr
    assert constraints(database) == [("transfers_pkey", f"PRIMARY KEY ({key})")]
