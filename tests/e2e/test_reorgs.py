"""After a reorg, each table is what one run over the surviving chain would have written."""

import psycopg
import pytest
from pipelines import Pipeline, dataset, sql, table

KEYS = pytest.mark.parametrize("key", [{}, {"primary_key": "id"}], ids=["keyless", "keyed"])
# A row for each token, which every third transfer deletes.
LATEST = {
    "latest": sql(
        """SELECT address AS "from", id AS "order", amount,
                  CASE WHEN log_index % 3 = 0 THEN 'd' ELSE 'i' END AS _gs_op FROM chain""",
        "from",
    )
}


@KEYS
def test_orphaned_rows_go_while_running_and_while_stopped(pipeline, database, key):
    run = pipeline.start({"out": table(parallelism=3, **key)})
    for depth in (1, 5, 2):
        pipeline.catch_up(run)
        pipeline.fork(depth)
    pipeline.catch_up(run)
    assert database.transfers("transfers") == pipeline.all_transfers()
    run.kill()

    pipeline.fork(7)
    again = pipeline.run_job({"out": table(parallelism=2, **key)})
    assert database.transfers("transfers") == pipeline.all_transfers()
    assert "have moved" not in run.stderr + again.stderr


@pytest.mark.parametrize(
    "rule", [{}, {"on_conflict": "nothing"}, {"update_where": {"amount": ">"}}], ids=str
)
def test_overwritten_and_deleted_rows_come_back(pipeline, database, rule):
    def sinks(name):
        return {name: table(name, "latest", primary_key="from", **rule)}

    pipeline.run_job(sinks("forked"), LATEST)
    before = set(database.rows("TABLE forked"))
    pipeline.node.reorg(4)
    # The new blocks are not read, so that whatever is there has been put back by the undo.
    sources = {"chain": dataset(end_block=26)}
    pipeline.run_job(sinks("forked") | sinks("clean"), LATEST, sources)

    assert set(database.rows("TABLE forked")) == set(database.rows("TABLE clean")) != before


def test_two_sinks_of_one_table_undo_only_their_own_rows(pipeline, database, devnet, penstock):
    other = devnet("--blocks=30", "--transfers-per-block=2", "--seed=2")
    penstock.endpoints["base"] = other.url
    sources = {"chain": dataset(), "other": dataset("base.erc20_transfers")}
    sinks = {"out": table(), "beside": table(source="other")}
    pipeline.run_job(sinks, sources=sources)
    pipeline.fork(5)

    pipeline.run_job(sinks, sources=sources)
    expected = pipeline.all_transfers() + other.transfers(0, 30)
    assert sorted(database.transfers("transfers")) == sorted(expected)


def test_a_key_keeps_the_final_write_of_another_source(pipeline, database, devnet, penstock):
    other = devnet("--blocks=5", "--finality-depth=0", "--seed=2")
    penstock.endpoints["base"] = other.url
    query = "SELECT 1 AS one, id FROM chain UNION ALL SELECT 1 AS one, id FROM other"
    job = ({"out": table(source="both", primary_key="one")}, {"both": sql(query, "one")})
    sources = {"chain": dataset(), "other": dataset("base.erc20_transfers")}
    pipeline.run_job(*job, sources)
    last = other.transfers(6, other.mine())[-1]
    pipeline.run_job(*job, sources)
    pipeline.node.reorg(5)

    undone = pipeline.run_job(*job, sources | {"chain": dataset(end_block=25)})
    assert "reorganisation" in undone.stderr
    assert database.rows("TABLE transfers") == [(1, last.id)]


def test_keyless_rows_that_have_moved_are_searched_for(pipeline, database):
    database.execute("CREATE TABLE transfers (address text, note text)")
    job = ({"out": table(source="twins")}, {"twins": sql("SELECT address FROM chain", "address")})
    pipeline.run_job(*job)
    database.execute("UPDATE transfers SET note = 'seen' WHERE (ctid::text::point)[1]::int % 2 = 0")
    database.execute("VACUUM FULL transfers")
    pipeline.fork(5)

    assert "have moved" in pipeline.run_job(*job).stderr
    expected = sorted((each.address,) for each in pipeline.all_transfers())
    assert sorted(database.rows("SELECT address FROM transfers")) == expected


@KEYS
def test_only_blocks_that_are_not_final_are_journalled(penstock, database, devnet, key):
    pipeline = Pipeline(penstock, database, devnet("--blocks=70", "--transfers-per-block=5"))
    for _ in range(2):
        head = pipeline.node.mine(3)
        pipeline.run_job({"out": table(**key)})
        journalled = database.rows("SELECT unit FROM _penstock_journal ORDER BY 1")
        assert journalled == [(t.block_number,) for t in pipeline.node.transfers(head - 63, head)]


