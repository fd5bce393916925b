"""--clear-state, a job's next range and TRUNCATE: only orphans go, and nothing is doubled."""

import re
from urllib.parse import urlsplit

import psycopg
import pytest
from pipelines import Pipeline, dataset, ids_of, sql, table
from watchlists import watched

CLEAR = ["--clear-state"]
KEYLESS = {"out": table()}
KEYED = {"out": table(primary_key="id")}
either_table = pytest.mark.parametrize("sinks", [KEYLESS, KEYED], ids=["keyless", "keyed"])


def reading(**keys):
    return {"chain": dataset(**keys)}


def list_every_token(pipeline, nodes):
    tokens = {each.address for each in pipeline.all_transfers()}
    assert (
        pipeline.penstock("table", "add", pipeline.write(*nodes), "list", *tokens).returncode == 0
    )


@pytest.mark.parametrize("key", [{}, {"primary_key": "k"}])
def test_a_table_that_would_be_doubled_has_to_be_emptied_first(sparse, database, key):
    nodes = {"out": table(source="all", **key)}, {"all": sql("SELECT *, uuid() AS k FROM chain")}
    sparse.run_job(*nodes)
    message = sparse.refusal(*nodes, flags=CLEAR)

    database.execute(re.search(r"TRUNCATE .*;", message)[0])
    sparse.run_job(*nodes, flags=CLEAR)
    assert database.transfers("transfers") == sparse.all_transfers()


@pytest.mark.parametrize("mined", [1, 100])
def test_canonical_rows_past_the_new_end_stay(sparse, database, mined):
    sparse.run_job(KEYED)
    sparse.node.mine(mined)
    sparse.run_job(KEYED, sources=reading(end_block=60), flags=CLEAR)

    assert database.transfers("transfers") == sparse.node.transfers(0, 100)


def test_rows_of_a_key_that_was_removed_stay(sparse, database):
    nodes = {"out": table(source="kept", primary_key="id")}, watched()[1]
    list_every_token(sparse, nodes)
    sparse.run_job(*nodes)
    sparse.node.mine(100)
    database.execute("DELETE FROM streamling.watched")
    sparse.run_job(*nodes, flags=CLEAR)

    assert database.transfers("transfers") == sparse.node.transfers(0, 100)


@pytest.mark.parametrize("orphaned", [0, 3])
@pytest.mark.parametrize("mined", [1, 100])
def test_a_webhook_is_told_to_delete_only_orphans(sparse, hooks, orphaned, mined):
    sinks = {"hook": hooks.sink("hook")}
    sparse.run_job(sinks)
    orphans = ids_of(sparse.all_transfers())[100 - orphaned :]
    if orphaned:
        sparse.node.reorg(orphaned)
    sparse.node.mine(mined)
    hooks.requests.clear()
    sparse.run_job(sinks, flags=CLEAR)

    assert hooks.ids("hook", "d") == orphans[::-1]
    assert hooks.ids("hook") == ids_of(sparse.all_transfers())


@either_table
@pytest.mark.parametrize(
    ("keys", "flags"),
    [
        ({"filter": "block_number BETWEEN 101 AND 105"}, []),
        ({"start_at": 101, "end_block": 105}, CLEAR),
    ],
    ids=["filter", "start_at"],
)
def test_the_next_range_of_a_job_undoes_only_orphans(sparse, database, sinks, keys, flags):
    sparse.run_job(sinks, sources=reading(filter="block_number BETWEEN 1 AND 100"))
    sparse.node.reorg(5)
    sparse.node.mine(5)
    sparse.run_job(sinks, sources=reading(**keys), flags=flags)

    node = sparse.node
    assert database.transfers("transfers") == node.transfers(1, 95) + node.transfers(101, 105)


def test_a_fork_that_the_node_has_forgotten_costs_no_canonical_row(penstock, database, devnet):
    node = devnet("--blocks=100", "--transfers-per-block=1", "--habit=drop-orphans")
    pipeline = Pipeline(penstock, database, node)
    list_every_token(pipeline, watched())
    pipeline.run_job(*watched())
    database.execute("DELETE FROM streamling.watched")
    pipeline.fork(1)
    pipeline.run_job(*watched())

    assert database.transfers("transfers") == node.transfers(0, 99)


@either_table
@pytest.mark.parametrize("is_running", [True, False])
def test_rows_that_stay_keep_their_journal(pipeline, database, hooks, sinks, is_running):
    nodes = sinks | {"hook": hooks.sink("hook")}, None, reading(start_at="latest")
    run = pipeline.start(*nodes)
    pipeline.node.mine(5)
    run.wait_until(lambda: len(hooks.rows) == len(database.transfers("transfers")) == 50)
    run.terminate()
    orphans = ids_of(pipeline.node.transfers(33, 35))

    run = pipeline.start(*nodes, flags=CLEAR)
    if not is_running:
        run.terminate()
    pipeline.fork(3)
    if not is_running:
        run = pipeline.start(*nodes)
    pipeline.catch_up(run)

    run.wait_until(lambda: hooks.ids("hook", "d") == orphans[::-1], "the retractions")
    stored = database.transfers("transfers")
    assert stored[:20] == pipeline.node.transfers(31, 32)
    assert stored[-10:] == pipeline.node.transfers(36, 36)
    assert set(stored) <= set(pipeline.all_transfers())


