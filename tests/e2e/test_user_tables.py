"""Tables that Penstock did not make, or that no longer fit."""

import pytest
from pipelines import dataset, sql, table

FEW = {"few": sql("SELECT id, block_number FROM chain")}


def stored(database):
    return sorted(database.rows("SELECT id, block_number FROM transfers"))


def on_chain(pipeline):
    return sorted((each.id, each.block_number) for each in pipeline.all_transfers())


@pytest.mark.parametrize("keyed", [False, True], ids=["keyless", "keyed"])
def test_partitions_are_written_and_undone(pipeline, database, keyed):
    database.execute(
        f"""CREATE TABLE transfers (block_number int8, id text
                                    {", UNIQUE (id, block_number)" * keyed})
                PARTITION BY RANGE (block_number);
            CREATE TABLE early PARTITION OF transfers FOR VALUES FROM (0) TO (28);
            CREATE TABLE late PARTITION OF transfers DEFAULT"""
    )
    sinks = {"out": table(source="few", **{"primary_key": "id, block_number"} if keyed else {})}
    pipeline.run_job(sinks, FEW)
    pipeline.fork(5)

    assert "have moved" not in pipeline.run_job(sinks, FEW).stderr
    assert stored(database) == on_chain(pipeline)


def test_rows_that_a_trigger_edits_or_skips_are_undone(pipeline, database):
    database.execute(
        """CREATE TABLE transfers (id text, block_number int8);
           CREATE FUNCTION edit() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
               NEW.id = upper(NEW.id);
               RETURN CASE WHEN right(NEW.id, 1) <> '1' THEN NEW END; END $$;
           CREATE TRIGGER edit BEFORE INSERT ON transfers FOR EACH ROW EXECUTE FUNCTION edit()"""
    )
    for _ in range(2):
        pipeline.fork(5)
        pipeline.run_job({"out": table(source="few")}, FEW)

    expected = [(id.upper(), block) for id, block in on_chain(pipeline) if id[-1] != "1"]
    assert stored(database) == sorted(expected)
    assert len(expected) < len(on_chain(pipeline))


@pytest.mark.parametrize(
    ("key", "advice"),
    [("id", "set 'primary_key: id, block_number', and run"), ("id, block_number", "hint: CREATE")],
)
@pytest.mark.parametrize("kind", ["partitions", "hypertable"])
def test_the_advice_for_an_index_includes_the_partitioning_columns(
    pipeline, database, kind, key, advice
):
    database.execute(
        """CREATE TABLE transfers (id text, block_number int8) PARTITION BY LIST (id);
           CREATE TABLE rest PARTITION OF transfers DEFAULT PARTITION BY RANGE (block_number);
           CREATE TABLE leaf PARTITION OF rest DEFAULT"""
        if kind == "partitions"
        else """CREATE TABLE transfers (id text, block_number int8);
                CREATE SCHEMA timescaledb_information;
                CREATE VIEW timescaledb_information.dimensions
                    (hypertable_schema, hypertable_name, column_name)
                    AS VALUES ('public'::name, 'transfers'::name, 'block_number'::name)"""
    )
    failed = pipeline.run_job({"out": table(source="few", primary_key=key)}, FEW, expect=1)
    assert advice in failed.stderr

    database.execute(failed.stderr[failed.stderr.index("CREATE UNIQUE") :])
    for _ in range(2):
        pipeline.fork(3)
        pipeline.run_job({"out": table(source="few", primary_key="id, block_number")}, FEW)
    assert stored(database) == on_chain(pipeline)


def test_every_fault_of_a_table_is_named_at_once(pipeline, database):
    database.execute("CREATE TABLE transfers (id text)")
    job = ({"out": table(source="few", primary_key="id")}, FEW)
    failed = pipeline.run_job(*job, expect=1)
    assert 'lacks the column "block_number", and has no unique index on ("id")' in failed.stderr

    database.execute(failed.stderr.split("hint: ")[1])
    pipeline.run_job(*job)
    assert stored(database) == on_chain(pipeline)


