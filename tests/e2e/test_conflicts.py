"""Several rows with one key."""

import pytest
from pipelines import sql, table

FEW = {"few": sql("SELECT address, id, amount FROM chain")}


@pytest.mark.parametrize("tuning", [{}, {"batch_size": 1}, {"deduplicate": False}], ids=str)
def test_update_where_is_judged_row_by_row(pipeline, database, tuning):
    sink = table(source="few", primary_key="address", update_where={"amount": ">"}, **tuning)
    pipeline.run_job({"out": sink}, FEW)

    largest = {}
    for each in pipeline.all_transfers():
        if each.address not in largest or each.amount > largest[each.address].amount:
            largest[each.address] = each
    expected = {(each.address, each.id, each.amount) for each in largest.values()}
    assert set(database.rows("TABLE transfers")) == expected


def test_update_where_compares_as_the_column_does(pipeline, database):
    database.execute("CREATE TABLE transfers (one int UNIQUE, block_number text)")
    sink = table(source="few", primary_key="one", update_where={"block_number": ">="})
    pipeline.run_job({"out": sink}, {"few": sql("SELECT 1 AS one, block_number FROM chain", "one")})

    assert database.rows("TABLE transfers") == [(1, "9")]


def test_a_mistaken_update_where_is_refused(pipeline):
    sink = table(primary_key="id", update_where={"amuont": ">", "sender": "LIKE"})
    failed = pipeline.run_job({"out": sink}, expect=2)

    assert "did you mean 'amount'" in failed.stderr
    assert "needs a comparison for 'sender'" in failed.stderr


def test_without_deduplication_a_trigger_sees_every_row(pipeline, database):
    database.execute(
        """CREATE TABLE transfers (address text PRIMARY KEY, id text, amount numeric);
           CREATE TABLE seen (id text);
           CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql
               AS 'BEGIN INSERT INTO seen VALUES (NEW.id); RETURN NULL; END';
           CREATE TRIGGER note AFTER INSERT OR UPDATE ON transfers
               FOR EACH ROW EXECUTE FUNCTION note()"""
    )
    pipeline.run_job({"out": table(source="few", primary_key="address", deduplicate=False)}, FEW)

    assert sorted(database.rows("TABLE seen")) == sorted((t.id,) for t in pipeline.all_transfers())


def test_keys_that_only_postgres_finds_equal_are_written_in_turn(pipeline, database):
    database.execute("CREATE TABLE transfers (day date PRIMARY KEY, id text)")
    transforms = {"few": sql("SELECT to_timestamp(block_number) AS day, id FROM chain")}
    for _ in range(2):
        pipeline.fork(3)
        pipeline.run_job({"out": table(source="few", primary_key="day")}, transforms)
        assert database.rows("SELECT id FROM transfers") == [(pipeline.all_transfers()[-1].id,)]


def test_a_deadlock_is_retried(pipeline, database):
    database.execute(
        """CREATE TABLE transfers (id text, address text, amount numeric);
           CREATE SEQUENCE tries;
           CREATE FUNCTION clash() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
               IF nextval('tries') = 50 THEN RAISE deadlock_detected; END IF; RETURN NEW; END $$;
           CREATE TRIGGER clash BEFORE INSERT ON transfers FOR EACH ROW EXECUTE FUNCTION clash()"""
    )
    result = pipeline.run_job({"out": table(source="few", parallelism=2)}, FEW)

    assert "40P01" in result.stderr
    expected = sorted((t.id,) for t in pipeline.all_transfers())
    assert sorted(database.rows("SELECT id FROM transfers")) == expected
