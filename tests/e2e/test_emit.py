"""A sink with `emit` gets a block's rows only after confirmations, or once the block is final."""

import json

import pytest
from pipelines import Pipeline, dataset, ids_of, sql, table, watchlist

# Penstock calls no block final that is nearer to the head, whatever the node says.
FINALITY = 48
FAST = {"poll_interval": "20ms"}


@pytest.fixture
def pipeline(penstock, database, devnet):
    """Its node calls the head itself final."""
    node = devnet("--blocks=100", "--transfers-per-block=3", "--finality-depth=0")
    return Pipeline(penstock, database, node)


def await_sink(pipeline, run, sink, block):
    query = """SELECT coalesce(bool_and(checkpoint -> 'chain' ->> 'anchor' = %s), false)
               FROM _penstock_positions WHERE sink = %s"""
    anchor = pipeline.node.call("eth_getBlockByNumber", hex(block), False)["hash"]
    run.wait_until(lambda: pipeline.database.value(query, anchor, sink), f"{sink} at {block}")


def stored_ids(pipeline, name):
    query = f"SELECT id FROM {name} ORDER BY block_number, log_index"
    return [id for (id,) in pipeline.database.rows(query)]


def test_each_sink_has_its_own_depth_through_reorgs_and_a_kill(pipeline, hooks):
    node = pipeline.node
    depths = {"pending": 0, "confirmed": 5, "settled": FINALITY}
    sinks = {
        "pending": table("pending"),
        "confirmed": table("confirmed", emit=5, parallelism=2),
        "settled": table("settled", emit="Finalized"),
        "credit": hooks.sink("credit", emit="finalized"),
    }

    def check(run):
        for name, depth in depths.items():
            await_sink(pipeline, run, name, node.head() - depth)
            assert pipeline.database.transfers(name) == node.transfers(0, node.head() - depth)
        final = ids_of(node.transfers(0, node.head() - FINALITY))
        run.wait_until(lambda: final[-1] in hooks.ids("credit"), "the last final row")
        assert list(dict.fromkeys(hooks.ids("credit"))) == final

    run = pipeline.start(sinks, sources={"chain": dataset(**FAST)})
    check(run)
    for depth in (3, 20, FINALITY):
        pipeline.fork(depth)
        check(run)
    run.kill()
    pipeline.fork(30)
    node.mine(60)
    check(pipeline.start(sinks))
    assert hooks.ids("credit", "d") == []


def test_a_finalized_sink_waits_while_finality_stalls_and_the_others_go_on(pipeline):
    node = pipeline.node
    node.set_habits("stuck-finality=30")
    sinks = {"pending": table("pending"), "settled": table("settled", emit="finalized")}
    run = pipeline.start(sinks, sources={"chain": dataset(**FAST)})
    await_sink(pipeline, run, "pending", node.mine(200))
    await_sink(pipeline, run, "settled", 30)
    node.set_habits()
    await_sink(pipeline, run, "settled", node.mine() - FINALITY)
    assert pipeline.database.transfers("settled") == node.transfers(0, node.head() - FINALITY)


@pytest.mark.parametrize(("emit", "depth"), [("finalized", FINALITY), (20, 20)])
def test_a_block_whose_logs_the_node_leaves_out_is_noticed(pipeline, emit, depth):
    node = pipeline.node
    wallet = next(each.recipient for each in node.transfers(90, 90))
    node.set_habits("log-hole=90-90")
    source = dataset(filter=f"recipient = '{wallet}'", **FAST)
    run = pipeline.start({"out": table(emit=emit)}, sources={"chain": source})
    await_sink(pipeline, run, "out", node.head() - depth)
    await_sink(pipeline, run, "out", node.mine(400) - depth)
    expected = [t for t in node.transfers(0, node.head() - depth) if t.recipient == wallet]
    assert pipeline.database.transfers("transfers") == expected


def test_a_job_ends_with_what_is_final_unless_it_names_its_last_block(pipeline):
    node = pipeline.node
    sinks = {"pending": table("pending"), "settled": table("settled", emit="finalized")}
    pipeline.run_job(sinks)
    assert pipeline.database.transfers("pending") == pipeline.all_transfers()
    assert pipeline.database.transfers("settled") == node.transfers(0, node.head() - FINALITY)

    file = pipeline.write(sinks, sources={"chain": dataset(end_block=95, **FAST)}, job=True)
    run = pipeline.penstock.start_pipeline(file)
    pipeline.fork(10)
    node.mine(FINALITY)
    assert run.wait() == 0, run.stderr
    assert pipeline.database.transfers("settled") == node.transfers(0, 95)


@pytest.mark.parametrize(("emit", "depth"), [("finalized", FINALITY), (4, 4)])
def test_keys_that_the_pipeline_finds_count_as_for_any_sink(pipeline, emit, depth):
    transforms = {
        "senders": watchlist(sql="SELECT right(sender, 2) FROM chain", cache=True),
        "known": sql(
            "SELECT * FROM chain WHERE dynamic_table_check('senders', right(recipient, 2))"
        ),
    }
    sinks = {"now": table("now", "known"), "later": table("later", "known", emit=emit)}
    run = pipeline.start(sinks, transforms, {"chain": dataset(**FAST)})
    for reorg in (2, 10, 30):
        pipeline.fork(reorg)
        head = pipeline.node.mine(20)
        await_sink(pipeline, run, "now", head)
        await_sink(pipeline, run, "later", head - depth)
        old_enough = [
            t for t in pipeline.database.transfers("now") if t.block_number <= head - depth
        ]
        assert pipeline.database.transfers("later") == old_enough != []


