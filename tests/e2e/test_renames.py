"""A position and its journal belong to the destination, not to the names in the file."""

import json
import re

import pytest
from pipelines import dataset, ids_of, sql, table
from watchlists import deduplicated, first_transfers, listed, watched

from devtools.receiver import Answer

RENAMES = [{"sink"}, {"pipeline"}, {"source"}, {"sink", "pipeline", "source"}]
every_rename = pytest.mark.parametrize("renamed", RENAMES, ids=lambda each: "+".join(sorted(each)))


def named(pipeline, renamed, sink, **source_keys):
    """The nodes of a pipeline in which the parts in `renamed` have another name."""
    pipeline.top_keys = {"name": "new" if "pipeline" in renamed else "test"}
    source = "other" if "source" in renamed else "chain"
    sinks = {"new" if "sink" in renamed else "out": sink | {"from": source}}
    return sinks, None, {source: dataset(**source_keys)}


@every_rename
@pytest.mark.parametrize("keys", [{}, {"primary_key": "id", "parallelism": 2}])
def test_a_renamed_table_sink_doubles_nothing_and_undoes_the_old_ones_orphans(
    pipeline, database, renamed, keys
):
    pipeline.run_job(*named(pipeline, (), table(**keys)))
    assert (
        "adopts the position" in pipeline.run_job(*named(pipeline, renamed, table(**keys))).stderr
    )
    pipeline.fork(4)

    log = pipeline.run_job(*named(pipeline, renamed, table(**keys))).stderr
    assert "adopts" not in log
    assert "changed" not in log
    assert database.transfers("transfers") == pipeline.all_transfers()


@every_rename
def test_a_renamed_webhook_gets_its_backlog_and_its_retractions(pipeline, hooks, renamed):
    pipeline.run_job(*named(pipeline, (), hooks.sink("hook")))
    orphans = ids_of(pipeline.node.transfers(28, 30))
    pipeline.fork(3)
    pipeline.run_job(*named(pipeline, renamed, hooks.sink("hook")))

    assert hooks.ids("hook", "d") == orphans[::-1]
    assert sorted(hooks.ids("hook")) == sorted(ids_of(pipeline.all_transfers()) + orphans)


@every_rename
def test_a_rename_leaves_no_gap_after_latest(pipeline, database, renamed):
    pipeline.start(*named(pipeline, (), table(), start_at="latest")).terminate()
    expected = pipeline.node.transfers(31, pipeline.node.mine(3))

    run = pipeline.start(*named(pipeline, renamed, table(), start_at="latest"))
    run.wait_until(lambda: database.transfers("transfers") == expected, "the downtime's blocks")


def test_a_webhook_that_fell_behind_keeps_its_backlog_under_a_new_name(pipeline, hooks):
    pipeline.run_job({"table": table(), "old": hooks.sink("hook")})
    hooks.answer = lambda _: Answer(503)
    run = pipeline.start({"table": table(), "old": hooks.sink("hook")})
    pipeline.node.mine(10)
    pipeline.catch_up(run)
    run.kill()
    hooks.answer = lambda _: Answer()

    pipeline.run_job({"table": table(), "new": hooks.sink("hook")})
    assert hooks.ids("hook") == ids_of(pipeline.all_transfers())


def test_a_renamed_pipeline_keeps_its_local_list(pipeline, penstock, database):
    nodes = watched(backend_type="InMemory")
    token = pipeline.all_transfers()[0].address
    penstock("table", "add", pipeline.write(*nodes), "list", token)
    pipeline.run_job(*nodes)
    pipeline.node.mine(30)
    pipeline.top_keys = {"name": "new"}
    pipeline.run_job(*nodes)

    wanted = [each for each in pipeline.all_transfers() if each.address == token]
    assert database.transfers("transfers") == wanted


def test_a_rename_along_with_an_edit_is_refused_with_the_old_name(pipeline):
    pipeline.run_job({"old": table(source="some")}, {"some": sql("SELECT * FROM chain")})
    edited = {"some": sql("SELECT * FROM chain WHERE log_index > 0")}

    assert "sink 'old' of pipeline 'test'" in pipeline.refusal(
        {"new": table(source="some")}, edited
    )


def test_a_file_source_that_is_renamed_and_changed_may_not_double_a_table(pipeline, penstock):
    rows = penstock.home / "rows.csv"
    rows.write_text("id\n1\n2\n")
    source = {"type": "file", "path": str(rows), "format": "csv", "mode": {"type": "bounded"}}
    pipeline.run_job({"out": table(source="old")}, sources={"old": source})

    changed = {"new": source | {"filter": "id > 0"}}
    assert "has no key to stop rows" in pipeline.refusal(
        {"out": table(source="new")}, None, changed
    )


