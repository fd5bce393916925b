"""`state_secret_name`. The conformance suite has the kills and reorgs on an empty disk."""

import random
import shutil
import subprocess
import threading

import pytest
from pipelines import dataset, ids_of, sql, table

from devtools.database import Database
from devtools.gate import Gate
from devtools.postgres import LocalPostgres
from devtools.receiver import Answer
from devtools.waiting import PATIENCE_SECONDS

KEY = "state_secret_name"
STORES = "penstock_state._penstock_stores"
QUICK = {"chain": dataset(poll_interval="20ms")}


@pytest.fixture
def state(pipeline, postgres):
    """The state's database, which is not that of the sinks."""
    created = Database(postgres.create_database())
    pipeline.penstock.secrets["STATE"] = created.url
    pipeline.top_keys[KEY] = "STATE"
    return created


@pytest.fixture
def gate(penstock, state):
    entered = penstock.enter(Gate(state.url))
    penstock.secrets["STATE"] = entered.url
    return entered


def wipe(penstock):
    assert not list(penstock.home.rglob("*.sqlite"))
    shutil.rmtree(penstock.home / "state")


def run_locally(pipeline, *nodes, **options):
    secret = pipeline.top_keys.pop(KEY)
    result = pipeline.run_job(*nodes, **options)
    pipeline.top_keys[KEY] = secret
    return result


def live_ids(hooks):
    """What a receiver holds that drops repeated requests, and is then strict."""
    live = {}
    for request in {each.headers["Idempotency-Key"]: each for each in hooks.requests}.values():
        for row in request.rows:
            if row["_gs_op"] == "d":
                del live[row["id"]]
            else:
                assert live.setdefault(row["id"], row) is row, "doubled"
    return list(live)


def expect_the_chain(pipeline, hooks, run):
    expected = ids_of(pipeline.all_transfers())
    run.wait_until(lambda: live_ids(hooks) == expected, "the chain's rows")


def in_memory(**keys):
    return {"type": "dynamic_table", "backend_type": "InMemory", "backend_entity_name": "t", **keys}


def first_sightings():
    return {
        "seen": in_memory(sql="SELECT right(recipient, 2) FROM chain", visible_from="next_row"),
        "firsts": sql(
            "SELECT id FROM chain WHERE NOT dynamic_table_check('seen', right(recipient, 2))"
        ),
    }


def expect_first_sightings(pipeline):
    firsts = {each.recipient[-2:]: each.id for each in reversed(pipeline.all_transfers())}
    stored = pipeline.database.rows("SELECT id FROM firsts")
    assert sorted(id for (id,) in stored) == sorted(firsts.values())


@pytest.mark.parametrize("way", ["direct", pytest.param("pooler", marks=pytest.mark.all_only)])
def test_sinks_tables_and_files_carry_on_with_an_empty_disk(
    pipeline, penstock, state, hooks, request, way
):
    if way == "pooler":
        penstock.secrets["STATE"] = request.getfixturevalue("pooler").url_for(state.url)
    (folder := penstock.home / "in").mkdir()
    files = {"type": "file", "path": "in", "format": "csv", "mode": {"type": "bounded"}}
    sinks = {
        "hook": hooks.sink("hook"),
        "first": table("firsts", "firsts"),
        "notes": table("notes", "files"),
    }
    # Each file sorts before those that were read, so only the ledger knows their order.
    for name in "cba":
        (folder / f"{name}.csv").write_text(f"note\n{name}\n")
        pipeline.run_job(sinks, first_sightings(), {"chain": dataset(), "files": files})
        assert live_ids(hooks) == ids_of(pipeline.all_transfers())
        expect_first_sightings(pipeline)
        wipe(penstock)
        pipeline.fork(4)
    assert pipeline.database.rows("SELECT note FROM notes") == [("c",), ("b",), ("a",)]