def test_history_too_comes_only_once_it_is_final(pipeline, hooks):
    node = pipeline.node
    wallets = {each.recipient for block in (10, 99) for each in node.transfers(block, block)}
    transforms = {
        "watched": watchlist(backfill=True, backfill_from="earliest"),
        "deposits": sql("SELECT * FROM chain WHERE dynamic_table_check('watched', recipient)"),
    }
    sinks = {
        "pending": table("pending", "deposits"),
        "credit": hooks.sink("credit", emit="finalized", backfill=True) | {"from": "deposits"},
    }
    run = pipeline.start(sinks, transforms, {"chain": dataset(start_at="latest", **FAST)})
    assert pipeline.penstock("table", "add", pipeline.file, "watched", *wallets).returncode == 0

    def deposits(last):
        return ids_of(each for each in node.transfers(0, last) if each.recipient in wallets)

    run.wait_until(lambda: stored_ids(pipeline, "pending") == deposits(node.head()), "history")
    final = deposits(node.head() - FINALITY)
    run.wait_until(lambda: len(hooks.ids("credit")) >= len(final), "the final part")
    assert sorted(hooks.ids("credit")) == sorted(final)

    pipeline.fork(5)
    final = deposits(node.mine(60) - FINALITY)
    run.wait_until(lambda: len(hooks.ids("credit")) >= len(final), "the rest")
    assert sorted(hooks.ids("credit")) == sorted(final)
    assert hooks.ids("credit", "d") == []


def test_a_sink_that_becomes_finalized_still_undoes_what_it_had(pipeline):
    pipeline.run_job({"out": table()})
    pipeline.fork(5)
    run = pipeline.start({"out": table(emit="finalized")}, sources={"chain": dataset(**FAST)})
    await_sink(pipeline, run, "out", 95)
    assert pipeline.database.transfers("transfers") == pipeline.node.transfers(0, 95)


def test_a_finalized_webhook_that_is_added_gets_the_rows_that_are_pending(pipeline, hooks):
    node = pipeline.node
    pipeline.run_job({"pending": table()})
    node.mine(60)
    pipeline.run_job({"pending": table(), "credit": hooks.sink("credit", emit="finalized")})
    assert hooks.ids("credit") == ids_of(node.transfers(101 - FINALITY, 160 - FINALITY))


@pytest.mark.parametrize(("emit", "depth"), [("finalized", FINALITY), (12, 12)])
@pytest.mark.parametrize("is_alone", [True, False])
def test_a_sink_without_a_position_skips_no_pending_row(pipeline, emit, depth, is_alone):
    shown = {"type": "print", "from": "chain", "emit": emit}
    sinks = {"stored": table(emit="latest" if is_alone else emit), "shown": shown}
    printed = pipeline.run_job(sinks).stdout
    pipeline.node.mine(60)
    printed += pipeline.run_job(sinks).stdout
    ids = [json.loads(line)["id"] for line in printed.splitlines()]
    assert ids == ids_of(pipeline.node.transfers(0, 160 - depth))


def test_a_view_takes_final_rows(pipeline):
    pipeline.run_job({"out": table("stored")}, sources={"chain": dataset(end_block=0)})
    pipeline.database.execute("CREATE VIEW shown AS SELECT * FROM stored")
    assert "`emit: finalized`" in pipeline.refusal({"view": table("shown")})
    pipeline.run_job({"view": table("shown", emit="finalized")})
    assert pipeline.database.transfers("stored") == pipeline.node.transfers(0, 100 - FINALITY)


@pytest.mark.parametrize("emit", ["final", "safe", -1, 1.5, True, 1_000_001])
def test_another_value_is_refused(pipeline, emit):
    result = pipeline.penstock("validate", pipeline.write({"out": table(emit=emit)}))
    assert result.returncode == 2
    assert "emit must be latest, finalized or a number of confirmations" in result.stderr


def test_what_cannot_be_final_is_refused(pipeline, hooks):
    rows = pipeline.penstock.home / "rows.csv"
    rows.write_text("id\n1\n")
    sources = {"chain": {"type": "file", "path": str(rows), "format": "csv"}}
    file = pipeline.write({"out": table(emit=3)}, sources=sources)
    assert "which has no blocks" in pipeline.penstock("validate", file).stderr

    transforms = {
        "watched": watchlist(backfill=True),
        "sides": sql(
            """SELECT id, dynamic_table_check('watched', sender) AS is_out FROM chain""",
            "id, is_out",
        ),
    }
    sink = hooks.sink("credit", emit="finalized", backfill=True) | {"from": "sides"}
    result = pipeline.penstock("validate", pipeline.write({"credit": sink}, transforms))
    assert "never takes one back" in result.stderr
