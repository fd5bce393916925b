"""Faults that pass are waited out. Tables are keyless, so that a row written twice shows."""

import re
from pathlib import Path

import psycopg
import pytest
from pipelines import Pipeline, table, watchlist

from devtools.database import Database
from devtools.postgres import LocalPostgres
from devtools.proxy import Message, Proxy


@pytest.fixture
def proxy(postgres, pipeline, penstock, database):
    with Proxy(postgres.port) as between:
        penstock.secrets["DB"] = between.url_for(database.url)
        yield between


def start_level(pipeline):
    run = pipeline.start({"out": table()})
    pipeline.catch_up(run)
    return run


def assert_recovers(pipeline, run):
    pipeline.node.mine()
    pipeline.catch_up(run)
    assert pipeline.database.transfers("transfers") == pipeline.all_transfers()


def before_each_write(database, statement):
    database.execute(
        f"""CREATE FUNCTION meddle() RETURNS trigger LANGUAGE plpgsql
                AS $$ BEGIN {statement}; RETURN NULL; END $$;
            CREATE TRIGGER meddle BEFORE INSERT ON transfers EXECUTE FUNCTION meddle()"""
    )


@pytest.mark.parametrize("fate", ["lost", "unanswered", "late"])
def test_the_stored_position_settles_a_commit_in_doubt(pipeline, proxy, fate):
    run = start_level(pipeline)
    trap = proxy.trap(Message.is_commit)
    pipeline.node.mine(3)
    link = run.wait_until(lambda: trap.link)
    if fate == "late":
        link.cut_client()
        run.wait_for_log("trying again")
    if fate != "lost":
        link.deliver()
    link.cut()
    assert_recovers(pipeline, run)


def test_a_proxy_that_swallows_bytes_is_given_up(pipeline, penstock, proxy):
    penstock.secrets["DB"] += "?socket_timeout=1"
    pipeline.node.mine(100)  # So that the first blocks are final, and go in by COPY.
    # The server's end of the held connection stays open, and keeps its locks.
    trap = proxy.trap(Message.is_copy_data)
    run = pipeline.start({"out": table()})
    run.wait_until(lambda: trap.link)
    assert_recovers(pipeline, run)
    assert "was silent for" in run.stderr


@pytest.mark.parametrize("killed", [False, True])
def test_a_rollback_that_only_one_sink_finished_meets_a_second_reorg(pipeline, proxy, killed):
    sinks = {"one": table("one"), "other": table("other")}
    run = pipeline.start(sinks)
    pipeline.catch_up(run)
    trap = proxy.trap(Message.is_commit, skip=1)
    pipeline.node.reorg(3)
    link = run.wait_until(lambda: trap.link)
    pipeline.node.reorg(6)
    if killed:
        run.kill()
    link.cut()
    if killed:
        run = pipeline.start(sinks)

    pipeline.node.mine()
    pipeline.catch_up(run)
    for name in sinks:
        assert pipeline.database.transfers(name) == pipeline.all_transfers()


def test_keys_committed_unawares_at_a_stop_go_with_their_block(pipeline, database, proxy):
    sinks = {"out": table()}
    transforms = {"list": watchlist(sql="SELECT id FROM chain WHERE block_number > 32")}
    run = pipeline.start(sinks, transforms)
    for _ in range(2):  # Blocks without keys leave a position to be saved at the stop.
        pipeline.node.mine()
        pipeline.catch_up(run)
    trap = proxy.trap(Message.is_commit)
    pipeline.node.mine()
    run.wait_until(lambda: trap.link).deliver()
    assert run.terminate() == 0

    pipeline.node.reorg(1)
    pipeline.run_job(sinks, transforms)
    keys = {key for (key,) in database.rows("SELECT value FROM streamling.watched")}
    assert keys == {each.id for each in pipeline.node.transfers(33, 33)}


def test_a_full_disk(pipeline, database):
    run = start_level(pipeline)
    before_each_write(database, "RAISE disk_full")
    pipeline.node.mine(3)
    run.wait_for_log("free some space")
    database.execute("DROP TRIGGER meddle ON transfers")
    assert_recovers(pipeline, run)


def test_a_deadlock(pipeline, database):
    run = start_level(pipeline)
    before_each_write(database, "PERFORM pg_advisory_xact_lock(1), pg_advisory_xact_lock(2)")
    with psycopg.connect(database.url) as rival:
        # Whoever checks first is the victim, and a writer that had not yet seen it comes again.
        rival.execute("SET deadlock_timeout = '1h'; SELECT pg_advisory_xact_lock(2)")
        pipeline.node.mine(3)
        while "40P01" not in run.stderr:
            run.wait_until(lambda: database.rows("SELECT FROM pg_locks WHERE NOT granted"))
            rival.execute("SAVEPOINT s; SELECT pg_advisory_xact_lock(1); ROLLBACK TO s")
    assert_recovers(pipeline, run)