def test_a_new_name_with_a_new_table_is_a_new_pipeline(pipeline, database):
    pipeline.run_job({"out": table()})
    pipeline.top_keys = {"name": "new"}

    assert "adopts" not in pipeline.run_job({"out": table("other")}).stderr
    assert (
        database.transfers("other") == database.transfers("transfers") == pipeline.all_transfers()
    )


def test_another_file_of_the_same_name_does_not_end_the_first(pipeline, database):
    first, first_file = pipeline.start({"out": table()}), pipeline.file
    pipeline.catch_up(first)
    pipeline.file = first_file.with_name("second.yaml")
    ids = {"ids": sql("SELECT id FROM chain")}

    assert str(first_file) in pipeline.run_job({"out": table("other", "ids")}, ids, expect=1).stderr
    pipeline.node.mine()
    pipeline.catch_up(first)
    assert database.value("SELECT to_regclass('other')") is None


def test_another_file_of_the_same_name_does_not_take_a_webhooks_position(pipeline, hooks):
    pipeline.run_job({"hook": hooks.sink("first")})
    pipeline.file = pipeline.file.with_name("second.yaml")

    assert "pipeline.yaml" in pipeline.run_job({"hook": hooks.sink("second")}, expect=1).stderr
    assert hooks.ids("second") == []


def test_a_moved_file_resumes(pipeline, database, hooks):
    sinks = {"out": table(), "hook": hooks.sink("hook")}
    pipeline.run_job(sinks)
    pipeline.file = pipeline.file.rename(pipeline.file.with_name("moved.yaml"))
    pipeline.node.mine(5)
    pipeline.run_job(sinks)

    assert database.transfers("transfers") == pipeline.all_transfers()
    assert hooks.ids("hook") == ids_of(pipeline.all_transfers())


def test_webhooks_that_swap_addresses_are_refused(pipeline, hooks):
    pipeline.run_job({"a": hooks.sink("one"), "b": hooks.sink("two")})
    swapped = pipeline.run_job({"a": hooks.sink("two"), "b": hooks.sink("one")}, expect=1)

    assert "its destination is now that of sink 'b'" in swapped.stderr


def test_a_renamed_job_repairs_the_range_before_its_own(sparse, database):
    sparse.run_job({"out": table()}, sources={"chain": dataset(end_block=100)})
    sparse.node.reorg(5)
    sparse.node.mine(5)
    sparse.top_keys = {"name": "next"}
    sparse.run_job({"out": table()}, sources={"chain": dataset(start_at=101)})

    assert database.transfers("transfers") == sparse.all_transfers()


def test_a_backfill_does_not_end_the_stream_beside_it(pipeline):
    sinks = {"out": table(primary_key="id")}
    live = pipeline.start(sinks)
    pipeline.catch_up(live)
    pipeline.top_keys, pipeline.file = {"name": "old"}, pipeline.file.with_name("old.yaml")
    assert "adopts" not in pipeline.run_job(sinks, sources={"chain": dataset(end_block=10)}).stderr

    pipeline.node.mine()
    pipeline.catch_up(live)


@every_rename
def test_a_table_that_is_truncated_along_with_a_rename_is_filled_from_its_origin(
    pipeline, database, renamed
):
    run = pipeline.start(*named(pipeline, (), table(), start_at="latest"))
    expected = pipeline.node.transfers(31, pipeline.node.mine(3))
    pipeline.catch_up(run)
    run.terminate()
    database.execute("TRUNCATE transfers")

    run = pipeline.start(*named(pipeline, renamed, table(), start_at="latest"))
    run.wait_until(lambda: database.transfers("transfers") == expected, "the rows")


@every_rename
@pytest.mark.parametrize("backend", [{}, {"backend_type": "InMemory"}])
def test_keys_that_the_pipeline_found_follow_a_rename(pipeline, database, renamed, backend):
    pipeline.run_job(*deduplicated(**backend))
    sinks, _, sources = named(pipeline, renamed, table())
    transforms = json.dumps(deduplicated(**backend)[1]).replace("chain", next(iter(sources)))
    nodes = dict.fromkeys(sinks, table(source="kept")), json.loads(transforms), sources
    pipeline.fork(10)
    pipeline.run_job(*nodes)

    assert database.transfers("transfers") == first_transfers(pipeline.all_transfers())
    assert listed(pipeline) == {each.recipient for each in pipeline.all_transfers()}


def test_webhooks_may_move_to_one_address_in_turn(pipeline, hooks):
    for a, b in (("one", "one"), ("two", "one"), ("two", "two")):
        pipeline.run_job({"a": hooks.sink(a), "b": hooks.sink(b)})
    assert hooks.ids("two") == []


