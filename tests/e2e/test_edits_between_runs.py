"""The file or the tables change while the pipeline is stopped. No row may go or double unseen."""

import pytest
from pipelines import dataset, sql, table
from watchlists import watched

OUT = {"out": table()}


def test_a_stored_position_outranks_a_later_start_at(pipeline, database):
    pipeline.run_job(OUT, sources={"chain": dataset(start_at=10)})
    head = pipeline.node.mine(20)
    again = pipeline.run_job(OUT, sources={"chain": dataset(start_at=45)})

    assert "keeps its position" in again.stderr
    assert database.transfers("transfers") == pipeline.node.transfers(10, head)


def test_a_filter_that_now_skips_blocks_says_which(pipeline):
    pipeline.run_job(OUT)
    pipeline.node.mine(20)
    again = pipeline.run_job(OUT, sources={"chain": dataset(filter="block_number >= 45")})

    assert "will not get blocks 31 to 44" in again.stderr


def test_a_table_made_anew_is_filled_from_the_start_in_the_file(pipeline, database):
    pipeline.run_job(OUT, sources={"chain": dataset(start_at=20)})
    database.execute("CREATE TABLE t (LIKE transfers); DROP TABLE transfers")
    database.execute("ALTER TABLE t RENAME TO transfers")

    pipeline.run_job(OUT)
    assert database.transfers("transfers") == pipeline.all_transfers()


def test_a_position_follows_its_table_through_a_rename(pipeline, database):
    pipeline.run_job(OUT)
    pipeline.node.mine(5)
    pipeline.run_job({"out": table("second")})
    database.execute("DROP TABLE transfers; ALTER TABLE second RENAME TO transfers")
    pipeline.node.mine(5)

    pipeline.run_job(OUT)
    assert database.transfers("transfers") == pipeline.all_transfers()


def test_a_copy_of_the_table_is_used_only_once_it_is_vouched_for(pipeline, database):
    pipeline.run_job(OUT)
    database.execute("CREATE TABLE t AS TABLE transfers; DROP TABLE transfers")
    database.execute("ALTER TABLE t RENAME TO transfers")
    pipeline.node.mine(5)
    refused = pipeline.run_job(OUT, expect=1)

    database.execute(refused.stderr.split("rows, run ")[1].split(";")[0])
    pipeline.run_job(OUT)
    assert database.transfers("transfers") == pipeline.all_transfers()


def test_a_renamed_sink_keeps_the_first_start_of_latest(pipeline, database):
    sources = {"chain": dataset(start_at="latest")}
    first = pipeline.node.head() + 1
    pipeline.start({"old": table(primary_key="id")}, sources=sources).terminate()
    expected = pipeline.node.transfers(first, pipeline.node.mine(5))

    run = pipeline.start({"new": table("other")}, sources=sources)
    run.wait_until(lambda: database.transfers("other") == expected, "the blocks of the downtime")


def test_another_chain_is_not_taken_for_a_reorg(pipeline, penstock, devnet):
    pipeline.run_job(OUT)
    penstock.endpoints["matic"] = devnet("--blocks=50", "--chain-id=137", "--seed=2").url

    assert "began on chain 31337, and now reads chain 137" in pipeline.run_job(OUT, expect=1).stderr


def test_a_database_that_went_back_in_time_is_noticed(pipeline, database):
    run = pipeline.start(OUT)
    pipeline.catch_up(run)
    database.execute(
        """DELETE FROM transfers; DELETE FROM _penstock_journal;
           UPDATE _penstock_positions SET checkpoint = origin, undo_floor = '{}'"""
    )
    pipeline.node.mine()

    run.wait_for_log("failed over or been restored")
    pipeline.catch_up(run)
    assert database.transfers("transfers") == pipeline.all_transfers()


def test_a_changed_query_or_filter_is_reported_once(pipeline):
    def stderr_of(query="SELECT id FROM chain", **keys):
        sources = {"chain": dataset(**keys)}
        return pipeline.run_job({"out": table(source="ids")}, {"ids": sql(query)}, sources).stderr

    assert "changed" not in stderr_of()
    assert "changed" not in stderr_of("select ID\n from chain", filter="block_number <= 30")
    assert "'ids' changed" in stderr_of("SELECT id FROM chain WHERE log_index > 0")
    assert "rows already written stay" in stderr_of()
    assert "'chain' changed" in stderr_of(filter="log_index > 0")
    assert "changed" not in stderr_of(filter="log_index > 0")
    assert "'chain' changed" in stderr_of(dataset_name="matic.raw_logs", filter="log_index > 0")