def test_the_table_verb_edits_keys_from_any_machine(pipeline, penstock, state):
    checked = sql("SELECT id FROM chain WHERE dynamic_table_check('t', sender)")
    file = pipeline.write({"out": table("out", "some")}, {"t": in_memory(), "some": checked})
    assert penstock("validate", file).returncode == 0
    assert penstock("table", "list", file).stdout == ""
    assert state.everything() == {}

    dice = random.Random(1)
    odd = {"".join(dice.choices("a'\\?@$é😀;%", k=8)) for _ in range(1200)}
    sender = pipeline.all_transfers()[0].sender
    assert penstock("table", "add", file, "t", sender, "gone", *odd).returncode == 0
    assert penstock("table", "remove", file, "t", "gone").returncode == 0
    wipe(penstock)
    assert set(penstock("table", "list", file).stdout.split()) == {sender, *odd}
    pipeline.run_job({"out": table("out", "some")}, {"t": in_memory(), "some": checked})
    expected = [each for each in pipeline.all_transfers() if each.sender == sender]
    assert pipeline.database.value("SELECT count(*) FROM out") == len(expected)


@pytest.mark.parametrize("older_has_key", [True, False])
def test_a_newer_copy_fences_the_older(pipeline, penstock, state, hooks, older_has_key):
    sinks = {"hook": hooks.sink("hook")}
    if not older_has_key:
        del pipeline.top_keys[KEY]
    older = pipeline.start(sinks, sources=QUICK)
    expect_the_chain(pipeline, hooks, older)
    if older_has_key:
        wipe(penstock)
    pipeline.top_keys[KEY] = "STATE"
    newer = pipeline.start(sinks, sources=QUICK)
    pipeline.fork(3)

    assert older.wait() == 1 and "taken over" in older.stderr
    expect_the_chain(pipeline, hooks, newer)


def test_a_copy_that_was_fenced_amid_a_commit_sends_no_more_of_it(pipeline, state, hooks):
    release = threading.Event()
    hooks.answer = lambda _: Answer() if release.wait(PATIENCE_SECONDS) else Answer(500)
    older = pipeline.start({"hook": hooks.sink("older", one_row_per_request=True)})
    older.wait_until(lambda: hooks.requests, "its first request")
    newer = pipeline.start({"hook": hooks.sink("newer", one_row_per_request=True)})
    release.set()

    assert older.wait() == 1 and len(hooks.ids("older")) == 1
    newer.wait_until(lambda: hooks.ids("newer") == ids_of(pipeline.all_transfers()), "the rows")


def test_nothing_is_sent_during_an_outage_and_other_sinks_go_on(pipeline, gate, hooks):
    run = pipeline.start({"hook": hooks.sink("hook"), "out": table()}, sources=QUICK)
    expect_the_chain(pipeline, hooks, run)
    gate.close()
    before = live_ids(hooks)
    pipeline.fork(3)
    run.wait_for_log("trying again")
    assert live_ids(hooks) == before
    gate.is_open = True
    expect_the_chain(pipeline, hooks, run)

    gate.close()
    pipeline.node.mine()
    pipeline.catch_up(run)
    gate.is_open = True
    expect_the_chain(pipeline, hooks, run)


def test_a_start_waits_for_the_database(pipeline, penstock, gate, hooks):
    (penstock.home / "rows.csv").write_text("id\n1\n")
    rows = {"type": "file", "path": "rows.csv", "format": "csv", "mode": {"type": "bounded"}}
    gate.close()
    file = pipeline.write({"hook": hooks.sink("hook")}, sources={"chain": rows}, job=True)
    assert "state_secret_name" in penstock("validate", file).stderr
    run = penstock.start("run", file)
    run.wait_for_log("trying again")
    gate.is_open = True
    assert run.wait() == 0 and len(hooks.rows) == 1


