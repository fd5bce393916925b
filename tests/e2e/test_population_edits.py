"""The file or a self-populated table changes between runs."""

import json

import pytest
from pipelines import dataset, sql, table
from watchlists import (
    BACKENDS,
    deduplicated,
    factory,
    first_transfers,
    listed,
    pools_and_their_logs,
)

NOBODY = "0x" + "0" * 40
NO_BLOCKS = {"chain": dataset(end_block=0)}
both_backends = pytest.mark.parametrize(
    "backend", [{}, BACKENDS["memory"]], ids=["postgres", "memory"]
)


@both_backends
def test_a_new_query_keeps_the_old_keys_but_not_their_orphans(pipeline, backend):
    pipeline.run_job(*factory(**backend))
    pools = listed(pipeline)
    pipeline.node.reorg(12)
    pipeline.node.mine(100)
    pipeline.run_job(*factory(NOBODY, **backend))
    assert listed(pipeline) == pools - pools_and_their_logs(pipeline.node, 19)[0]
    assert (len(pools), len(listed(pipeline))) == (3, 2)


def test_an_unread_column_upstream_is_no_change(pipeline, database):
    def run(columns):
        sinks, transforms = deduplicated(sql="SELECT recipient FROM moves")
        return pipeline.run_job(sinks, {**transforms, "moves": sql(f"SELECT {columns} FROM chain")})

    run("id, recipient")
    database.execute("TRUNCATE streamling.watched")
    assert "changed" not in run("id, recipient, amount + 1 AS more").stderr
    assert listed(pipeline) == set()
    assert "come back" in run("id, sender AS recipient").stderr


@both_backends
def test_a_renamed_source_keeps_its_keys_as_its_own(pipeline, database, backend):
    pipeline.run_job(*deduplicated(**backend))
    database.execute("DROP TABLE transfers")
    pipeline.node.reorg(5)
    renamed = json.loads(json.dumps(deduplicated(**backend)).replace("chain", "poly"))
    pipeline.run_job(*renamed, {"poly": dataset()})

    expected = first_transfers(pipeline.all_transfers())
    assert database.transfers("transfers") == expected
    assert listed(pipeline) == {transfer.recipient for transfer in expected}


def test_a_renamed_pipeline_is_told_whose_keys_it_sees(pipeline, penstock):
    pipeline.run_job(*deduplicated())
    pipeline.file.write_text(pipeline.file.read_text().replace('"test"', '"renamed"'))
    assert "of pipeline 'test'" in penstock("run", pipeline.file).stderr


@pytest.mark.parametrize("backend", BACKENDS.values(), ids=BACKENDS)
def test_a_replay_after_a_cleanup_still_deduplicates(pipeline, penstock, database, backend):
    sinks, transforms = deduplicated(**backend)
    pipeline.run_job(sinks, transforms)
    penstock("table", "remove", pipeline.file, "list", *listed(pipeline))
    sinks["late"] = table("late", "kept")
    pipeline.run_job(sinks, transforms, {"chain": dataset(batch_size=20)})

    assert database.transfers("late") == first_transfers(pipeline.all_transfers())
    assert listed(pipeline) == set()


def test_clearing_spares_a_key_that_a_user_put_back_and_needs_no_query(pipeline, database):
    sinks, transforms = deduplicated()
    pipeline.run_job(sinks, transforms)
    key = listed(pipeline).pop()
    database.execute("DELETE FROM streamling.watched WHERE value = %s", key)
    database.execute("INSERT INTO streamling.watched VALUES (%s)", key)

    del transforms["list"]["sql"]
    database.execute("TRUNCATE transfers")
    pipeline.run_job(sinks, transforms, NO_BLOCKS, flags=["--clear-state"])
    assert listed(pipeline) == {key}


@pytest.mark.parametrize(
    ("column", "message"),
    [("n int UNIQUE DEFAULT 1", "only the key column may be unique"), ("n int NOT NULL", "'n' of")],
)
def test_a_table_that_cannot_take_a_key_stops_the_run(pipeline, database, column, message):
    database.execute(
        f"CREATE SCHEMA streamling; CREATE TABLE streamling.watched (value text UNIQUE, {column})"
    )
    assert message in pipeline.run_job(*deduplicated(), expect=1).stderr


@pytest.mark.parametrize("backend", ["uncached", "triggers"])
def test_a_ledger_that_vanishes_mid_run_is_made_again(pipeline, database, backend):
    run = pipeline.start(*deduplicated(**BACKENDS[backend]))
    pipeline.catch_up(run)
    database.execute("DROP SCHEMA streamling CASCADE")
    pipeline.node.mine(20)
    pipeline.catch_up(run)
    assert database.transfers("transfers") == first_transfers(pipeline.all_transfers())
