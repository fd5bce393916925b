"""The local state of sinks without transactions, seen through webhooks."""

import sqlite3
from contextlib import closing

from pipelines import dataset, ids_of, sql, table

from devtools.receiver import Answer


def test_an_added_webhook_gets_only_new_rows_unless_it_backfills(pipeline, hooks):
    first = {"table": table(), "first": hooks.sink("first")}
    pipeline.run_job(first)
    pipeline.node.mine(5)
    added = {"new": hooks.sink("new"), "all": hooks.sink("all", backfill=True)}
    log = pipeline.run_job(first | added).stderr

    assert hooks.ids("first") == hooks.ids("all") == ids_of(pipeline.all_transfers())
    assert hooks.ids("new") == ids_of(pipeline.node.transfers(31, 35))
    assert "sink 'new' is new to the pipeline" in log


def test_renaming_the_only_webhook_does_not_repeat_history(pipeline, hooks):
    pipeline.run_job({"before": hooks.sink("same")})
    pipeline.node.mine(5)
    pipeline.run_job({"after": hooks.sink("same")})
    assert hooks.ids("same") == ids_of(pipeline.all_transfers())


def test_a_renamed_webhook_gets_what_the_old_one_was_refused(pipeline, hooks):
    pipeline.run_job({"before": hooks.sink("hook")})
    pipeline.node.mine(5)
    hooks.script.append(Answer(404))
    pipeline.run_job({"before": hooks.sink("wrong")}, expect=1)
    pipeline.run_job({"after": hooks.sink("hook")})
    assert hooks.ids("hook") == ids_of(pipeline.all_transfers())


def test_starting_over_restores_no_row_that_is_read_again(pipeline, hooks):
    sinks = {"hook": hooks.sink("hook", **{"from": "some", "primary_key": "address"})}
    pipeline.node.mine(50)
    pipeline.run_job(sinks, {"some": sql("SELECT * FROM chain")})
    pipeline.node.reorg(64)
    hooks.requests.clear()
    nothing = {"some": sql("SELECT * FROM chain WHERE log_index < 0")}
    pipeline.run_job(sinks, nothing, flags=["--clear-state"])
    assert {row["_gs_op"] for row in hooks.rows} == {"d"}


def test_starting_over_gets_past_an_undo_that_is_refused(pipeline, hooks):
    sinks = {"hook": hooks.sink("hook")}
    pipeline.run_job(sinks)
    pipeline.fork(30)
    hooks.answer = lambda request: Answer(400 if request.rows[0]["_gs_op"] == "d" else 200)
    assert "taking rows back" in pipeline.run_job(sinks, expect=1).stderr
    pipeline.run_job(sinks, flags=["--clear-state"])
    assert hooks.ids("hook")[300:] == ids_of(pipeline.all_transfers())


def test_a_second_copy_takes_over(pipeline, hooks):
    sinks, sources = {"hook": hooks.sink("hook")}, {"chain": dataset(poll_interval="20ms")}
    older = pipeline.start(sinks, sources=sources)
    older.wait_until(lambda: len(hooks.rows) == 300)
    newer = pipeline.start(sinks, sources=sources)
    pipeline.node.mine()

    assert older.wait() == 1
    assert "taken over" in older.stderr
    newer.wait_until(lambda: set(hooks.ids("hook")) == set(ids_of(pipeline.all_transfers())))
    assert hooks.ids("hook").count(pipeline.all_transfers()[-1].id) == 1


def test_state_that_is_newer_or_damaged_is_refused(pipeline, hooks, penstock):
    sinks = {"hook": hooks.sink("hook")}
    pipeline.run_job(sinks)
    [file] = penstock.home.glob("**/sinks/*.sqlite")
    assert file.parent.stat().st_mode & 0o077 == 0
    with closing(sqlite3.connect(file, autocommit=True)) as state:
        state.execute("UPDATE sink SET version = 3")
    assert "upgrade Penstock" in pipeline.run_job(sinks, expect=1).stderr

    file.write_text("not a database " * 100)
    assert "restore the file" in pipeline.run_job(sinks, expect=1).stderr
    assert len(hooks.rows) == 300
