"""Watchlists that users edit, with and without a cache."""

import os
import subprocess
from collections import Counter

import psycopg
import pytest
from pipelines import Pipeline, dataset, sql
from watchlists import BACKENDS, deduplicated, first_transfers, watched

from devtools.database import Database
from devtools.penstock import ROOT
from devtools.postgres import LocalPostgres

TRIGGERS = "SELECT count(*) FROM pg_trigger WHERE tgrelid = 'streamling.watched'::regclass"
OWN_TABLE = "CREATE SCHEMA streamling; CREATE TABLE streamling.watched (value text PRIMARY KEY)"


def busiest_tokens(pipeline):
    return [
        token for token, _ in Counter(t.address for t in pipeline.all_transfers()).most_common(2)
    ]


def kept_of_new_blocks(pipeline, run):
    """The tokens kept from some new blocks."""
    first = pipeline.node.head() + 1
    pipeline.node.mine(15)
    pipeline.catch_up(run)
    query = "SELECT DISTINCT address FROM transfers WHERE block_number >= %s"
    return {token for (token,) in pipeline.database.rows(query, first)}


@pytest.mark.parametrize("interval", [None, 0, 50])
@pytest.mark.parametrize("sync", ["triggers", "poll"])
def test_every_kind_of_edit_counts_without_a_restart(pipeline, database, sync, interval):
    one, other = busiest_tokens(pipeline)
    keys = {} if interval is None else {"cache_refresh_debounce_ms": interval}
    run = pipeline.start(*watched(cache=True, cache_sync=sync, **keys))
    pipeline.catch_up(run)
    assert database.value(TRIGGERS) == (4 if sync == "triggers" else 0)
    for edit, expected in [
        (f"INSERT INTO streamling.watched VALUES ('{one}', '2001-01-01')", {one}),
        (f"UPDATE streamling.watched SET value = '{other}'", {other}),
        (f"INSERT INTO streamling.watched VALUES ('{one}')", {one, other}),
        (f"DELETE FROM streamling.watched WHERE value = '{other}'", {one}),
        ("TRUNCATE streamling.watched", set()),
    ]:
        database.execute(edit)
        if not interval:
            assert kept_of_new_blocks(pipeline, run) == expected
        else:
            run.wait_until(lambda expected=expected: kept_of_new_blocks(pipeline, run) == expected)


def test_only_a_table_that_penstock_made_gets_triggers_unasked(pipeline, penstock, database):
    database.execute(OWN_TABLE)
    pipeline.run_job(*watched(cache=True, ignore_case=True))
    assert database.value(TRIGGERS) == 0
    assert database.value("SELECT count(*) FROM pg_indexes WHERE schemaname = 'streamling'") == 1

    pipeline.run_job(*watched(cache=True, cache_sync="triggers"))
    assert database.value(TRIGGERS) == 4
    assert "removed the triggers" in penstock("table", "remove-triggers", pipeline.file).stdout
    assert database.value(TRIGGERS) == 0
    assert database.value("SELECT count(*) FROM pg_tables WHERE schemaname = 'streamling'") == 1

    database.execute("DROP TABLE streamling.watched")
    pipeline.run_job(*watched(cache=True), flags=["--clear-state"])
    assert database.value(TRIGGERS) == 4


def test_renames_break_no_write_and_leave_no_stray_triggers(pipeline, penstock, database):
    pipeline.run_job(*watched(cache=True))
    database.execute(
        "ALTER SCHEMA streamling RENAME TO lists; ALTER TABLE lists.watched RENAME TO w"
    )
    database.execute("INSERT INTO lists.w VALUES ('a')")
    moved = {"schema": "lists", "backend_entity_name": "w", "cache_sync": "triggers"}
    pipeline.run_job(*watched(cache=True, **moved))
    triggers = TRIGGERS.replace("streamling.watched", "lists.w")
    assert database.value(triggers) == 4
    assert database.value("SELECT count(*) FROM pg_tables WHERE tablename ~ 'changes'") == 1
    penstock("table", "remove-triggers", pipeline.file)
    assert database.value(triggers) == 0


def test_a_busy_table_is_polled_rather_than_locked(pipeline, database):
    pipeline.run_job(*watched())
    with psycopg.connect(database.url) as writer:
        writer.execute("INSERT INTO streamling.watched VALUES ('a')")
        assert "is busy" in pipeline.run_job(*watched(cache=True)).stderr
    assert database.value(TRIGGERS) == 0


