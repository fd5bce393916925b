"""Dynamic tables that the pipeline fills itself."""

import itertools
import json
import random

import psycopg
import pytest
from pipelines import Pipeline, dataset, sql, table, watchlist
from watchlists import (
    BACKENDS,
    FACTORY,
    POOL_CREATED,
    deduplicated,
    factory,
    first_transfers,
    listed,
    pool_logs,
    pools_and_their_logs,
)

every_backend = pytest.mark.parametrize("backend", BACKENDS.values(), ids=BACKENDS)


@every_backend
@pytest.mark.parametrize("batch_size", [1, 7, 10_000])
def test_results_do_not_depend_on_the_batch_size(pipeline, database, backend, batch_size):
    pipeline.node.mine(70)
    pipeline.run_job(*factory(source={"batch_size": batch_size}, **backend))
    pools, logs = pools_and_their_logs(pipeline.node)
    assert (listed(pipeline), pool_logs(database)) == (pools, logs)
    assert len(pools) == 10

    sources = {"chain": dataset(batch_size=batch_size)}
    pipeline.run_job(*deduplicated(**backend), sources, flags=["--clear-state"])
    expected = first_transfers(pipeline.all_transfers())
    assert database.transfers("transfers") == expected != pipeline.all_transfers()


@every_backend
def test_kills_and_reorgs_change_nothing(pipeline, database, backend):
    pool_sinks, pool_nodes, sources = factory(source={"batch_size": 7}, **backend)
    seen = {"sql": "SELECT recipient FROM moves", "visible_from": "next_row", **backend}
    nodes = {
        **pool_nodes,
        "seen": watchlist(backend_entity_name="seen", **seen),
        "firsts": sql("SELECT * FROM moves WHERE NOT dynamic_table_check('seen', recipient)"),
    }
    sources["moves"] = dataset(batch_size=7)
    sinks = {**pool_sinks, "firsts_out": table(source="firsts", batch_size=5, parallelism=2)}
    chance = random.Random(1)
    for round in range(6):
        pipeline.node.mine(25)
        run = pipeline.start(sinks, nodes, sources)
        goal = pipeline.node.head() - (chance.randint(1, 20) if round % 2 else 0)
        query = "SELECT min((checkpoint -> 'moves' ->> 'unit')::int) FROM _penstock_positions"
        run.wait_until(lambda goal=goal, query=query: database.value(query) >= goal)
        pipeline.node.reorg(chance.randint(1, 12))
        run.kill()

    pipeline.run_job(sinks, nodes, sources)
    assert pool_logs(database) == pools_and_their_logs(pipeline.node)[1]
    assert database.transfers("transfers") == first_transfers(pipeline.all_transfers())


@every_backend
def test_an_orphaned_key_goes_unless_it_is_someones(pipeline, penstock, database, backend):
    before = {transfer.recipient for transfer in pipeline.all_transfers()}
    pipeline.node.mine(10)
    young = [t.recipient for t in first_transfers(pipeline.all_transfers()) if t.block_number > 30]
    was_there, pinned = young[:2]
    pipeline.write(*deduplicated(**backend))
    assert penstock("table", "add", pipeline.file, "list", was_there).returncode == 0
    run = pipeline.start(*deduplicated(**backend))
    pipeline.catch_up(run)
    assert "1 already there" in penstock("table", "add", pipeline.file, "list", pinned).stdout

    pipeline.node.reorg(10)
    pipeline.node.mine()
    pipeline.catch_up(run)
    survivors = {transfer.recipient for transfer in pipeline.all_transfers()}
    assert listed(pipeline) == survivors | {was_there, pinned} > survivors > before
    assert set(young) - listed(pipeline)

    assert run.terminate() == 0
    sinks, transforms = deduplicated(**backend)
    sources = {"chain": dataset(end_block=0)}
    database.execute("TRUNCATE transfers")
    cleared = pipeline.run_job(sinks, transforms, sources, flags=["--clear-state"])
    assert f"removed the {len(survivors - {was_there, pinned})} keys" in cleared.stderr
    assert listed(pipeline) == {was_there, pinned}


def test_a_key_stays_while_any_pipeline_has_found_it(pipeline, penstock, database):
    sinks, transforms = deduplicated()
    pipeline.run_job(sinks, transforms)
    everyone = listed(pipeline)
    other = json.loads(pipeline.file.read_text()) | {"name": "other"}
    other["sinks"] = {"out": table("others", "kept")}
    (file := penstock.home / "other.yaml").write_text(json.dumps(other))
    assert penstock("run", file).returncode == 0
    assert database.transfers("others") == []

    database.execute("TRUNCATE transfers")
    pipeline.run_job(sinks, transforms, {"chain": dataset(end_block=0)}, flags=["--clear-state"])
    assert listed(pipeline) == everyone
    other["sources"] = {"chain": dataset(end_block=0)}
    file.write_text(json.dumps(other))
    assert penstock("run", file, "--clear-state").returncode == 0
    assert listed(pipeline) == set()