def test_columns_are_added_only_on_request_and_an_undo_reaches_back_past_that(pipeline, database):
    def latest(columns):
        return {"latest": sql(f"SELECT 1 AS one, {columns} FROM chain", "one")}

    sink = table(source="latest", primary_key="one")
    pipeline.run_job({"out": sink}, latest("id"))
    before = database.value("SELECT id FROM transfers")
    pipeline.node.mine(2)
    assert "lacks" in pipeline.run_job({"out": sink}, latest("id, amount"), expect=1).stderr

    job = ({"out": sink | {"on_schema_change": "add_columns"}}, latest("id, amount"))
    assert 'ADD COLUMN "amount" NUMERIC(78,0)' in pipeline.run_job(*job).stderr
    last = pipeline.all_transfers()[-1]
    assert database.rows("TABLE transfers") == [(1, last.id, last.amount)]

    pipeline.node.reorg(2)
    pipeline.run_job(*job, sources={"chain": dataset(end_block=30)})
    assert database.rows("TABLE transfers") == [(1, before, None)]


def test_a_name_is_measured_in_bytes(pipeline, database):
    assert "too long" in pipeline.run_job({"out": table("é" * 32)}, expect=2).stderr

    pipeline.run_job({"out": table("é" * 31 + "x", primary_key="id")})
    assert database.transfers("é" * 31 + "x") == pipeline.all_transfers()


def test_pipelines_that_start_at_once_share_a_new_table(pipeline, penstock, database, wait_until):
    runs = []
    for part in range(3):
        pipeline.top_keys, pipeline.file = {"name": f"p{part}"}, penstock.home / f"{part}.yaml"
        sources = {"chain": dataset(filter=f"log_index % 3 = {part}")}
        file = pipeline.write({"out": table(schema="new", parallelism=2)}, None, sources, job=True)
        runs.append(penstock.start("run", file))

    wait_until(lambda: all(run.returncode is not None for run in runs))
    assert [run.returncode for run in runs] == [0, 0, 0]
    assert sorted(database.transfers("new.transfers")) == sorted(pipeline.all_transfers())


@pytest.mark.parametrize(
    "tables",
    [
        "CREATE UNLOGGED TABLE transfers (id text, block_number int8)",
        """CREATE TABLE transfers (id text, block_number int8) PARTITION BY LIST (id);
           CREATE UNLOGGED TABLE "The rest" PARTITION OF transfers DEFAULT""",
        """CREATE UNLOGGED TABLE base (id text, block_number int8);
           CREATE VIEW transfers AS TABLE base""",
    ],
    ids=["table", "partition", "view"],
)
def test_an_unlogged_table_is_refused_with_a_remedy_that_works(pipeline, database, tables):
    database.execute(tables)
    nodes = {"out": table(source="few")}, FEW, {"chain": dataset(finality_depth=0)}
    failed = pipeline.run_job(*nodes, expect=1)
    assert "UNLOGGED" in failed.stderr

    database.execute(failed.stderr.split("hint: ")[1])
    pipeline.run_job(*nodes)
    assert stored(database) == on_chain(pipeline)


@pytest.mark.parametrize(
    "tables",
    [
        "",
        "CREATE TABLE transfers (id text, block_number int8)",
        """CREATE TABLE transfers (id text, block_number int8) PARTITION BY LIST (id);
           CREATE TABLE rest PARTITION OF transfers DEFAULT""",
    ],
    ids=["created", "own", "partitioned"],
)
def test_a_published_table_without_a_key_can_be_undone_or_is_refused(pipeline, database, tables):
    database.execute("CREATE PUBLICATION everything FOR ALL TABLES;" + tables)
    job = ({"out": table(source="few")}, FEW)
    if tables:
        failed = pipeline.run_job(*job, expect=1)
        assert "no replica identity" in failed.stderr
        database.execute(failed.stderr.split("hint: ")[1])
    for _ in range(2):
        pipeline.fork(3)
        pipeline.run_job(*job)
    assert stored(database) == on_chain(pipeline)


def test_a_missing_partition_diverts_no_row(pipeline, database):
    database.execute("CREATE TABLE transfers (id text, block_number int8) PARTITION BY LIST (id)")
    job = ({"out": table(source="few", on_error="dead_letter")}, FEW)
    assert "create the partition" in pipeline.run_job(*job, expect=1).stderr
    database.execute("CREATE TABLE rest PARTITION OF transfers DEFAULT")
    pipeline.run_job(*job)
    assert stored(database) == on_chain(pipeline)