def test_commits_whose_answers_are_lost(pipeline, gate, hooks):
    sinks = {"hook": hooks.sink("hook"), "first": table("firsts", "firsts")}
    run = pipeline.start(sinks, first_sightings(), QUICK)
    dice = random.Random(2)
    for _ in range(6):
        gate.withhold_reply_to(rb"COMMIT\x00")
        pipeline.fork(dice.randrange(1, 4))
        # Which commit is hit depends on how far the last round had come.
        assert gate.has_withheld.wait(PATIENCE_SECONDS), run.stderr
        gate.cut()
    expect_the_chain(pipeline, hooks, run)
    pipeline.catch_up(run)
    expect_first_sightings(pipeline)
    labels = [each.headers["Idempotency-Key"] for each in hooks.requests]
    assert len(labels) == len(set(labels))


def test_a_crash_of_a_server_that_commits_lazily_loses_nothing(pipeline, penstock, hooks):
    server = penstock.enter(LocalPostgres(fsync=False))
    lazy = Database(server.create_database())
    for setting in ("synchronous_commit = off", "wal_writer_delay = '10s'"):
        lazy.execute(f"ALTER SYSTEM SET {setting}")
    server.stop()
    server.start()
    penstock.secrets["STATE"] = lazy.url
    pipeline.top_keys[KEY] = "STATE"
    for _ in range(3):
        pipeline.run_job({"hook": hooks.sink("hook")})
        assert live_ids(hooks) == ids_of(pipeline.all_transfers())
        server.stop(immediate=True)
        server.start()
        pipeline.fork(2)


def test_after_a_failover_the_lost_commits_are_made_again(pipeline, state, hooks):
    sinks = {"hook": hooks.sink("hook"), "first": table("firsts", "firsts")}
    pipeline.run_job(sinks, first_sightings())
    run = pipeline.start(sinks, first_sightings(), QUICK)
    names = [name for name in state.everything() if not name.endswith("_format")]
    lock = f"SELECT FROM {STORES} FOR UPDATE;"
    state.execute(lock + "".join(f"CREATE TABLE t{i} AS TABLE {n};" for i, n in enumerate(names)))
    pipeline.node.mine(2)
    expect_the_chain(pipeline, hooks, run)
    pipeline.catch_up(run)

    put_back = "DELETE FROM {1}; INSERT INTO {1} OVERRIDING SYSTEM VALUE TABLE t{0};"
    state.execute(lock + "".join(put_back.format(*each) for each in enumerate(names)))
    pipeline.node.mine()
    again = ids_of(pipeline.node.transfers(31, 33))
    run.wait_until(lambda: hooks.ids("hook")[320:] == again, "the rows since the failover")
    pipeline.catch_up(run)
    expect_first_sightings(pipeline)


@pytest.mark.parametrize(
    "step", [rb"INSERT INTO \S+_stores", rb"CREATE TABLE \S+_journal", rb"was_moved = "]
)
def test_a_kill_during_the_move(pipeline, penstock, gate, hooks, step):
    nodes = {"hook": hooks.sink("hook"), "first": table("firsts", "firsts")}, first_sightings()
    run_locally(pipeline, *nodes)
    gate.withhold_reply_to(step)
    run = penstock.start("run", pipeline.write(*nodes))
    assert gate.has_withheld.wait(PATIENCE_SECONDS), run.stderr
    run.kill()
    gate.cut()

    assert "put the key back" in run_locally(pipeline, *nodes, expect=1).stderr
    for _ in range(2):
        pipeline.fork(3)
        pipeline.run_job(*nodes)
        wipe(penstock)
    assert live_ids(hooks) == ids_of(pipeline.all_transfers())
    expect_first_sightings(pipeline)


