"""Rows that the table does not take."""

import pytest
from pipelines import sql, table

FEW = {"few": sql("SELECT id, log_index FROM chain")}
LETTERS = """SELECT unit, unit_index, data ->> 'id' FROM _penstock_dead_letters
             WHERE (pipeline, sink, target, source) = ('test', 'out', 'transfers', 'chain')
             ORDER BY 1, 2"""
# Each of these rejects a `log_index` of 2.
TABLES = {
    "check": "CREATE TABLE transfers (id text, log_index int8 CHECK (log_index <> 2))",
    "foreign key": """
        CREATE TABLE known AS SELECT i FROM generate_series(0, 999) i WHERE i <> 2;
        CREATE UNIQUE INDEX ON known (i);
        CREATE TABLE transfers (id text UNIQUE, log_index int REFERENCES known (i)
                                                INITIALLY DEFERRED)""",
    "not two": """
        CREATE TABLE transfers (id text PRIMARY KEY, log_index int8);
        CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql
            AS $$ BEGIN RAISE 'not two'; END $$;
        CREATE TRIGGER refuse AFTER INSERT ON transfers
            FOR EACH ROW WHEN (NEW.log_index = 2) EXECUTE FUNCTION refuse()""",
}
for code in ("AC001", "0A000"):
    TABLES[code] = TABLES["not two"].replace("RAISE 'not two'", f"RAISE SQLSTATE '{code}'")


@pytest.mark.parametrize("reason", TABLES)
def test_a_rejected_row_is_named_and_can_be_put_aside(pipeline, database, reason):
    database.execute(TABLES[reason])
    first = next(each for each in pipeline.all_transfers() if each.log_index == 2)
    failed = pipeline.run_job({"out": table(source="few")}, FEW, expect=1)
    assert f"rejected the row at {first.block_number}:2 of 'chain'" in failed.stderr
    assert reason in failed.stderr

    for parallelism, flags in ((3, []), (2, []), (1, ["--clear-state"])):
        sink = table(source="few", on_error="dead_letter", parallelism=parallelism)
        if flags:
            database.execute("DELETE FROM transfers")
        pipeline.run_job({"out": sink}, FEW, flags=flags)
        transfers = pipeline.all_transfers()
        good = sorted((each.id,) for each in transfers if each.log_index != 2)
        bad = [(each.block_number, 2, each.id) for each in transfers if each.log_index == 2]
        assert sorted(database.rows("SELECT id FROM transfers")) == good
        assert database.rows(LETTERS) == bad
        pipeline.fork(6)
    assert reason in database.value("SELECT min(reason) FROM _penstock_dead_letters")


def test_a_null_key_is_put_aside_with_its_values(pipeline, database):
    query = """SELECT nullif(block_number, 7) AS block, [url_decode('%00')] AS odd FROM chain"""
    sink = table(source="few", primary_key="block", on_error="dead_letter")
    result = pipeline.run_job({"out": sink}, {"few": sql(query, "block")})

    data = {"block": None, "odd": ["\ufffd"], "_gs_op": "i"}
    letter = (7, "the key column 'block' is NULL", data)
    letters = database.rows("SELECT unit, reason, data FROM _penstock_dead_letters")
    assert letters == [letter] * len(pipeline.node.transfers(7, 7))
    assert f"rejected {len(letters)} rows" in result.stderr


def test_dead_letters_of_orphans_go_even_after_the_setting_has(pipeline, database):
    database.execute(TABLES["check"])
    pipeline.run_job({"out": table(source="few", on_error="dead_letter")}, FEW)
    database.execute("ALTER TABLE transfers DROP CONSTRAINT transfers_log_index_check")
    before = database.rows(LETTERS)
    pipeline.fork(10)

    pipeline.run_job({"out": table(source="few")}, FEW)
    assert database.rows(LETTERS) == [each for each in before if each[0] <= 20] != before
