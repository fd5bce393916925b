from decimal import Decimal

import pytest
from pipelines import dataset, sql, table

COLUMNS = """SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute
             WHERE attrelid = %s::regclass AND attnum > 0 ORDER BY attnum"""
KEY = "SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = %s::regclass "
KEY += "AND contype = 'p'"


def test_creates_the_schema_and_a_table_with_turbos_columns(pipeline, database):
    pipeline.run_job({"out": table(schema="analytics", primary_key="id")})

    assert database.transfers("analytics.transfers") == pipeline.all_transfers() != []
    assert database.rows(COLUMNS, "analytics.transfers") == [
        ("id", "text"),
        ("address", "text"),
        ("sender", "text"),
        ("recipient", "text"),
        ("amount", "numeric(78,0)"),
        ("transaction_hash", "text"),
        ("block_hash", "text"),
        ("block_number", "bigint"),
        ("block_timestamp", "bigint"),
        ("transaction_index", "bigint"),
        ("log_index", "bigint"),
    ]
    assert database.rows(KEY, "analytics.transfers") == [("PRIMARY KEY (id)",)]
    created = database.rows("SELECT table_name FROM analytics._penstock_tables ORDER BY 1")
    assert created == [("_penstock_journal",), ("_penstock_positions",), ("transfers",)]


def test_without_a_primary_key_rows_are_plainly_inserted(pipeline, database):
    pipeline.run_job({"out": table(source="same")}, {"same": sql("SELECT 'x' AS id FROM chain")})

    assert database.value("SELECT count(*) FROM transfers") == len(pipeline.all_transfers())
    assert database.rows(KEY, "transfers") == []


@pytest.mark.parametrize("on_conflict", ["update", "nothing"])
@pytest.mark.parametrize("tuning", [{}, {"batch_size": 7, "parallelism": 3}])
def test_a_repeated_composite_key_keeps_the_last_row_or_the_first(
    pipeline, database, on_conflict, tuning
):
    query = "SELECT address, log_index % 2 AS parity, id FROM chain"
    sink = table(source="latest", primary_key="address, parity", on_conflict=on_conflict, **tuning)
    pipeline.run_job({"out": sink}, {"latest": sql(query)})

    transfers = pipeline.all_transfers()
    ordered = transfers if on_conflict == "update" else reversed(transfers)
    expected = {(each.address, each.log_index % 2): each.id for each in ordered}
    assert len(expected) < len(transfers)
    assert {row[:2]: row[2] for row in database.rows("SELECT * FROM transfers")} == expected


def test_a_key_of_every_column_needs_no_update(pipeline, database):
    sink = table(source="tokens", primary_key="address")
    pipeline.run_job({"out": sink}, {"tokens": sql("SELECT address FROM chain", "address")})

    expected = {(each.address,) for each in pipeline.all_transfers()}
    assert set(database.rows("SELECT * FROM transfers")) == expected


def test_a_computed_operation_deletes_by_key(pipeline, database):
    query = """SELECT address, id, CASE WHEN log_index % 2 = 0 THEN 'd' ELSE 'i' END AS _gs_op
               FROM chain"""
    sink = table(source="marked", primary_key="address", batch_size=25)
    pipeline.run_job({"out": sink}, {"marked": sql(query)})

    last = {each.address: each for each in pipeline.all_transfers()}
    expected = {(each.address, each.id) for each in last.values() if each.log_index % 2}
    assert set(database.rows("SELECT * FROM transfers")) == expected


def test_batch_size_bounds_each_transaction(pipeline, database):
    pipeline.run_job({"out": table(primary_key="id", batch_size=50)})

    sizes = [
        size for (size,) in database.rows("SELECT count(*) FROM transfers GROUP BY xmin::text")
    ]
    assert 25 < max(sizes) <= 50
    assert sum(sizes) == len(pipeline.all_transfers())


