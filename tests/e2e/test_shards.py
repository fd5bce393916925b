"""A job in slices gives what it gives whole, and a stream takes over from the slices."""

import functools
import os
import random
import re

import pipelines
import pytest
from manual import code_blocks
from pipelines import Pipeline, sql, table, watchlist
from watchlists import pools_and_their_logs

from devtools.gate import Gate
from devtools.penstock import ROOT
from devtools.receiver import Receiver

dataset = functools.partial(pipelines.dataset, finality_depth=12)
BOTH = {"plain": table("plain"), "keyed": table("keyed", primary_key="id", parallelism=2)}
PLAIN = {"plain": table("plain")}


class Job(Pipeline):
    """On a chain of 40 blocks, of which the last 12 are not final."""

    def cut(self, sinks=BOTH, transforms=None, **source):
        sources = {"chain": dataset(**{"end_block": 40} | source)}
        return self.write(sinks, transforms, sources, job=True)

    def shard(self, which, *flags, expect=0, env=None):
        result = self.penstock("run", self.file, "--shard", which, *flags, env=env)
        assert result.returncode == expect, result.stderr
        return result.stderr

    def at_once(self, count, indexes=None):
        runs = [
            self.penstock.start("run", self.file, f"--shard={index}/{count}")
            for index in indexes or range(count)
        ]
        for run in runs:
            assert (run.wait(), "warning" in run.stderr) == (0, False), run.stderr

    def stream(self, sinks=BOTH, **source):
        run = self.start(sinks, sources={"chain": dataset(poll_interval="20ms", **source)})
        self.catch_up(run)
        return run

    def refusal(self, sinks=BOTH, **source):
        return self.run_job(sinks, sources={"chain": dataset(**source)}, expect=1).stderr

    def assert_whole(self, sinks=BOTH):
        for name in sinks:
            assert self.database.transfers(name) == self.all_transfers()


@pytest.fixture
def job(penstock, database, devnet):
    node = devnet("--blocks=40", "--transfers-per-block=5")
    return Job(penstock, database, node)


def test_four_shards_with_one_killed_equal_one_job_and_a_stream_follows(job, penstock, database):
    job.top_keys = {"name": "whole"}
    job.run_job({name: sink | {"table": f"whole_{name}"} for name, sink in BOTH.items()})
    database.execute("CREATE SCHEMA aside")
    for name in ("whole_plain", "whole_keyed", "_penstock_positions", "_penstock_journal"):
        database.execute(f"ALTER TABLE {name} SET SCHEMA aside")
    job.top_keys = {}
    job.cut({name: sink | {"batch_size": 5} for name, sink in BOTH.items()})

    gate = penstock.enter(Gate(database.url))
    # The prepared statement that stores the position.
    gate.withhold_reply_to(rb"penstock_\d+\x00.*\"unit\":15,")
    doomed = penstock.start("run", job.file, "--shard=1/4", env={"PENSTOCK_SECRET_DB": gate.url})
    job.at_once(4, [0, 2, 3])
    doomed.wait_until(gate.has_withheld.is_set, "the middle of its slice")
    doomed.wait_until(lambda: database.rows("SELECT FROM plain WHERE block_number = 14"))
    doomed.kill()
    gate.cut()
    again = job.shard("4", env={"JOB_COMPLETION_INDEX": "1"})
    assert re.search(r"sink 'plain' resumes source 'chain' at block (1[5-9]|2[01])", again)
    for name in BOTH:
        assert database.transfers(name) == database.transfers(f"aside.whole_{name}") != []
    assert "sink 'plain': 0 rows written" in job.shard("3/4")

    job.fork(3)
    run = job.stream()
    job.assert_whole()
    assert "warning" not in run.stderr
    job.fork(8)
    job.catch_up(run)
    job.assert_whole()
    assert database.rows("SELECT DISTINCT shard FROM _penstock_positions") == [("",)]
    assert database.value("SELECT count(DISTINCT sink_id) FROM _penstock_journal") == 2

    job.cut()
    assert "position of a run without --shard" in job.shard("3/4", expect=1)
    job.node.mine()
    job.catch_up(run)
    job.assert_whole()


def test_no_orphan_survives_shards_that_saw_different_forks(job):
    job.cut()
    job.at_once(8, range(7))
    job.node.reorg(9)
    job.shard("7/8")
    run = job.stream(start_at=41)
    job.assert_whole()
    assert "warning" not in run.stderr


def test_an_orphan_below_final_rows_needs_its_shard_again(job):
    job.cut()
    job.at_once(8, range(7))
    job.node.reorg(9)
    job.node.mine(20)
    job.shard("7/8")
    assert "--shard 6/8 again" in job.refusal()
    job.cut()
    job.shard("6/8")
    job.run_job(BOTH)
    job.assert_whole()