@every_backend
def test_a_replay_does_not_bring_back_cleaned_keys(pipeline, penstock, database, backend):
    sinks, transforms, sources = factory(**backend)
    pipeline.run_job(sinks, transforms, sources)
    gone, *kept = listed(pipeline)
    assert "removed 1 key" in penstock("table", "remove", pipeline.file, "list", gone).stdout

    pipeline.run_job({**sinks, "late": table("late", "kept")}, transforms, sources)
    assert listed(pipeline) == set(kept)
    assert 0 < database.value("SELECT count(*) FROM late") < len(pool_logs(database))


@pytest.mark.parametrize("backend", ["uncached", "triggers"])
def test_a_sink_added_far_behind_gets_the_same_rows(penstock, database, devnet, backend):
    pipeline = Pipeline(penstock, database, devnet("--blocks=2500", "--transfers-per-block=2"))
    sinks, transforms = deduplicated(**BACKENDS[backend])
    pipeline.run_job(sinks, transforms)

    run = pipeline.start({**sinks, "late": table("late", "kept")}, transforms)
    pipeline.node.reorg(5)
    pipeline.node.mine(3)
    pipeline.catch_up(run)
    expected = first_transfers(pipeline.all_transfers())
    assert database.transfers("late") == database.transfers("transfers") == expected


def test_one_event_fills_two_tables_through_a_transform(pipeline, database):
    def check(name, column):
        return watchlist(backend_entity_name=name, sql=f"SELECT DISTINCT {column} FROM early")

    transforms = {
        "both": sql(
            """SELECT * FROM chain WHERE dynamic_table_check('senders', sender)
                                      OR dynamic_table_check('recipients', [recipient])"""
        ),
        "senders": check("senders", "sender"),
        "recipients": check("recipients", "nullif(recipient, sender)"),
        "early": sql("SELECT * FROM chain WHERE block_number BETWEEN 10 AND 12"),
    }
    pipeline.run_job({"out": table(source="both")}, transforms)

    early = pipeline.node.transfers(10, 12)
    assert database.transfers("transfers") == [
        t
        for t in pipeline.all_transfers()
        if any(
            e.block_number <= t.block_number
            and (e.sender == t.sender or e.recipient == t.recipient != e.sender)
            for e in early
        )
    ]
    assert database.value("SELECT count(*) FROM streamling.senders") == len(
        {e.sender for e in early}
    )


def test_an_edited_query_or_start_is_noticed(pipeline, database):
    pipeline.run_job(*factory("0x" + "0" * 40, source={"start_at": 15}))
    assert listed(pipeline) == set()

    edited = pipeline.run_job(*factory(source={"start_at": 15}))
    assert "what fills it has changed" in edited.stderr
    assert listed(pipeline) == pools_and_their_logs(pipeline.node, 15)[0]

    earlier = pipeline.run_job(*factory())
    assert "now starts earlier" in earlier.stderr
    assert listed(pipeline) == pools_and_their_logs(pipeline.node)[0]

    sinks, transforms, sources = factory(source={"filter": "block_number <= 99"})
    transforms["list"]["sql"] += "  -- a comment"
    pipeline.node.mine(70)
    assert "changed" not in pipeline.run_job(sinks, transforms, sources).stderr


def test_a_dropped_table_is_filled_again(pipeline, database):
    pipeline.run_job(*deduplicated(cache=True))
    database.execute("DROP TABLE streamling.watched")
    pipeline.node.mine(20)
    pipeline.run_job(*deduplicated(cache=True))
    assert database.transfers("transfers") == first_transfers(pipeline.all_transfers())


def test_rows_wait_for_their_keys_and_keys_for_the_advisory_lock(pipeline, database, wait_until):
    run = pipeline.start(*deduplicated())
    pipeline.catch_up(run)
    with psycopg.connect(database.url) as writer:
        writer.execute("SELECT pg_advisory_xact_lock(hashtextextended('streamling.watched', 0))")
        head = pipeline.node.mine()
        waiting = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"
        wait_until(lambda: database.value(waiting))
        assert database.position("test", "chain") == head - 1
    pipeline.catch_up(run)


def test_the_ledger_forgets_keys_that_users_delete(penstock, database, devnet):
    pipeline = Pipeline(penstock, database, devnet("--blocks=110", "--transfers-per-block=100"))
    nodes = deduplicated(sql="SELECT id FROM chain")
    pipeline.run_job(*nodes)
    database.execute("TRUNCATE streamling.watched")
    pipeline.node.mine(120)
    pipeline.run_job(*nodes, {"chain": dataset(batch_size=1000)})
    assert database.value("SELECT count(*) FROM streamling._penstock_ledger") == 12_000


def test_a_users_own_table_is_filled_with_case_ignored(pipeline, database):
    first = pipeline.all_transfers()[0]
    database.execute(
        """CREATE SCHEMA streamling;
           CREATE TABLE streamling.watched (note text, value varchar(99) COLLATE "POSIX")"""
    )
    database.execute("INSERT INTO streamling.watched (value) VALUES (upper(%s))", first.recipient)
    nodes = deduplicated(sql="SELECT upper(recipient) FROM chain", ignore_case=True)
    assert "CREATE INDEX" in pipeline.run_job(*nodes).stderr

    firsts = first_transfers(pipeline.all_transfers())
    assert database.transfers("transfers") == firsts[1:]
    assert database.value("SELECT count(*) FROM streamling.watched") == len(firsts)


