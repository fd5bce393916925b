"""A `throttle` spaces out the rows of the sinks behind it, and changes nothing else."""

import time
from itertools import groupby

import pytest
from pipelines import Pipeline, dataset, handler, ids_of, sql, table, throttle, watchlist

from devtools.receiver import Answer


def test_batches_are_full_but_never_larger_nor_sooner(pipeline, hooks):
    sources = {"chain": dataset(fetch_batch_size=1)}
    sinks = {"out": hooks.sink("out") | {"from": "slow"}}
    pipeline.run_job(sinks, {"slow": throttle(45, "200ms")}, sources)
    assert hooks.ids("out") == ids_of(pipeline.all_transfers())
    sizes = [len(request.rows) for request in hooks.requests]
    assert max(sizes) <= 45
    assert len(sizes) <= sum(sizes) / 20
    # Only the first may have been held up on its way.
    assert hooks.requests[-1].time - hooks.requests[1].time >= 0.2 * (len(sizes) - 3)


@pytest.mark.parametrize("kind", ["throttle", "handler"])
def test_blocks_that_come_at_the_head_meanwhile_share_a_batch(pipeline, hooks, kind):
    def answer(request):
        time.sleep(3 if request.path == "/step" else 0)
        return Answer.of_json(request.rows)

    hooks.answer = answer
    step = throttle(1000, "3s") if kind == "throttle" else handler(f"{hooks.url}/step")
    sinks = {"slow": hooks.sink("slow") | {"from": "paced"}, "out": table()}
    sources = {"chain": dataset(poll_interval="10ms")}
    run = pipeline.start(sinks, {"paced": step}, sources)
    for _ in range(30):  # One by one, they would outlast the test's patience.
        pipeline.node.mine()
        pipeline.catch_up(run)
    run.wait_until(lambda: hooks.ids("slow") == ids_of(pipeline.all_transfers()))
    assert sum(request.path != "/step" for request in hooks.requests) < 15


def test_a_larger_block_passes_whole_and_uses_up_more_time(pipeline, hooks):
    hooks.answer = lambda request: Answer.of_json(request.rows)
    transforms = {"slow": throttle(2, "40ms"), "step": handler(hooks.url, "slow")}
    sources = {"chain": dataset(start_at=26)}
    pipeline.run_job({"out": table(source="step")}, transforms, sources)
    blocks = groupby(pipeline.node.transfers(26, 30), lambda each: each.block_number)
    sent = [[row["id"] for row in request.rows] for request in hooks.requests]
    assert sent == [ids_of(rows) for _, rows in blocks]
    assert hooks.requests[-1].time - hooks.requests[0].time >= 0.02 * sum(map(len, sent[1:-1]))


def test_other_sinks_go_on_and_a_stop_does_not_wait(pipeline, database):
    sinks = {"slow": table("slow", "paced", schema="behind"), "out": table()}
    sources = {"chain": dataset(poll_interval="20ms")}
    run = pipeline.start(sinks, {"paced": throttle(25, "1h")}, sources)
    run.wait_until(lambda: database.value("SELECT count(*) FROM behind.slow"))
    pipeline.fork(3)
    pipeline.catch_up(run)
    assert run.terminate() == 0
    assert database.value("SELECT count(*) FROM behind.slow") <= 25
    pipeline.run_job(sinks, {"paced": throttle(100, "1ms")})
    assert database.transfers("behind.slow") == pipeline.all_transfers()


def test_conditions_keys_and_history_pass_through(penstock, database, devnet):
    pipeline = Pipeline(penstock, database, devnet("--blocks=200", "--transfers-per-block=5"))
    transforms = {
        "raw.slow": throttle(3, "1ms"),
        "list": watchlist(backfill=True),
        "kept": sql("SELECT * FROM raw.slow WHERE dynamic_table_check('list', sender)"),
        "slower": throttle(2, "1ms", "kept"),
    }
    sinks = {"out": table(source="slower", primary_key="id", parallelism=2)}
    run = pipeline.start(sinks, transforms, {"chain": dataset(poll_interval="20ms")})
    senders = [each.sender for each in pipeline.all_transfers()[:3]]
    for sender in senders:
        pipeline.node.mine(30)
        assert penstock("table", "add", pipeline.file, "list", sender, "--wait").returncode == 0
    pipeline.fork(5)
    pipeline.catch_up(run)
    assert database.transfers("transfers") == [
        t for t in pipeline.all_transfers() if t.sender in senders
    ]
    assert "sends the keys of 'list' to its endpoints" in run.stderr
    assert "has one writer" not in run.stderr


def test_why_test_and_estimate_do_not_wait(pipeline, penstock):
    pipeline.write({"out": table(source="slow")}, {"slow": throttle(1, "1h")})
    transaction = pipeline.node.transfers(30, 30)[0].transaction_hash
    assert (
        "'slow' gives 1 row" in penstock("why", pipeline.file, "--tx", transaction, "--save").stdout
    )
    assert penstock("test", pipeline.file).returncode == 0
    estimate = penstock("estimate", pipeline.file)
    assert "transform 'slow' sets the time" in estimate.stdout + estimate.stderr