@pytest.mark.parametrize("number", range(3))
def test_any_order_of_shards_forks_and_finality(job, number):
    dice = random.Random(f"{os.environ.get('PENSTOCK_TEST_SEED', 1)} {number}")
    count, first = dice.randint(2, 5), dice.randint(20, 33)
    job.cut(start_at=first)
    for index in dice.sample(range(count), count):
        job.shard(f"{index}/{count}")
        job.node.reorg(dice.randint(1, 10))
        job.node.mine(dice.randint(1, 4))
    for _ in range(count):
        result = job.penstock("run", job.write(BOTH, job=True))
        if not (again := re.search(r"--shard (\S+) again", result.stderr)):
            break
        job.cut(start_at=first)
        job.shard(again[1])
    assert result.returncode == 0, result.stderr
    job.fork(10)
    job.run_job(BOTH)
    for name in BOTH:
        assert job.database.transfers(name) == job.node.transfers(first, job.node.head())


def test_rows_that_went_through_a_view_are_kept(job, database):
    job.run_job({"other": table("base")}, sources={"chain": dataset(end_block=0)})
    database.execute("DELETE FROM _penstock_positions; CREATE VIEW plain AS TABLE base")
    job.cut(PLAIN, finality_depth=0)
    job.shard("0/2")
    job.shard("1/2")
    job.node.mine(2)
    job.run_job(PLAIN, sources={"chain": dataset(finality_depth=0)})
    job.assert_whole(PLAIN)


def test_blocks_that_have_become_final_are_not_read_again(job):
    job.cut(PLAIN)
    job.at_once(2)
    assert "blocks 29 to 40 are not known to be final" in job.refusal(
        PLAIN, filter="block_number > 40"
    )
    job.node.mine(20)
    result = job.run_job(PLAIN, sources={"chain": dataset(filter="block_number > 40")})
    assert "resumes source 'chain' at block 41" in result.stderr
    assert "warning" not in result.stderr
    job.assert_whole(PLAIN)


def test_a_later_start_warns_and_leaves_no_gap(job):
    job.cut(PLAIN, end_block=20)
    job.at_once(2)
    assert "now starts at block 25" in job.stream(PLAIN, start_at=25).stderr
    job.assert_whole(PLAIN)


def test_unfinished_and_missing_shards_are_named(job, penstock):
    job.cut(PLAIN, end_block=79)
    job.shard("0/4")
    waiting = penstock.start_pipeline(job.file, "--shard=2/4")
    assert waiting.terminate() == 1, "a Job would take a success for a finished slice"
    assert "shard 2 did not finish and shards 1, 3 did not run" in job.refusal(PLAIN)
    assert "did not run" in penstock("validate", job.file).stderr


def test_more_shards_than_blocks(job):
    job.cut(PLAIN, start_at=5, filter="block_number < 7")
    job.at_once(4, [0, 1, 3])
    assert job.database.transfers("plain") == job.node.transfers(5, 6)
    job.run_job(PLAIN, sources={"chain": dataset(start_at=5)})
    assert job.database.transfers("plain") == job.node.transfers(5, 40)


def test_another_division_is_refused_until_the_table_is_dropped(job, database):
    job.cut(PLAIN)
    job.shard("0/2")
    assert "positions of 2 shards over blocks 0 to 40 of 'chain'" in job.shard("1/3", expect=1)
    assert "drop the sinks' tables" in job.shard("0/2", "--clear-state", expect=2)
    job.cut(PLAIN, end_block=39)
    assert 'drop the table "public"."plain"' in job.shard("1/2", expect=1)

    for count in (2, 3):
        database.execute("DROP TABLE plain")
        job.cut(PLAIN)
        job.at_once(count)
        job.assert_whole(PLAIN)


def test_of_two_divisions_that_start_at_once_one_is_refused(job, penstock):
    job.cut(PLAIN)
    runs = [penstock.start("run", job.file, f"--shard={which}") for which in ("0/1", "0/2")]
    assert sorted(run.wait() for run in runs) == [0, 1]
    assert job.database.transfers("plain") == job.node.transfers(0, 20 + 20 * runs[1].returncode)


def test_starting_over_without_shards_undoes_their_orphans(job, database):
    keyed = {"keyed": BOTH["keyed"]}
    job.cut(keyed)
    job.shard("1/2")
    job.fork(5)
    job.run_job(keyed, flags=["--clear-state"])
    job.assert_whole(keyed)
    assert database.rows("SELECT DISTINCT shard FROM _penstock_positions") == [("",)]