def test_rows_that_are_read_again_are_undone_once(pipeline, database):
    latest = {"out": table(primary_key="address")}
    pipeline.run_job(latest)
    pipeline.run_job(latest, flags=CLEAR)
    pipeline.run_job(latest, flags=CLEAR)
    pipeline.fork(10)
    pipeline.run_job(latest)

    newest = {each.address: each for each in pipeline.all_transfers()}
    assert set(database.transfers("transfers")) == set(newest.values())


def test_the_journal_of_a_clearing_ends_once_it_is_final(pipeline, database):
    pipeline.run_job(KEYED)
    pipeline.run_job(KEYED, flags=CLEAR)
    pipeline.node.mine(100)
    pipeline.run_job(KEYED)
    pipeline.run_job(KEYED)

    assert database.rows("SELECT DISTINCT source FROM _penstock_journal") == [("chain",)]
    streams = "SELECT jsonb_object_keys(checkpoint) FROM _penstock_positions"
    assert database.rows(streams) == [("chain",)]


@pytest.mark.parametrize("keys", [{}, {"primary_key": "id", "parallelism": 3}])
@pytest.mark.parametrize("is_running", [True, False])
def test_a_truncated_table_is_filled_again(sparse, database, keys, is_running):
    sinks = {"out": table(**keys), "beside": table("beside")}
    run = sparse.start(sinks)
    sparse.catch_up(run)
    if not is_running:
        run.terminate()
    database.execute("TRUNCATE transfers")
    sparse.node.mine(5)
    if not is_running:
        run = sparse.start(sinks)

    run.wait_for_log("was truncated, so it is filled again")
    run.wait_until(lambda: len(database.transfers("transfers")) >= 105, "the rows")
    sparse.catch_up(run)
    assert database.transfers("transfers") == database.transfers("beside") == sparse.all_transfers()


@pytest.mark.parametrize(
    "statements",
    [
        ["DELETE FROM transfers"],
        ["DELETE FROM transfers", "VACUUM transfers"],
        ["DELETE FROM transfers WHERE block_number > 10", "VACUUM FULL transfers"],
        ["CLUSTER transfers USING transfers_pkey", "ANALYZE transfers"],
        ["ALTER TABLE transfers ADD mine float DEFAULT random()"],
        [
            "ALTER TABLE transfers ALTER amount TYPE numeric(90, 2)",
            "ALTER TABLE transfers ALTER amount SET NOT NULL",
            "VACUUM FULL transfers",
        ],
    ],
    ids="; ".join,
)
@pytest.mark.parametrize("is_running", [True, False])
def test_deleting_or_rewriting_rows_changes_nothing(sparse, database, statements, is_running):
    run = sparse.start(KEYED)
    sparse.catch_up(run)
    if not is_running:
        run.terminate()
    for statement in statements:
        database.execute(statement)
    left = database.transfers("transfers")
    sparse.node.mine(5)
    sparse.catch_up(run if is_running else sparse.start(KEYED))

    assert database.transfers("transfers") == left + sparse.node.transfers(101, 105)


SAVE = "CREATE TABLE saved AS SELECT * FROM transfers WHERE block_number <= 10"
TRUNCATE = "TRUNCATE transfers"
PUT_BACK = "INSERT INTO transfers TABLE saved"
ANALYZE = "ANALYZE transfers"


@pytest.mark.parametrize(
    "statements",
    [
        [SAVE, f"{TRUNCATE}; {PUT_BACK}"],
        [SAVE, TRUNCATE, PUT_BACK, ANALYZE],
        [SAVE, TRUNCATE, PUT_BACK, "VACUUM FULL transfers"],
        [SAVE, TRUNCATE, PUT_BACK, "ALTER TABLE transfers ADD mine int"],
        [SAVE, TRUNCATE, PUT_BACK, ANALYZE, "UPDATE _penstock_positions SET epoch = epoch + 1"],
        # These leave what a TRUNCATE and a VACUUM FULL could have.
        ["UPDATE transfers SET amount = amount", "VACUUM FULL transfers"],
        ["DELETE FROM transfers", "VACUUM FULL ANALYZE transfers"],
    ],
    ids=["rows", "analysed", "vacuumed", "altered", "position touched", "updated", "deleted"],
)
@pytest.mark.parametrize("remedy", ["TRUNCATE", "UPDATE"])
def test_a_table_that_may_be_incomplete_can_be_filled_or_accepted(
    sparse, database, statements, remedy
):
    sparse.run_job(KEYLESS)
    for statement in statements:
        database.execute(statement)
    sparse.node.mine(5)
    accepted = database.transfers("transfers") + sparse.node.transfers(101, 105)
    database.execute(re.search(f"run ({remedy} .*?);", sparse.refusal(KEYLESS))[1])
    sparse.run_job(KEYLESS)

    expected = sparse.all_transfers() if remedy == "TRUNCATE" else accepted
    assert database.transfers("transfers") == expected