def test_a_write_that_always_exceeds_statement_timeout_stops(pipeline, penstock, database):
    pipeline.run_job({"out": table()})
    before_each_write(database, "PERFORM pg_sleep(60)")
    pipeline.node.mine(3)
    penstock.secrets["DB"] += "?options=-c%20statement_timeout%3D300"
    log = pipeline.run_job({"out": table()}, expect=1).stderr
    assert "5 times in a row" in log
    assert "raise the role's statement_timeout" in log


def test_a_server_that_turns_read_only_for_a_while(pipeline, database, postgres):
    run = start_level(pipeline)
    name = database.value("SELECT current_database()")
    admin = Database(postgres.url)
    admin.execute(f"ALTER DATABASE {name} SET default_transaction_read_only = on")
    admin.execute("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = %s", name)
    pipeline.node.mine(3)
    run.wait_until(lambda: run.stderr.count("25006") >= 2)
    # This reaches only new connections.
    admin.execute(f"ALTER DATABASE {name} RESET ALL")
    assert_recovers(pipeline, run)


class Pair:
    """A pipeline that writes to a primary with a streaming standby."""

    def __init__(self, primary, standby, pipeline):
        self.primary, self.standby, self.pipeline = primary, standby, pipeline

    def await_replication(self, run):
        written = self.pipeline.database.value("SELECT pg_current_wal_lsn()::text")
        query = "SELECT pg_last_wal_replay_lsn() >= %s::pg_lsn"
        run.wait_until(lambda: Database(self.standby.url).value(query, written))

    def promote(self):
        self.pipeline.database = Database(self.standby.url)
        assert self.pipeline.database.value("SELECT pg_promote()")


@pytest.fixture
def pair(penstock, devnet):
    with (
        LocalPostgres(fsync=False) as primary,
        LocalPostgres(fsync=False, standby_of=primary) as standby,
    ):
        node = devnet("--blocks=30", "--transfers-per-block=10")
        yield Pair(primary, standby, Pipeline(penstock, Database(primary.url), node))


def test_a_failover_that_leaves_the_old_connection_alive_and_read_only(pair, penstock):
    with Proxy(pair.primary.port) as name:
        penstock.secrets["DB"] = name.url_for(pair.primary.url)
        run = start_level(pair.pipeline)
        pair.await_replication(run)

        name.server_port = pair.standby.port
        old = pair.pipeline.database
        old.execute("ALTER SYSTEM SET default_transaction_read_only = on")
        old.execute("SELECT pg_reload_conf()")
        run.wait_until(lambda: old.value("SHOW transaction_read_only") == "on")
        pair.pipeline.node.mine(3)
        run.wait_until(lambda: run.stderr.count("25006") >= 3, "the standby's refusals too")
        pair.promote()
        assert_recovers(pair.pipeline, run)


def test_a_list_of_hosts_follows_a_standby_that_lacks_the_last_commits(pair, penstock):
    penstock.secrets["DB"] = pair.primary.url.replace("@", f"@127.0.0.1:{pair.standby.port},")
    run = start_level(pair.pipeline)
    pair.await_replication(run)
    pair.standby.stop()
    pair.pipeline.node.mine(5)
    pair.pipeline.catch_up(run)

    pair.primary.stop(immediate=True)
    pair.standby.start()
    pair.pipeline.node.mine(3)
    run.wait_for_log("read-only")
    pair.promote()
    assert_recovers(pair.pipeline, run)


def test_a_sink_that_is_down_shows_as_degraded_and_memory_stays_bounded(penstock, database, devnet):
    node = devnet("--blocks=1", "--transfers-per-block=200")
    run = start_level(Pipeline(penstock, database, node))
    before_each_write(database, "RAISE disk_full")
    node.mine(100_000)  # 20 million rows, or 8 GB in memory.

    def node_cpu_time():
        ticks = Path(f"/proc/{node.process.pid}/stat").read_text().rpartition(")")[2].split()
        return ticks[11:13]

    def reading_has_stopped():
        failures, before = run.stderr.count("53100"), node_cpu_time()
        run.wait_until(lambda: run.stderr.count("53100") > failures)
        return failures >= 3 and node_cpu_time() == before

    run.wait_until(reading_has_stopped)
    run.wait_for_log("degraded")
    peak = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{run.pid}/status").read_text())
    assert int(peak[1]) < 500_000