@pytest.mark.parametrize(
    ("definition", "reason"),
    [
        ("VIEW streamling.watched AS SELECT '{}'::text AS value", "not an ordinary table"),
        (
            """TABLE streamling.watched (value text) PARTITION BY LIST (value);
               CREATE TABLE part PARTITION OF streamling.watched DEFAULT;
               INSERT INTO part VALUES ('{}')""",
            "partitioned",
        ),
    ],
    ids=["view", "partitioned"],
)
def test_a_table_that_triggers_cannot_follow_is_polled(pipeline, database, definition, reason):
    token = busiest_tokens(pipeline)[0]
    database.execute(f"CREATE SCHEMA streamling; CREATE {definition.format(token)}")
    assert reason in pipeline.run_job(*watched(cache=True, cache_sync="triggers"), expect=1).stderr
    pipeline.run_job(*watched(cache=True))
    assert database.rows("SELECT DISTINCT address FROM transfers") == [(token,)]


def test_slow_polling_is_paced_and_reported(pipeline, database):
    database.execute(
        """CREATE SCHEMA streamling;
           CREATE VIEW streamling.watched AS SELECT 'a'::text AS value FROM pg_sleep(0.2)"""
    )
    run = pipeline.start(*watched(cache=True, cache_refresh_debounce_ms=10))
    run.wait_for_log("so it is checked less often")


def test_a_lock_earns_polling_no_pause(pipeline, database):
    database.execute(OWN_TABLE)
    run = pipeline.start(*watched(cache=True, cache_refresh_debounce_ms=10))
    waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted"
    with psycopg.connect(database.url) as writer:
        writer.execute("LOCK streamling.watched")
        run.wait_until(lambda: database.value(waiting))
        writer.execute("SELECT pg_sleep(2)")
    token = busiest_tokens(pipeline)[0]
    database.execute("INSERT INTO streamling.watched VALUES (%s)", token)
    run.wait_until(lambda: kept_of_new_blocks(pipeline, run) == {token})
    assert "checked less often" not in run.stderr


@pytest.mark.parametrize("pushdown", [True, "static"])
@pytest.mark.parametrize("backend", [*BACKENDS, "slow poll"])
def test_a_block_mined_after_an_edit_sees_it(penstock, database, devnet, backend, pushdown):
    density = "--transfers-per-block=5"
    future = devnet("--blocks=210", density).transfers(11, 210)
    deposits = {}
    for transfer in future:
        if all(transfer.recipient != each.recipient for each in deposits.values()):
            deposits.setdefault(transfer.block_number, transfer)
    pipeline = Pipeline(penstock, database, devnet("--blocks=10", density))
    if backend == "slow poll":
        database.execute(
            """CREATE SCHEMA streamling; CREATE TABLE keys (value text);
               CREATE VIEW streamling.watched AS SELECT value FROM pg_sleep(0.02), keys"""
        )
    sinks, transforms = watched(**BACKENDS.get(backend, {"cache": True}))
    transforms["kept"] = sql("SELECT * FROM chain WHERE dynamic_table_check('list', recipient)")
    source = dataset(poll_interval="5ms", pushdown=pushdown)
    run = pipeline.start(sinks, transforms, {"chain": source})
    name = "keys" if backend == "slow poll" else "streamling.watched"
    with psycopg.connect(database.url, autocommit=True) as user:
        for block in range(11, 211):
            key = deposits[block].recipient
            if backend == "memory":
                assert penstock("table", "add", pipeline.file, "list", key).returncode == 0
            else:
                user.execute(f"INSERT INTO {name} VALUES (%s)", [key])
            pipeline.node.mine()
    pipeline.catch_up(run)

    kept = set(database.rows("SELECT block_number, recipient FROM transfers"))
    assert {(block, each.recipient) for block, each in deposits.items()} <= kept