@pytest.mark.parametrize("commits", [1, 2, 3, 4])
def test_a_kill_after_each_commit_of_the_move(pipeline, penstock, gate, hooks, commits):
    sinks = {"hook": hooks.sink("hook")}
    run_locally(pipeline, sinks)
    gate.withhold_reply_to(rb"COMMIT\x00", after=commits - 1)
    run = penstock.start("run", pipeline.write(sinks))
    assert gate.has_withheld.wait(PATIENCE_SECONDS), run.stderr
    run.kill()
    gate.cut()

    pipeline.fork(3)
    pipeline.run_job(sinks)
    wipe(penstock)
    assert live_ids(hooks) == ids_of(pipeline.all_transfers())


def test_a_file_that_lost_the_key_or_names_another_database_is_refused(
    pipeline, penstock, state, hooks, postgres
):
    sinks = {"hook": hooks.sink("hook")}
    pipeline.run_job(sinks)
    assert "put the key back" in run_locally(pipeline, sinks, expect=1).stderr
    penstock.secrets["STATE"] = postgres.create_database()
    assert "point the secret at" in pipeline.run_job(sinks, expect=1).stderr
    assert len(hooks.rows) == 300

    run_locally(pipeline, sinks, flags=["--clear-state"])
    run_locally(pipeline, sinks)
    assert len(hooks.rows) == 600


def test_a_postgres_sink_remembers_the_state_for_an_empty_disk(
    pipeline, penstock, state, hooks, postgres
):
    sinks = {"hook": hooks.sink("hook"), "out": table()}
    pipeline.run_job(sinks)
    wipe(penstock)
    assert "put the key back" in run_locally(pipeline, sinks, expect=1).stderr
    penstock.secrets["STATE"] = postgres.create_database()
    assert "point the secret at" in pipeline.run_job(sinks, expect=1).stderr
    mined = pipeline.all_transfers()[0].transaction_hash
    for verb, *flags in (["dead-letters"], ["replay"], ["why", "--tx", mined]):
        result = penstock(verb, pipeline.file, *flags)
        assert result.returncode == 1 and "point the secret at" in result.stderr
    assert len(hooks.rows) == 300
    run_locally(pipeline, {"out": table()})


def test_state_in_both_places_is_refused_until_one_is_chosen(pipeline, penstock, state, hooks):
    sinks = {"hook": hooks.sink("hook")}
    pipeline.run_job(sinks)
    wipe(penstock)
    pipeline.node.mine()
    run_locally(pipeline, sinks)

    refusal = pipeline.run_job(sinks, expect=1).stderr
    assert "either may be the newer" in refusal
    state.execute(refusal[refusal.index("DELETE FROM") : refusal.rindex(";")])
    pipeline.run_job(sinks)
    assert len(hooks.rows) == 300 + 310
    assert state.value("SELECT count(*) FROM pg_tables WHERE tablename LIKE '%_outbox'") == 1


def test_clear_state_takes_orphans_back_and_starts_over(pipeline, penstock, state, hooks):
    sinks = {"hook": hooks.sink("hook")}
    pipeline.run_job(sinks)
    wipe(penstock)
    orphans = ids_of(pipeline.node.transfers(29, 30))
    pipeline.fork(2)
    pipeline.run_job(sinks, flags=["--clear-state"])
    assert hooks.ids("hook", "d") == orphans[::-1]
    assert hooks.ids("hook")[300:] == ids_of(pipeline.all_transfers())


def test_a_pipeline_may_be_renamed_as_it_moves_and_again(pipeline, penstock, state, hooks):
    def nodes(name):
        return {name: hooks.sink("hook"), "first": table("firsts", "firsts")}, first_sightings()

    run_locally(pipeline, *nodes("hook"))
    for name in ("second", "third"):
        pipeline.top_keys["name"] = name
        pipeline.fork(3)
        pipeline.run_job(*nodes(name))
        wipe(penstock)
    assert live_ids(hooks) == ids_of(pipeline.all_transfers())
    expect_first_sightings(pipeline)


