"""A failure that repeating cannot mend holds only the sinks behind it."""

import threading

import pytest
from pipelines import dataset, ids_of, sql, table
from sites import Site

from devtools.receiver import Answer
from devtools.waiting import PATIENCE_SECONDS

CHAIN = {"chain": dataset(poll_interval="20ms")}
BAD_CAST = """SELECT id, CAST(CASE WHEN block_number = 13 THEN 'x' ELSE '1' END AS INT) AS n
              FROM chain"""


class Check:
    cause = "not_13"

    def __init__(self, pipeline, hooks):
        self.database = pipeline.database
        self.database.execute(
            """CREATE TABLE picky (id text, block_number bigint
                                   CONSTRAINT not_13 CHECK (block_number <> 13))"""
        )
        self.sink = table("picky", "few")
        self.transforms = {"few": sql("SELECT id, block_number FROM chain")}

    def mend(self):
        self.database.execute("ALTER TABLE picky DROP CONSTRAINT not_13")

    def ids(self):
        return sorted(id for (id,) in self.database.rows("SELECT id FROM picky"))


class NotFound:
    cause = "404"
    transforms = None

    def __init__(self, pipeline, hooks):
        self.hooks, self.sink = hooks, hooks.sink("hook")
        hooks.answer = lambda _: Answer(404)

    def mend(self):
        self.hooks.answer = lambda _: Answer()

    def ids(self):
        return sorted(set(self.hooks.ids("hook")) - set(self.hooks.ids("hook", "d")))


@pytest.fixture(params=[Check, NotFound])
def broken(request, pipeline, hooks):
    return request.param(pipeline, hooks)


def test_a_held_sink_shows_its_cause_and_catches_up_once_mended(pipeline, database, broken):
    site = Site(pipeline, {"good": table(), "bad": broken.sink}, broken.transforms, CHAIN)
    site.run.wait_for_log("sink 'bad' is held")
    pipeline.fork(20)
    pipeline.node.mine(100)
    expected = pipeline.all_transfers()
    site.run.wait_until(lambda: database.transfers("transfers") == expected, "the healthy sink")
    assert site.status()["state"] == "degraded"
    assert broken.cause in site.get("/readyz")[1]

    broken.mend()
    site.run.wait_until(lambda: broken.ids() == sorted(ids_of(expected)), "the backlog")
    site.run.wait_until(lambda: site.status()["state"] == "running", "recovery")
    assert database.transfers("transfers") == expected


def test_a_job_finishes_its_other_sinks_and_exits_1(pipeline, database, broken):
    nodes = {"good": table(), "bad": broken.sink}, broken.transforms
    assert broken.cause in pipeline.run_job(*nodes, expect=1).stderr
    assert database.transfers("transfers") == pipeline.all_transfers()

    broken.mend()
    pipeline.run_job(*nodes)
    assert broken.ids() == sorted(ids_of(pipeline.all_transfers()))
    assert database.transfers("transfers") == pipeline.all_transfers()


def test_a_run_with_no_sink_left_exits_1(pipeline, penstock, broken):
    run = penstock("run", pipeline.write({"bad": broken.sink}, broken.transforms))
    assert run.returncode == 1
    assert broken.cause in run.stderr


def test_failing_sql_holds_only_the_sinks_that_read_it(pipeline, database):
    sinks = {"good": table(), "bad": table("cast", "cast"), "worse": table("after", "after")}
    transforms = {"cast": sql(BAD_CAST), "after": sql('SELECT * FROM "cast"')}
    run = pipeline.start(sinks, transforms, CHAIN)
    run.wait_for_log("sink 'bad' is held")
    run.wait_for_log("sink 'worse' is held")
    pipeline.node.mine(5)
    expected = pipeline.all_transfers()
    run.wait_until(lambda: database.transfers("transfers") == expected, "the healthy sink")
    assert run.terminate() == 0

    pipeline.run_job(sinks, transforms | {"cast": sql(BAD_CAST.replace("CAST", "TRY_CAST"))})
    for name in ('"cast"', "after"):
        stored = database.rows(f"SELECT id FROM {name}")
        assert sorted(id for (id,) in stored) == sorted(ids_of(expected))


def test_a_sink_that_hangs_at_the_head_is_reported(pipeline, hooks):
    answering = threading.Event()
    hooks.answer = lambda _: answering.wait(PATIENCE_SECONDS) and Answer()
    run = pipeline.start({"good": table(), "slow": hooks.sink("hook")}, sources=CHAIN)
    pipeline.node.mine()
    run.wait_for_log("a commit has had no answer for")
    answering.set()


def test_a_slow_sink_rejoins_only_once_its_backlog_is_through(pipeline, database, hooks):
    turns = threading.Semaphore(0)
    hooks.answer = lambda _: turns.acquire(timeout=PATIENCE_SECONDS) and Answer()
    pipeline.top_keys = {"resource_size": "xs"}
    sinks = {"good": table(), "slow": hooks.sink("hook", batch_size=100)}
    run = pipeline.start(sinks, sources=CHAIN)
    while "is stuck" not in run.stderr:
        pipeline.node.mine(2500)
        pipeline.catch_up(run)

    turns.release()
    run.wait_until(lambda: len(hooks.requests) > 1, "the next request")
    pipeline.node.mine()
    pipeline.catch_up(run)
    assert "rejoins" not in run.stderr
    turns.release(10**6)
    run.wait_until(lambda: len(hooks.rows) >= 10 * pipeline.node.head(), "every row")
    assert hooks.ids("hook") == ids_of(database.transfers("transfers"))
