"""The newest start of a pipeline takes over, unless it is refused."""

import pytest
from pipelines import dataset, table


def test_a_refused_start_leaves_the_running_copy_and_its_journal(
    pipeline, penstock, database, devnet
):
    keyed = table("keyed", primary_key="id")
    pipeline.run_job({"copied": table("copied")})
    database.execute("ALTER TABLE copied RENAME TO old; CREATE TABLE copied AS TABLE old")
    run = pipeline.start({"keyed": keyed, "out": table()})
    edited = {"keyed": keyed | {"on_conflict": "nothing"}}

    def refusal(sinks, sources=None):
        return pipeline.run_job(sinks, sources=sources, expect=1).stderr

    run.wait_until(lambda: database.transfers("keyed") == pipeline.all_transfers(), "the rows")
    assert "name it back" in refusal(
        {"out": table(source="new")}, {"new": dataset(filter="log_index > 0")}
    )
    assert "is not the table that" in refusal(edited | {"copied": table("copied")})
    penstock.endpoints["matic"] = devnet("--blocks=30", "--chain-id=137").url
    assert "now reads chain 137" in refusal(edited)

    database.execute("DELETE FROM _penstock_positions WHERE sink = 'copied'")
    pipeline.fork(3)
    pipeline.catch_up(run)
    assert database.transfers("keyed") == pipeline.all_transfers()
    assert database.transfers("transfers") == pipeline.all_transfers()


def test_a_renamed_source_is_accepted_where_the_table_supplies_the_key(pipeline, database):
    pipeline.run_job({"out": table(primary_key="id")})
    pipeline.run_job({"out": table(source="new")}, sources={"new": dataset()})

    assert database.transfers("transfers") == pipeline.all_transfers()


@pytest.mark.parametrize(
    "sinks", [{"renamed": table()}, {"out": table("other")}], ids=["sink", "table"]
)
def test_a_newer_copy_takes_over_under_other_names(pipeline, database, wait_until, sinks):
    older = pipeline.start({"out": table()})
    pipeline.catch_up(older)
    newer = pipeline.start(sinks | {"beside": table("beside")})
    head = pipeline.node.mine(3)

    assert wait_until(lambda: older.returncode) == 1
    assert "taken over" in older.stderr
    at_head = (
        f"SELECT count(*) FROM _penstock_positions WHERE checkpoint #> '{{chain,unit}}' = '{head}'"
    )
    newer.wait_until(lambda: database.value(at_head) == 2, "both sinks of the newer copy")
    assert database.transfers("beside") == pipeline.all_transfers()