def test_dead_letters_pass_to_the_stream(job, database):
    sinks = {"plain": table("plain", on_error="dead_letter")}
    job.cut(sinks)
    job.shard("0/2")
    database.execute("ALTER TABLE plain ADD CHECK (block_number NOT IN (25, 35))")
    job.shard("1/2")
    job.run_job(sinks)
    query = """SELECT unit, count(*) FROM _penstock_dead_letters
               JOIN _penstock_positions USING (sink_id) GROUP BY 1 ORDER BY 1"""
    assert database.rows(query) == [(25, 5), (35, 5)]
    assert database.value("SELECT count(*) FROM _penstock_dead_letters") == 10


def test_a_key_that_comes_from_the_table_is_judged_too(job, database):
    latest = {"latest": sql("SELECT sender, amount FROM chain", primary_key="sender")}
    job.cut({"out": table(source="latest")}, latest)
    database.execute("CREATE TABLE transfers (sender text PRIMARY KEY, amount numeric)")
    assert "several blocks may write one value of its key (sender)" in job.shard("0/2", expect=1)


def test_a_transactions_key_needs_slices_that_meet_at_final_blocks(job):
    sinks = {"out": table(primary_key="transaction_hash,log_index")}
    job.cut(sinks)
    assert "a reorg could move" in job.shard("0/5", expect=1)
    job.at_once(2)
    job.assert_whole(["transfers"])


FILLED = {"seen": watchlist(sql="SELECT sender FROM chain")}
CHECKED = {"kept": sql("SELECT * FROM chain WHERE dynamic_table_check('seen', recipient)")}
IN_ORDER = {"seen": FILLED["seen"] | {"visible_from": "next_row"}}
FILE = {
    "type": "file",
    "path": str(ROOT / "examples/payouts.csv"),
    "format": "csv",
    "mode": {"type": "bounded"},
}


@pytest.mark.parametrize(
    ("shard", "changes", "reason"),
    [
        ("4/4", {}, "names no shard"),
        ("-1/4", {}, "names no shard"),
        ("0/10001", {}, "names no shard"),
        ("$(JOB_COMPLETION_INDEX)/4", {}, "names no shard"),
        ("/4", {}, "JOB_COMPLETION_INDEX, which is not set"),
        ("0/4", {"job": False}, "add `job: true`"),
        ("0/4", {"sources": {"chain": dataset()}}, "give it `end_block`"),
        ("0/4", {"sources": {"chain": FILE}}, "has no blocks"),
        ("0/4", {"sinks": {"out": table(primary_key="sender")}}, "which shard comes last"),
        ("0/4", {"transforms": FILLED}, "in a job of its own"),
        ("0/4", {"transforms": FILLED | CHECKED}, "fill it in a first job"),
        ("0/4", {"transforms": IN_ORDER | CHECKED}, "needs the blocks in order"),
    ],
)
def test_what_cannot_be_divided_is_invalid_input(pipeline, penstock, shard, changes, reason):
    source = "kept" if "kept" in changes.get("transforms", {}) else "chain"
    keys = {"sources": {"chain": dataset(end_block=9)}, "sinks": {"out": table(source=source)}}
    file = pipeline.write(**keys | {"job": True} | changes)
    for verb in (["run"], ["validate", "--offline"]):
        result = penstock(*verb, file, f"--shard={shard}")
        assert (result.returncode, reason in result.stderr) == (2, True), result.stderr


def test_the_manuals_recipe_for_a_factory(penstock, database, devnet):
    node = devnet("--blocks=200", "--transfers-per-block=2")
    job = Job(penstock, database, node)
    penstock.secrets["DATABASE"], penstock.endpoints["base"] = database.url, node.url
    stream = (ROOT / "examples" / "factory-pools.yaml").read_text()
    bounded = "job: true\n" + stream.replace("start_at: earliest", "end_block: 200")
    blocks = code_blocks(ROOT / "docs" / "production.md", "yaml")
    [ending] = [code for code in blocks if "blackhole" in code]

    def swaps():
        return sorted(id for (id,) in database.rows("SELECT id FROM pool_swaps"))

    job.file.write_text(bounded[: bounded.index("  swaps:")] + ending.partition("\n")[2])
    result = penstock("run", job.file)
    assert result.returncode == 0, result.stderr
    job.file.write_text(
        re.sub(r"    sql: \|\n      WITH decoded.*?\n\n", "", bounded, count=1, flags=re.S)
    )
    job.at_once(4)
    assert swaps() == pools_and_their_logs(node)[1] != []

    job.fork(30)
    head = node.mine(30)
    job.file.write_text(stream)
    run = penstock.start_pipeline(job.file)
    database.wait_for_block(head, run, "factory-pools", "logs")
    pools, logs = pools_and_their_logs(node)
    assert swaps() == logs
    assert database.value("SELECT count(*) FROM streamling.uniswap_pools") == len(pools)
    assert "again from block" not in run.stderr