def test_a_null_key_is_refused_even_where_the_table_allows_it(pipeline, database):
    database.execute("CREATE TABLE transfers (id text UNIQUE)")
    transforms = {"few": sql("SELECT CASE WHEN block_number <> 7 THEN id END AS id FROM chain")}
    failed = pipeline.run_job({"out": table(source="few", primary_key="id")}, transforms, expect=1)

    assert "rejected the row at 7:" in failed.stderr
    assert "'id' is NULL" in failed.stderr


def test_a_view_is_written_through(pipeline, database):
    database.execute("CREATE TABLE base (id text); CREATE VIEW ids AS TABLE base")
    final = {"chain": dataset(finality_depth=0)}
    pipeline.run_job({"x": table("ids", "a")}, {"a": sql("SELECT id FROM chain")}, final)
    assert database.value("SELECT count(*) FROM base") == len(pipeline.all_transfers())


def test_validate_names_the_changed_node_and_the_block(pipeline, penstock):
    sinks = {"out": table(source="shaped")}
    pipeline.run_job(sinks, {"shaped": sql("SELECT id, log_index FROM chain")})
    doubled = {"shaped": sql("SELECT id, log_index * 2 AS log_index FROM chain")}

    checked = penstock("validate", pipeline.write(sinks, doubled))
    assert checked.returncode == 0
    for log in (checked.stderr, pipeline.run_job(sinks, doubled).stderr):
        assert "'shaped' changed" in log
        assert "from block 31 of 'chain'" in log


def test_a_list_in_another_table_is_a_change(pipeline, penstock):
    pipeline.run_job(*watched())
    other = watched(backend_entity_name="other")

    for log in (
        penstock("validate", pipeline.write(*other)).stderr,
        pipeline.run_job(*other).stderr,
    ):
        assert "'list' changed" in log
        assert "from block 31 of 'chain'" in log


def test_a_fraction_is_not_stored_in_a_column_made_for_integers(pipeline, database):
    def selecting(amount):
        query = f"SELECT id, {amount} AS amount FROM chain WHERE amount < 1000000"
        return {"out": table(source="shaped")}, {"shaped": sql(query)}

    pipeline.run_job(*selecting("amount"))
    pipeline.node.mine(30)
    rows = database.rows("TABLE transfers")

    assert "ALTER TABLE" in pipeline.run_job(*selecting("amount / 1e6"), expect=1).stderr
    assert database.rows("TABLE transfers") == rows


@pytest.mark.parametrize("keys", [{}, {"cache": True}])
def test_a_list_that_has_gone_is_not_made_anew(pipeline, penstock, database, keys):
    token = pipeline.all_transfers()[0].address
    penstock("table", "add", pipeline.write(*watched(**keys)), "list", token)
    pipeline.run_job(*watched(**keys))
    database.execute("ALTER TABLE streamling.watched RENAME TO away")
    pipeline.node.mine(30)
    assert "was in use and has gone" in pipeline.refusal(*watched(**keys))

    database.execute("ALTER TABLE streamling.away RENAME TO watched")
    pipeline.run_job(*watched(**keys))
    wanted = [each for each in pipeline.all_transfers() if each.address == token]
    assert database.transfers("transfers") == wanted


def test_a_list_that_the_provider_can_see_is_pointed_out(pipeline, penstock):
    for verb in ("validate", "run"):
        file = pipeline.write(*watched(), job=True)
        assert penstock(verb, file).stderr.count("`pushdown: static`") == 1
        file = pipeline.write(*watched(), {"chain": dataset(pushdown="static")}, job=True)
        assert "pushdown" not in penstock(verb, file).stderr


def test_a_volatile_key_has_one_writer(pipeline, database):
    sinks = {"out": table(source="keyed", primary_key="k", parallelism=4)}
    log = pipeline.run_job(sinks, {"keyed": sql("SELECT *, uuid() AS k FROM chain")}).stderr

    assert "its key is made by uuid()" in log
    assert database.value("SELECT count(*) FROM _penstock_positions") == 1
    assert database.transfers("transfers") == pipeline.all_transfers()


def test_a_key_is_not_computed_otherwise_while_its_writers_are_uneven(pipeline, database):
    sinks = {"out": table(source="keyed", primary_key="k", parallelism=2)}
    pipeline.run_job(sinks, {"keyed": sql("SELECT id, id AS k FROM chain")})
    behind = database.value("SELECT checkpoint::text FROM _penstock_positions WHERE writer = 0")
    pipeline.node.mine(5)
    pipeline.run_job(sinks, {"keyed": sql("SELECT id, id AS k FROM chain")})
    database.execute("UPDATE _penstock_positions SET checkpoint = %s WHERE writer = 0", behind)

    message = pipeline.refusal(sinks, {"keyed": sql("SELECT id, upper(id) AS k FROM chain")})
    assert "stopped at 30 and at 35" in message