def test_a_drained_table_that_moves_is_not_filled_again(sparse, database):
    sparse.run_job(KEYLESS)
    database.execute("DELETE FROM transfers")
    database.execute("VACUUM ANALYZE transfers")
    with psycopg.connect(database.url, autocommit=True) as connection:
        connection.execute("SET allow_in_place_tablespaces = on")
        connection.execute("CREATE TABLESPACE elsewhere LOCATION ''")
        connection.execute("ALTER TABLE transfers SET TABLESPACE elsewhere")

    assert "is empty, and may have been truncated" in sparse.refusal(KEYLESS)


@pytest.mark.parametrize("deleted", ["false", "block_number > 50", "true"])
@pytest.mark.parametrize("count", [ANALYZE, "VACUUM ANALYZE transfers"])
def test_a_truncation_is_noticed_after_an_analyze(sparse, database, deleted, count):
    sparse.run_job(KEYLESS)
    for statement in (f"DELETE FROM transfers WHERE {deleted}", TRUNCATE, count):
        database.execute(statement)
    sparse.run_job(KEYLESS)
    assert database.transfers("transfers") == sparse.all_transfers()


def test_a_truncation_is_noticed_by_a_sink_that_adds_a_column(sparse, database):
    sinks = {"out": table(source="some", on_schema_change="add_columns")}
    sparse.run_job(sinks, {"some": sql("SELECT id FROM chain")})
    database.execute(f"{TRUNCATE}; {ANALYZE}")
    sparse.run_job(sinks, {"some": sql("SELECT * FROM chain")})
    assert database.transfers("transfers") == sparse.all_transfers()


def test_emptying_one_partition_is_a_delete_and_emptying_all_is_not(sparse, database):
    sparse.run_job({"model": table("model")})
    database.execute(
        """CREATE TABLE transfers (LIKE model) PARTITION BY RANGE (block_number);
           CREATE TABLE early PARTITION OF transfers FOR VALUES FROM (0) TO (5);
           CREATE TABLE late PARTITION OF transfers DEFAULT"""
    )
    sparse.run_job(KEYLESS)
    database.execute("TRUNCATE early")
    sparse.run_job(KEYLESS)
    assert database.transfers("transfers") == sparse.node.transfers(5, 100)

    for statement in (SAVE, TRUNCATE, PUT_BACK, ANALYZE):
        database.execute(statement)
    assert "truncated" in sparse.refusal(KEYLESS)


def test_under_row_level_security_a_truncated_table_is_not_known_empty(sparse, penstock, database):
    sparse.run_job(KEYLESS)
    role = database.value("SELECT current_database()")
    # GRANT comes after the table is locked, or it can deadlock with autovacuum.
    database.execute(
        f"""CREATE ROLE {role} LOGIN PASSWORD 'word';
            ALTER TABLE transfers ENABLE ROW LEVEL SECURITY;
            GRANT ALL ON ALL TABLES IN SCHEMA public TO {role};
            CREATE POLICY adds ON transfers USING (true); {TRUNCATE}; {ANALYZE}"""
    )
    address = urlsplit(database.url)
    penstock.secrets["DB"] = f"postgresql://{role}:word@{address.hostname}:{address.port}/{role}"
    database.execute(re.search("run (TRUNCATE .*;) to go on", sparse.refusal(KEYLESS))[1])
    sparse.run_job(KEYLESS)
    assert database.transfers("transfers") == sparse.all_transfers()


def test_latest_that_lies_before_the_last_row_would_double_a_keyless_table(sparse):
    sparse.run_job(KEYLESS)
    file = sparse.write(KEYLESS, sources=reading(start_at="latest", confirmations=12))
    assert "TRUNCATE" in sparse.penstock("run", file, *CLEAR).stderr


def test_a_key_that_is_computed_otherwise_would_double_the_table(sparse):
    sinks = {"out": table(source="all", primary_key="k")}
    sparse.run_job(sinks, {"all": sql("SELECT uuid() AS k, id FROM chain")})
    stable = {"all": sql("SELECT id AS k, id FROM chain")}
    assert "TRUNCATE" in sparse.refusal(sinks, stable, flags=CLEAR)


def test_a_job_for_an_earlier_range_needs_its_own_name(sparse, database):
    sparse.run_job(KEYLESS, sources=reading(start_at=21))
    assert "another `name`" in sparse.refusal(KEYLESS, sources=reading(end_block=20))

    sparse.top_keys = {"name": "earlier"}
    sparse.run_job(KEYLESS, sources=reading(end_block=20))
    assert database.transfers("transfers") == sparse.all_transfers()


def test_a_job_can_be_run_again_after_a_webhook_was_added(sparse, hooks):
    sparse.run_job(KEYLESS, sources=reading(end_block=100))
    for _ in range(2):
        sparse.run_job(KEYLESS | {"hook": hooks.sink("hook")}, sources=reading(end_block=100))
    assert hooks.rows == []
