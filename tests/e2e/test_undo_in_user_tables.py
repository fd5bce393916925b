"""An undo leaves what a clean run would, whatever types, triggers and indexes the table has."""

import pytest
from pipelines import dataset, sql, table


def run_job(pipeline, names, columns, end_block=30, **keys):
    sinks = {name: table(name, "rows", primary_key="k", **keys) for name in names}
    transforms = {"rows": sql(f"SELECT {columns} FROM chain", "k")}
    pipeline.run_job(sinks, transforms, {"chain": dataset(end_block=end_block)})


def assert_undone(pipeline, definition, columns, **keys):
    """`definition` makes the table {t}. The new blocks are not read, so only the undo shows."""
    database = pipeline.database
    for name in ("forked", "clean"):
        database.execute(definition.format(t=name))
    run_job(pipeline, ["forked"], columns, **keys)
    pipeline.node.reorg(7)
    run_job(pipeline, ["forked", "clean"], columns, 23, **keys)
    assert sorted(database.rows("TABLE forked")) == sorted(database.rows("TABLE clean")) != []


@pytest.mark.parametrize("last", ["i", "d"])
def test_a_column_that_is_no_longer_written_goes_back_too(pipeline, database, last):
    columns = f"1 AS k, id, CASE block_number WHEN 30 THEN '{last}' END AS _gs_op"
    run_job(pipeline, ["forked"], columns + ", block_hash", 28)
    run_job(pipeline, ["forked"], columns)
    pipeline.node.reorg(4)
    run_job(pipeline, ["forked"], columns, 26)

    survivor = pipeline.node.transfers(0, 26)[-1]
    assert database.rows("TABLE forked") == [(1, survivor.id, survivor.block_hash)]


def test_update_where_on_a_domain_that_forbids_null(pipeline, database):
    database.execute("CREATE DOMAIN u256 AS numeric(78,0) NOT NULL")
    definition = "CREATE TABLE {t} (k text PRIMARY KEY, amount u256)"
    assert_undone(pipeline, definition, "address AS k, amount", update_where={"amount": ">"})


@pytest.mark.parametrize(
    "body",
    ["NEW.v = NEW.v * 100 + 7", "IF NEW.v = 23 THEN RETURN NULL; END IF"],
    ids=["edit", "skip"],
)
def test_a_fork_within_a_commit_keeps_the_work_of_a_trigger(pipeline, database, body):
    database.execute(
        f"CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN {body}; RETURN NEW; END'"
    )
    definition = """CREATE TABLE {t} (k int8 PRIMARY KEY, v int8);
                    CREATE TRIGGER f BEFORE INSERT ON {t} FOR EACH ROW EXECUTE FUNCTION f()"""
    columns = """log_index AS k, block_number AS v,
                 CASE WHEN block_number = 27 AND log_index % 2 = 0 THEN 'd' END AS _gs_op"""
    assert_undone(pipeline, definition, columns, deduplicate=False)


@pytest.mark.parametrize("rule", ["update", "nothing"])
@pytest.mark.parametrize(
    ("key_type", "key"),
    [("date", "to_timestamp(block_timestamp)"), ("char(40)", "rpad('k', block_number + 1)")],
    ids=["date", "padded"],
)
def test_keys_that_are_one_key_in_the_table(pipeline, key_type, key, rule):
    definition = f"CREATE TABLE {{t}} (k {key_type} PRIMARY KEY, v int8)"
    columns = f"{key} AS k, block_number AS v"
    assert_undone(pipeline, definition, columns, on_conflict=rule)


def test_values_that_moved_between_keys_of_a_second_unique_index(pipeline):
    definition = "CREATE TABLE {t} (k int8 PRIMARY KEY, v int8 UNIQUE)"
    assert_undone(pipeline, definition, "block_number % 5 AS k, block_number % 6 AS v")