def test_a_failed_undo_changes_nothing_and_is_done_again(pipeline, database):
    sinks = {"out": table(primary_key="id")}
    pipeline.run_job(sinks)
    before = database.transfers("transfers")
    database.execute("CREATE TABLE payouts (id text REFERENCES transfers)")
    database.execute("INSERT INTO payouts VALUES (%s)", before[-1].id)
    pipeline.fork(3)

    failed = pipeline.run_job(sinks, expect=1)
    assert "undoing the rows of 'chain' after" in failed.stderr
    assert "payouts_id_fkey" in failed.stderr
    assert database.transfers("transfers") == before

    database.execute("DELETE FROM payouts")
    pipeline.run_job(sinks)
    assert database.transfers("transfers") == pipeline.all_transfers()


def test_a_fork_deeper_than_the_journal_stops_with_a_remedy_that_works(
    pipeline, database, wait_until
):
    pipeline.run_job({"out": table()})
    database.execute("CREATE UNIQUE INDEX ON transfers (id)")
    run = pipeline.start({"out": table(primary_key="id")})
    assert "written under another key or rule" in run.stderr
    pipeline.fork(2)

    assert wait_until(lambda: run.returncode) == 1
    assert "can be undone only after block 30" in run.stderr
    first = run.stderr.split("its rows of blocks ")[1].split()[0]
    database.execute(f"DELETE FROM transfers WHERE block_number >= {first}")
    database.execute(run.stderr.split("then run ")[1].split(";")[0])
    pipeline.run_job({"out": table(primary_key="id")})
    assert database.transfers("transfers") == pipeline.all_transfers()


@KEYS
@pytest.mark.parametrize(
    ("edit", "name"),
    [
        ("ALTER TABLE transfers RENAME TO renamed", "renamed"),
        ("DROP TABLE transfers", "transfers"),
        ("ALTER TABLE transfers ADD note text DEFAULT '', ALTER amount TYPE numeric(90,2)", None),
    ],
    ids=["renamed", "dropped", "altered"],
)
def test_the_journal_keeps_up_with_its_table(pipeline, database, key, edit, name):
    name = name or "transfers"
    pipeline.run_job({"out": table(**key)})
    database.execute(edit)
    pipeline.fork(3)

    pipeline.run_job({"out": table(name, **key)})
    expected = pipeline.all_transfers()
    assert database.transfers(name) == expected
    assert database.value("SELECT count(*) FROM _penstock_journal") == len(expected)


def test_no_writer_gets_past_a_reorg_before_all_have_undone_it(pipeline, database):
    sinks = {"out": table(primary_key="id", parallelism=4, on_error="dead_letter")}
    run = pipeline.start(sinks)
    database.execute("CREATE UNIQUE INDEX ON transfers (block_number, log_index)")
    pipeline.catch_up(run)
    with psycopg.connect(database.url) as holder:
        holder.execute("SELECT FROM _penstock_positions WHERE writer = 0 FOR UPDATE")
        pipeline.node.reorg(10)
        pipeline.node.mine()
        rewound = "SELECT count(*) FROM _penstock_positions WHERE checkpoint @> %s"
        run.wait_until(lambda: database.value(rewound, '{"chain": {"unit": 20}}') == 3)
    pipeline.catch_up(run)
    assert database.transfers("transfers") == pipeline.all_transfers()


def test_a_finished_job_drops_its_journal_once_its_blocks_are_final(pipeline, database):
    sources = {"chain": dataset(end_block=30)}
    assert "to 30 are not final" in pipeline.run_job({"out": table()}, sources=sources).stderr
    pipeline.node.mine(100)
    assert "not final" not in pipeline.run_job({"out": table()}, sources=sources).stderr
    assert database.value("SELECT count(*) FROM _penstock_journal") == 0


def test_stalled_finality_draws_one_warning(penstock, database, devnet):
    node = devnet("--blocks=10010", "--transfers-per-block=1", "--finality-depth=99999")
    pipeline = Pipeline(penstock, database, node)
    sinks = {"out": table(parallelism=2, batch_size=1)}
    result = pipeline.run_job(sinks, sources={"chain": dataset(start_at=9990)})

    assert result.stderr.count("blocks of source 'chain' are not final") == 1


@KEYS
def test_a_reorg_leaves_the_rows_of_another_pipeline(pipeline, database, devnet, penstock, key):
    """Both have the same table, and the same names for their sink and source."""
    other = devnet("--blocks=30", "--transfers-per-block=2", "--seed=2")
    penstock.endpoints["base"] = other.url
    text = pipeline.write(
        {"out": table(**key)}, sources={"chain": dataset("base.erc20_transfers")}
    ).read_text()
    file = penstock.home / "other.yaml"
    file.write_text(text.replace('"test"', '"other"'))
    beside = penstock.start_pipeline(file)
    run = pipeline.start({"out": table(**key)})

    for node in (pipeline.node, other, None):
        pipeline.catch_up(run)
        database.wait_for_block(other.head(), beside, "other", "chain")
        expected = pipeline.all_transfers() + other.transfers(0, other.head())
        assert sorted(database.transfers("transfers")) == sorted(expected)
        if node:
            node.reorg(5)
            node.mine()