def test_a_partial_batch_waits_for_the_interval_or_a_stop_signal(pipeline, database):
    sinks = {
        "quick": table("quick", batch_flush_interval="50ms"),
        "slow": table("slow", batch_flush_interval="1h"),
    }
    run = pipeline.start(sinks)
    expected = pipeline.all_transfers()
    run.wait_until(lambda: database.transfers("quick") == expected, "the quick sink")
    assert database.transfers("slow") == []

    assert run.terminate() == 0
    assert database.transfers("slow") == expected


def test_names_stay_text(pipeline, database):
    query = 'SELECT id, sender AS "from", recipient AS "a""; DROP {0} $1" FROM chain'
    sink = table('my "T{}able', "odd", schema="Select; --", primary_key="id")
    for flags in ([], ["--clear-state"]):
        pipeline.run_job({"it's": sink}, {"odd": sql(query)}, flags=flags)

    rows = database.rows('SELECT * FROM "Select; --"."my ""T{}able"')
    assert set(rows) == {(t.id, t.sender, t.recipient) for t in pipeline.all_transfers()}


def test_writes_into_a_table_that_its_user_made(pipeline, database):
    database.execute(
        """CREATE TABLE transfers (note text DEFAULT 'mine', block_number float8, amount numeric,
                                   id varchar(200) UNIQUE)"""
    )
    transforms = {"few": sql("SELECT id, amount, block_number FROM chain")}
    for flags in ([], ["--clear-state"]):  # Keyed on the upstream key, so the replay upserts.
        pipeline.run_job({"out": table(source="few")}, transforms, flags=flags)

    expected = [("mine", t.block_number, Decimal(t.amount), t.id) for t in pipeline.all_transfers()]
    assert sorted(database.rows("SELECT * FROM transfers")) == sorted(expected)


@pytest.mark.parametrize(
    ("definition", "cause"),
    [
        ("id text PRIMARY KEY", 'lacks the columns "amount", "sender"'),
        ("id text, amount numeric, sender text", 'no unique index on ("id")'),
    ],
)
def test_a_table_that_does_not_fit_fails_at_start_with_the_fix(
    pipeline, database, definition, cause
):
    database.execute(f"CREATE TABLE transfers ({definition})")
    job = (
        {"out": table(source="few", primary_key="id")},
        {"few": sql("SELECT id, amount, sender FROM chain")},
    )
    failed = pipeline.run_job(*job, expect=1)
    assert cause in failed.stderr

    database.execute(failed.stderr.split("hint: ")[1])
    pipeline.run_job(*job)
    assert database.value("SELECT count(*) FROM transfers") == len(pipeline.all_transfers())


def test_a_rejected_row_stops_the_pipeline_and_loses_nothing(pipeline, database):
    database.execute("CREATE TABLE transfers (id text, block_number int8)")
    database.execute("ALTER TABLE transfers ADD CONSTRAINT early CHECK (block_number < 20)")
    job = (
        {"out": table(source="few", batch_size=30)},
        {"few": sql("SELECT id, block_number FROM chain")},
    )
    assert 'violates check constraint "early"' in pipeline.run_job(*job, expect=1).stderr

    database.execute("ALTER TABLE transfers DROP CONSTRAINT early")
    pipeline.run_job(*job)
    expected = sorted((t.id,) for t in pipeline.all_transfers())
    assert sorted(database.rows("SELECT id FROM transfers")) == expected


@pytest.mark.parametrize(
    ("source", "first", "last"),
    [
        ({"filter": "block_number BETWEEN 5 AND 9"}, 5, 9),
        ({"filter": "block_number > 27"}, 28, 30),
        ({"start_at": 3, "end_block": 6}, 3, 6),
        ({"start_at": 3, "end_block": 12, "filter": "block_number <= 4"}, 3, 4),
    ],
)
def test_a_job_covers_its_range_once(pipeline, database, source, first, last):
    for _ in range(2):
        pipeline.run_job({"out": table()}, sources={"chain": dataset(**source)})
        assert database.transfers("transfers") == pipeline.node.transfers(first, last) != []
