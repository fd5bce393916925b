"""Keyless tables throughout, so that a row written twice shows."""

import random

import pytest
from pipelines import Pipeline, dataset, sql, table, watchlist

from devtools.database import Database
from devtools.postgres import LocalPostgres


def test_kills_and_changing_parallelism_lose_and_double_nothing(penstock, database, devnet):
    pipeline = Pipeline(penstock, database, devnet("--blocks=1", "--transfers-per-block=5"))
    chance = random.Random(1)
    for _ in range(8):
        pipeline.node.mine(150)
        run = pipeline.start({"out": table(batch_size=5, parallelism=chance.randint(1, 4))})
        target = database.position("test", "chain") + chance.randint(1, 60)
        database.wait_for_block(target, run, "test", "chain")
        run.kill()

    pipeline.run_job({"out": table(parallelism=5)})
    assert database.transfers("transfers") == pipeline.all_transfers()


def test_latest_is_fixed_at_the_first_start(pipeline, database):
    sources = {"chain": dataset(start_at="latest")}
    first = pipeline.node.head() + 1
    pipeline.start({"out": table()}, sources=sources).kill()
    last = pipeline.node.mine(5)

    run = pipeline.start({"out": table(), "added": table("added")}, sources=sources)
    pipeline.catch_up(run)
    expected = pipeline.node.transfers(first, last)
    assert database.transfers("transfers") == database.transfers("added") == expected != []


def test_a_dropped_table_is_filled_again(pipeline, database):
    sinks = {"kept": table("kept"), "dropped": table("dropped")}
    pipeline.run_job(sinks)
    database.execute("DROP TABLE dropped")
    pipeline.node.mine(3)

    pipeline.run_job(sinks)
    assert database.transfers("kept") == database.transfers("dropped") == pipeline.all_transfers()


def test_a_newer_copy_takes_over(pipeline, database, wait_until):
    older = pipeline.start({"out": table()})
    newer = pipeline.start({"out": table()})
    pipeline.node.mine(5)
    pipeline.catch_up(newer)

    assert wait_until(lambda: older.returncode) == 1
    assert "taken over" in older.stderr
    assert database.transfers("transfers") == pipeline.all_transfers()


def test_a_position_from_a_newer_version_is_left_alone(pipeline, database):
    pipeline.run_job({"out": table()})
    database.execute("UPDATE _penstock_positions SET format_version = 2")

    assert "upgrade Penstock" in pipeline.run_job({"out": table()}, expect=1).stderr


def test_waits_out_a_database_crash(penstock, devnet):
    with LocalPostgres() as server:
        database = Database(server.create_database())
        pipeline = Pipeline(penstock, database, devnet("--blocks=10", "--transfers-per-block=5"))
        transforms = {
            "list": watchlist(),
            "unlisted": sql("SELECT * FROM chain WHERE NOT dynamic_table_check('list', sender)"),
        }
        run = pipeline.start({"out": table(source="unlisted")}, transforms)
        pipeline.catch_up(run)

        server.stop(immediate=True)
        pipeline.node.mine(5)
        run.wait_for_log("trying again")
        server.start()
        pipeline.catch_up(run)
        assert database.transfers("transfers") == pipeline.all_transfers()


def test_a_reorg_of_blocks_without_written_rows_is_followed(pipeline, database):
    last_wanted = pipeline.node.head()
    transforms = {"old": sql(f"SELECT * FROM chain WHERE block_number <= {last_wanted}")}
    run = pipeline.start({"out": table(source="old")}, transforms)
    pipeline.node.mine(3)
    pipeline.catch_up(run)

    pipeline.node.reorg(3)
    pipeline.node.mine()
    pipeline.catch_up(run)
    assert "reorganisation" in run.stderr
    assert database.transfers("transfers") == pipeline.node.transfers(0, last_wanted)


def test_confirmations_keep_a_pipeline_behind_reorgs(pipeline, database):
    run = pipeline.start({"out": table()}, sources={"chain": dataset(confirmations=3)})
    for _ in range(3):
        database.wait_for_block(pipeline.node.head() - 3, run, "test", "chain")
        pipeline.node.reorg(3)
        head = pipeline.node.mine(2)

    database.wait_for_block(head - 3, run, "test", "chain")
    assert database.transfers("transfers") == pipeline.node.transfers(0, head - 3)


def test_clear_state_puts_nothing_back_into_an_emptied_table(penstock, database, devnet):
    pipeline = Pipeline(penstock, database, devnet("--blocks=30", "--finality-depth=5"))
    query = "SELECT address, CASE WHEN block_number > 25 THEN 'd' END AS _gs_op FROM chain"
    sinks = {"out": table(source="tokens", primary_key="address")}
    pipeline.run_job(sinks, {"tokens": sql(query, "address")})
    database.execute("TRUNCATE transfers")

    nothing = {"tokens": sql(query + " WHERE block_number > 99", "address")}
    again = pipeline.run_job(sinks, nothing, flags=["--clear-state"])
    assert database.rows("TABLE transfers") == []
    assert "undone" not in again.stderr


def test_a_copy_that_resumes_does_not_take_the_pipeline_back(pipeline, database, wait_until):
    transforms = {
        "list": watchlist(sql="SELECT id FROM chain"),
        "kept": sql("SELECT * FROM chain WHERE dynamic_table_check('list', id)"),
    }
    older = pipeline.start({"out": table(source="kept")}, transforms)
    pipeline.catch_up(older)
    # A newer copy has the sink, and the older one is about to find that its keys were lost.
    database.execute(
        """UPDATE _penstock_positions SET epoch = epoch + 1, copy_id = copy_id + 1;
           UPDATE streamling._penstock_populations SET commits = 0"""
    )
    pipeline.node.mine()
    assert wait_until(lambda: older.returncode) == 1
    assert "taken over" in older.stderr


@pytest.mark.parametrize("orphaned", [0, 4])
@pytest.mark.parametrize("start", [26, 31, 35])
def test_clear_state_keeps_the_rows_that_stand_and_are_not_read_again(pipeline, start, orphaned):
    node, sinks = pipeline.node, {"out": table(parallelism=2)}
    if start <= 30:
        sinks["out"]["primary_key"] = "id"
    pipeline.run_job(sinks)
    if orphaned:
        node.reorg(orphaned)
    node.mine(10)

    later = {"chain": dataset(filter=f"block_number >= {start}")}
    pipeline.run_job(sinks, sources=later, flags=["--clear-state"])

    kept_through = min(30 - orphaned, start - 1)
    expected = node.transfers(0, kept_through) + node.transfers(start, 40)
    assert pipeline.database.transfers("transfers") == expected