@pytest.fixture
def hook(penstock):
    receiver = penstock.enter(Receiver())
    return receiver, {"hook": {"type": "webhook", "from": "chain", "url": receiver.url}}


def ids(rows):
    return sorted(row["id"] if isinstance(row, dict) else row.id for row in rows)


def test_a_webhook_gets_each_slice_and_then_the_rest(job, hook):
    receiver, sinks = hook
    job.cut(sinks)
    assert "end the job at block 28" in job.shard("0/2", expect=1)
    job.cut(sinks, end_block=20)
    job.shard("1/2")
    assert "positions of 2 shards" in job.shard("1/3", expect=1)
    assert "shard 0 did not run on this machine" in job.refusal(sinks)
    job.cut(sinks, end_block=20)
    job.shard("0/2")
    job.run_job(sinks)
    assert ids(receiver.rows) == ids(job.all_transfers())
    job.cut(sinks, end_block=20)
    assert "position of a run without --shard" in job.shard("0/2", expect=1)


def test_a_webhook_on_several_machines(job, hook, tmp_path):
    receiver, sinks = hook
    job.cut(PLAIN, end_block=20)
    job.at_once(2)
    # As after the loss of a pod: Postgres has a position, and the webhook none.
    job.cut(PLAIN | sinks, end_block=20)
    job.shard("0/2")
    job.shard("1/2", env={"PENSTOCK_HOME": str(tmp_path)})
    result = job.run_job(PLAIN | sinks, sources={"chain": dataset(start_at=21)})
    assert "check that all have finished" in result.stderr
    assert ids(receiver.rows) == ids(job.all_transfers())
    job.assert_whole(PLAIN)


def test_shards_fill_a_dropped_clickhouse_table_again(job, penstock, clickhouse):
    penstock.secrets["OUT"] = clickhouse.url
    sinks = {"out": {"type": "clickhouse", "from": "chain", "table": "t", "secret_name": "OUT"}}
    job.cut(sinks, end_block=20)
    job.at_once(2)
    clickhouse.execute("DROP TABLE t")
    job.shard("0/2")
    job.shard("1/2")
    job.run_job(sinks)
    assert sorted(id for (id,) in clickhouse.rows("SELECT id FROM t")) == ids(job.all_transfers())


def test_a_takeover_under_another_sink_name_is_refused(job):
    job.cut(PLAIN)
    job.at_once(2)
    assert "sink 'plain'" in job.refusal({"live": table("plain")}, start_at=41)


def test_shards_that_ran_different_files_are_not_taken_for_one_job(job):
    sinks = {"plain": table("plain", "rows"), "other": table("other", "later")}
    sources = {"chain": dataset(end_block=10), "later": dataset(start_at=11, end_block=40)}
    one = {"rows": sql("SELECT * FROM chain")}
    both = {"rows": sql("SELECT * FROM chain UNION ALL SELECT * FROM later")}
    for which, transforms in (("0/2", one), ("1/2", both)):
        job.write(sinks, transforms, sources, job=True)
        job.shard(which)
    assert "shard 0 did not finish" in job.run_job(sinks, both, sources, expect=1).stderr

    job.write(sinks, {"rows": sql(both["rows"]["sql"] + " WHERE true")}, sources, job=True)
    job.shard("0/2")
    assert "keep the source in the file" in job.run_job(sinks, one, sources, expect=1).stderr
    assert "shard 1 last ran other SQL" in job.run_job(sinks, both, sources).stderr
    job.assert_whole(PLAIN)


def test_shards_that_found_no_rows_draw_no_warning(job):
    sinks, nothing = (
        {"plain": table("plain", "none")},
        {"none": sql("SELECT * FROM chain WHERE false")},
    )
    job.cut(sinks, nothing)
    job.at_once(2)
    assert "warning" not in job.run_job(sinks, nothing).stderr


def test_no_takeover_while_a_shard_has_written_only_to_a_dropped_table(job, penstock, clickhouse):
    penstock.secrets["OUT"] = clickhouse.url
    sinks = {"out": {"type": "clickhouse", "from": "chain", "table": "t", "secret_name": "OUT"}}
    job.cut(sinks, end_block=20)
    job.shard("0/2")
    clickhouse.execute("DROP TABLE t")
    job.shard("1/2")
    assert "run every shard of the job again" in job.refusal(sinks)

    job.cut(sinks, end_block=20)
    job.shard("0/2")
    job.run_job(sinks)
    assert clickhouse.rows("SELECT count() FROM t") == [(len(job.all_transfers()),)]