def test_a_stream_takes_over_from_shards_of_other_machines(sparse, penstock, postgres, hooks):
    penstock.secrets["STATE"] = postgres.create_database()
    sparse.top_keys[KEY] = "STATE"
    sinks, sources = {"hook": hooks.sink("hook")}, {"chain": dataset(end_block=30)}
    file = sparse.write(sinks, sources=sources, job=True)

    def shard(index):
        home = {"PENSTOCK_HOME": str(penstock.home / f"machine-{len(hooks.requests)}-{index}")}
        return penstock.start("run", file, f"--shard={index}/3", env=home)

    assert [each.wait() for each in [shard(0), shard(2)]] == [0, 0]
    assert "did not run" in sparse.run_job(sinks, expect=1).stderr
    sparse.write(sinks, sources=sources, job=True)
    assert [each.wait() for each in [shard(0), shard(1)]] == [0, 0]
    sparse.run_job(sinks)
    assert sorted(hooks.ids("hook")) == sorted(ids_of(sparse.all_transfers()))


def test_a_dump_of_the_schema_carries_the_state_to_another_server(
    pipeline, penstock, state, hooks, postgres
):
    sinks = {"hook": hooks.sink("hook")}
    pipeline.run_job(sinks)
    dump = subprocess.check_output(["pg_dump", "--schema=penstock_state", state.url])
    penstock.secrets["STATE"] = other = postgres.create_database()
    subprocess.run(["psql", "--quiet", other], input=dump, capture_output=True, check=True)
    pipeline.fork(3)
    pipeline.run_job(sinks)
    assert live_ids(hooks) == ids_of(pipeline.all_transfers())


def test_a_role_needs_only_the_schema(pipeline, penstock, state, hooks):
    state.execute("CREATE ROLE keeper LOGIN PASSWORD 'word' CONNECTION LIMIT 2")
    penstock.secrets["STATE"] = "postgres://keeper:word@" + state.url.partition("@")[2]
    sinks = {"hook": hooks.sink("hook", parallelism=3), "first": table("firsts", "firsts")}
    assert "GRANT CREATE" in pipeline.run_job(sinks, first_sightings(), expect=1).stderr
    state.execute("CREATE SCHEMA penstock_state; GRANT ALL ON SCHEMA penstock_state TO keeper")
    pipeline.run_job(sinks, first_sightings())
    assert sorted(live_ids(hooks)) == sorted(ids_of(pipeline.all_transfers()))


@pytest.mark.all_only
def test_a_stop_does_not_wait_for_a_silent_database(pipeline, gate, hooks):
    run = pipeline.start({"hook": hooks.sink("hook")}, sources=QUICK)
    expect_the_chain(pipeline, hooks, run)
    gate.withhold_reply_to(rb"COMMIT\x00")
    pipeline.node.mine()
    assert gate.has_withheld.wait(PATIENCE_SECONDS), run.stderr
    run.terminate()
    assert "was silent" not in run.stderr
    gate.cut()
    expect_the_chain(pipeline, hooks, pipeline.start({"hook": hooks.sink("hook")}, sources=QUICK))


def test_a_newer_format_is_refused(pipeline, state, hooks):
    sinks = {"hook": hooks.sink("hook")}
    pipeline.run_job(sinks)
    state.execute("UPDATE penstock_state._penstock_format SET format_version = 2")
    assert "upgrade Penstock" in pipeline.run_job(sinks, expect=1).stderr


def test_mistakes_in_the_key_are_reported_once(pipeline, penstock, hooks):
    sinks = {"one": hooks.sink("one"), "two": hooks.sink("two")}
    pipeline.top_keys[KEY] = "ABSENT"
    assert pipeline.run_job(sinks, expect=2).stderr.count("'ABSENT' is not set") == 1
    assert penstock("validate", "--offline", pipeline.file).returncode == 0

    pipeline.top_keys[KEY] = "postgres://user:hunter2@127.0.0.1/db"
    refusal = pipeline.run_job(sinks, expect=2).stderr
    assert "looks like the secret itself" in refusal and "hunter2" not in refusal