def test_a_key_too_long_to_index_names_its_row(pipeline):
    failed = pipeline.run_job(*deduplicated(sql="SELECT repeat(id, 40) FROM chain"), expect=1)
    assert "dynamic table 'list': the row at 1:" in failed.stderr
    assert "md5" in failed.stderr


def test_state_of_a_newer_version_is_left_alone(pipeline, penstock, database):
    pipeline.run_job(*deduplicated())
    database.execute("UPDATE streamling._penstock_populations SET format_version = 2")
    assert "upgrade Penstock" in pipeline.run_job(*deduplicated(), expect=1).stderr

    in_memory = deduplicated(backend_type="InMemory")
    pipeline.run_job(*in_memory)
    with (penstock.home / "state" / "test" / "tables.sqlite").open("r+b") as file:
        file.seek(60)  # SQLite's user_version.
        file.write((4).to_bytes(4))
    assert "upgrade Penstock" in pipeline.run_job(*in_memory, expect=1).stderr


def serve_logs(penstock, devnet, logs):
    """A node whose recorded blocks have these logs."""
    (folder := penstock.home / "blocks").mkdir()
    parent = "0x" + "11" * 32
    for number, group in itertools.groupby(logs, lambda log: log["blockNumber"]):
        own = list(group)
        block = {"number": number, "hash": own[0]["blockHash"], "parentHash": parent}
        block |= {"logsBloom": "0x" + "ff" * 256, "transactions": []}
        block["timestamp"] = own[0].get("blockTimestamp", "0x1")
        recording = {"block": block, "receipts": [{"logs": own}]}
        (folder / f"{int(number, 16)}.json").write_text(json.dumps(recording))
        parent = block["hash"]
    return devnet(f"--recorded={folder}")


@every_backend
def test_a_constructors_logs_come_before_the_event_and_are_kept(
    penstock, database, devnet, backend
):
    pool, stranger = "0x" + "aa" * 20, "0x" + "bb" * 20
    logs = [
        {
            "address": address,
            "topics": [POOL_CREATED],
            "data": "0x" + pool[2:].zfill(128),
            "blockNumber": "0x5",
            "blockHash": "0x" + "22" * 32,
            "transactionHash": "0x" + "33" * 32,
            "transactionIndex": "0x0",
            "logIndex": hex(index),
        }
        for index, address in enumerate([pool, stranger, FACTORY, pool])
    ]
    pipeline = Pipeline(penstock, database, serve_logs(penstock, devnet, logs))
    pipeline.run_job(*factory(source={"batch_size": 1}, **backend))
    assert [id.split("_")[-1] for id in pool_logs(database)] == ["0", "3"]


@pytest.mark.parametrize("batch_size", [1, 7, 10_000])
def test_a_pool_created_on_ethereum(penstock, database, devnet, shared, batch_size):
    file = shared / "data" / "chain" / "partial" / "ethereum-26102624.pool-created.logs.json"
    created, own_mint, other_mint = logs = json.loads(file.read_text())
    pipeline = Pipeline(penstock, database, serve_logs(penstock, devnet, logs))
    source = {"start_at": 26102600, "batch_size": batch_size}
    pipeline.run_job(*factory(created["address"], source))

    assert listed(pipeline) == {own_mint["address"]} != {other_mint["address"]}
    assert pool_logs(database) == [f"log_{own_mint['blockHash']}_{int(own_mint['logIndex'], 16)}"]


@pytest.mark.parametrize("backend", ["uncached", "triggers", "poll"])
def test_keys_that_a_failover_lost_are_found_again(pipeline, database, backend):
    nodes = deduplicated(cache_refresh_debounce_ms=0, **BACKENDS[backend])
    names = ["watched", "_penstock_ledger", "_penstock_populations"]
    run = pipeline.start(*nodes)
    pipeline.catch_up(run)
    # In one statement, so that the copies are of one moment.
    copies = ", ".join(f"(SELECT jsonb_agg(t) FROM streamling.{name} t) {name}" for name in names)
    database.execute(f"CREATE TABLE backup AS SELECT {copies}")
    pipeline.node.mine(20)
    pipeline.catch_up(run)

    database.execute(
        "; ".join(
            f"""DELETE FROM streamling.{name}; INSERT INTO streamling.{name} OVERRIDING SYSTEM VALUE
                SELECT r.*
                FROM backup, jsonb_populate_recordset(NULL::streamling.{name}, {name}) r"""
            for name in names
        )
    )
    pipeline.node.mine(20)
    pipeline.catch_up(run)
    assert "resumes from what is stored now" in run.stderr
    assert database.transfers("transfers") == first_transfers(pipeline.all_transfers())