@pytest.mark.parametrize("moves", [False, True])
@pytest.mark.parametrize("keys", [{}, {"primary_key": "id"}])
def test_a_pipeline_that_is_renamed_and_edited_leaves_the_table_right(
    pipeline, database, keys, moves
):
    sinks = {"out": table(source="all", **keys)}
    pipeline.run_job(sinks, {"all": sql("SELECT * FROM chain")})
    pipeline.fork(3)
    pipeline.top_keys = {"name": "new"}
    if moves:
        pipeline.file = pipeline.file.rename(pipeline.file.with_name("moved.yaml"))
    edited = {"all": sql("SELECT * FROM chain WHERE log_index >= 0")}
    if not keys:
        database.execute(re.search(r"TRUNCATE .*?;", pipeline.refusal(sinks, edited))[0])
    pipeline.run_job(sinks, edited)

    assert database.transfers("transfers") == pipeline.all_transfers()


def test_a_sink_that_is_vouched_to_be_new_still_undoes_the_old_ones_orphans(pipeline, database):
    def half(parity):
        query = f"SELECT * FROM chain WHERE log_index % 2 = {parity}"
        return {f"sink{parity}": table(source="some")}, {"some": sql(query)}

    pipeline.run_job(*half(0))
    database.execute(re.search(r"UPDATE .*?;", pipeline.refusal(*half(1)))[0])
    pipeline.fork(3)
    pipeline.run_job(*half(1))

    rows = pipeline.all_transfers()
    expected = [each for each in rows if each.log_index % 2 or each.block_number <= 27]
    assert database.transfers("transfers") == expected


def test_a_table_that_was_moved_to_another_schema_is_refused(pipeline, database):
    pipeline.run_job({"out": table()})
    database.execute("CREATE SCHEMA app; ALTER TABLE transfers SET SCHEMA app")
    moved = {"out": table(schema="app")}

    database.execute(re.search(r"TRUNCATE .*?;", pipeline.refusal(moved))[0])
    pipeline.run_job(moved)
    assert database.transfers("app.transfers") == pipeline.all_transfers()


def test_a_rename_that_a_restore_takes_back_is_made_again(pipeline, database):
    pipeline.run_job(*named(pipeline, (), table()))
    database.execute(
        """CREATE TABLE positions AS TABLE _penstock_positions;
           CREATE TABLE journal AS TABLE _penstock_journal"""
    )
    nodes = named(pipeline, RENAMES[-1], table())
    pipeline.run_job(*nodes)
    run = pipeline.start(*nodes)
    database.execute(
        """DELETE FROM _penstock_positions; INSERT INTO _penstock_positions TABLE positions;
           DELETE FROM _penstock_journal; INSERT INTO _penstock_journal TABLE journal"""
    )
    pipeline.fork(3)

    database.wait_for_block(31, run, "new", "other")
    assert database.transfers("transfers") == pipeline.all_transfers()


def test_a_position_without_notes_never_gets_only_some_amid_a_rename(pipeline, database):
    pipeline.run_job(*named(pipeline, (), table()))
    database.execute(
        """UPDATE _penstock_positions
           SET definitions = jsonb_build_object('chain', definitions -> 'chain');
           ALTER TABLE _penstock_positions
           ADD CHECK (definitions ? '(lineage)' OR NOT definitions ? '(was test)')"""
    )

    assert "adopts" in pipeline.run_job(*named(pipeline, {"pipeline"}, table())).stderr
    assert database.transfers("transfers") == pipeline.all_transfers()


def test_a_copy_under_the_old_names_exits(pipeline, database, hooks):
    def nodes(renamed):
        return named(pipeline, renamed, table())[0] | {"hook": hooks.sink("hook")}

    older = pipeline.start(nodes(()))
    pipeline.catch_up(older)
    older.wait_until(lambda: len(hooks.rows) == 300)
    newer = pipeline.start(nodes({"pipeline", "sink"}))
    pipeline.node.mine()

    assert older.wait() == 1
    assert "taken over" in older.stderr
    database.wait_for_block(31, newer, "new", "chain")
    assert database.transfers("transfers") == pipeline.all_transfers()


def test_a_variable_elsewhere_in_the_file_hides_no_rename(pipeline, penstock):
    def run(name, query):
        pipeline.top_keys = {"name": name}
        sources = {"chain": dataset("${CHAIN}.erc20_transfers")}
        file = pipeline.write({"out": table(source="all")}, {"all": sql(query)}, sources, job=True)
        return penstock("run", file, env={"CHAIN": "matic"})

    assert run("matic-old", "SELECT * FROM chain").returncode == 0
    assert "'matic-old'" in run("matic-new", "SELECT * FROM chain WHERE log_index >= 0").stderr