def test_history_is_checked_from_memory(penstock, database, devnet):
    pipeline = Pipeline(penstock, database, devnet("--blocks=600", "--transfers-per-block=10"))
    token = busiest_tokens(pipeline)[0]
    # Each read of the view is counted, and is too slow to wait for.
    database.execute(
        f"""CREATE SCHEMA streamling; CREATE SEQUENCE reads;
            CREATE VIEW streamling.watched AS
            SELECT '{token}'::text AS value FROM pg_sleep(0.02), nextval('reads')"""
    )
    source = dataset(pushdown="static", batch_size=10, end_block=500)
    pipeline.run_job(*watched(cache=True), {"chain": source})
    expected = [each for each in pipeline.node.transfers(0, 500) if each.address == token]
    assert database.transfers("transfers") == expected
    assert database.value("SELECT nextval('reads')") < 50


@pytest.mark.parametrize(
    "keys", [{}, {"cache": True}, {"cache": True, "cache_refresh_debounce_ms": 100}], ids=str
)
def test_while_its_database_is_away(pipeline, penstock, keys):
    token = busiest_tokens(pipeline)[0]
    with LocalPostgres(fsync=False) as server:
        lists = Database(server.create_database())
        penstock.secrets["LISTS"] = lists.url
        run = pipeline.start(*watched(secret_name="LISTS", **keys))
        pipeline.catch_up(run)
        lists.execute("INSERT INTO streamling.watched VALUES (%s)", token)
        run.wait_until(lambda: kept_of_new_blocks(pipeline, run) == {token})

        server.stop(immediate=True)
        before = pipeline.node.head()
        if "cache_refresh_debounce_ms" in keys:
            run.wait_for_log("could not refresh a cache, whose keys are")
            assert kept_of_new_blocks(pipeline, run) == {token}
        else:
            pipeline.node.mine(15)
            run.wait_for_log("trying again")
            assert pipeline.database.position("test", "chain") == before
        server.start()
        pipeline.catch_up(run)
        kept = [t for t in pipeline.database.transfers("transfers") if t.block_number > before]
        assert kept == [
            t for t in pipeline.node.transfers(before + 1, before + 15) if t.address == token
        ]

        lists.execute("TRUNCATE streamling.watched")
        run.wait_until(lambda: kept_of_new_blocks(pipeline, run) == set())


def test_a_cached_table_that_is_dropped_stops_the_pipeline(pipeline, database, wait_until):
    run = pipeline.start(*watched(cache=True, cache_refresh_debounce_ms=0))
    database.execute("DROP TABLE streamling.watched")
    pipeline.node.mine()
    assert wait_until(lambda: run.returncode) == 1
    assert "does not exist" in run.stderr


def test_large_batches_are_looked_up_over_several_connections(penstock, database, devnet):
    pipeline = Pipeline(penstock, database, devnet("--blocks=100", "--transfers-per-block=200"))
    transfers = pipeline.all_transfers()
    database.execute(OWN_TABLE)
    ids = [transfer.id for transfer in transfers[::3]]
    database.execute("INSERT INTO streamling.watched SELECT unnest(%s::text[])", ids)
    sinks, transforms = watched(max_connections=3)
    transforms["kept"]["sql"] = "SELECT * FROM chain WHERE dynamic_table_check('list', id)"
    run = pipeline.start(sinks, transforms)
    pipeline.catch_up(run)

    assert database.transfers("transfers") == transfers[::3]
    lookups = """SELECT count(*) FROM pg_stat_activity
                 WHERE datname = current_database() AND query LIKE 'SELECT DISTINCT%'"""
    assert 2 <= database.value(lookups) <= 3


@pytest.mark.parametrize("sync", ["triggers", "poll"])
def test_filling_through_a_pooler(pipeline, penstock, database, pooler, sync):
    penstock.secrets["DB"] = pooler.url_for(database.url)
    run = pipeline.start(*deduplicated(cache=True, cache_sync=sync, cache_refresh_debounce_ms=10))
    for _ in range(5):
        pipeline.catch_up(run)
        pipeline.node.reorg(3)
        pipeline.node.mine(5)
    pipeline.catch_up(run)
    assert database.transfers("transfers") == first_transfers(pipeline.all_transfers())


def test_coherence_through_a_pooler(database, pooler):
    tests = [ROOT / "build" / "tests" / "lookup_tests", "--gtest_filter=Coherence.Writers*"]
    variables = os.environ | {"PENSTOCK_TEST_POSTGRES": pooler.url_for(database.url)}
    result = subprocess.run(tests, env=variables, capture_output=True, text=True, check=False)
    assert "[  PASSED  ] 2 tests" in result.stdout, result.stdout
