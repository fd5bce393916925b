"""`dead-letters` and `replay`. What every sink must do is in the conformance suite."""

import json
import random
import shutil
import sqlite3
from contextlib import closing

import pytest
from pipelines import Pipeline, dataset, ids_of, sql, table
from released_state import CHAIN_FLAGS, restore
from sites import Site
from workers import Workers

from devtools.receiver import Answer

FEW = {"few": sql("SELECT id, log_index, block_number FROM chain WHERE block_number > 20")}
LIVE = {"chain": dataset(poll_interval="20ms")}
PICKY = "CREATE TABLE transfers (id text, log_index int8 CONSTRAINT odd CHECK (log_index <> 2),"


def command(pipeline, verb, *arguments, expect=0):
    result = pipeline.penstock(verb, pipeline.file, *arguments)
    assert result.returncode == expect, result.stdout + result.stderr
    return result.stdout + result.stderr


def letters(pipeline, *sink):
    result = pipeline.penstock("dead-letters", pipeline.file, *sink, "--json")
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def few(pipeline):
    return [each for each in pipeline.all_transfers() if each.block_number > 20]


def refuse_index_2(request):
    is_bad = any(row["log_index"] == 2 for row in request.rows)
    return Answer(422, b"no \x1b[31mtwos") if is_bad else Answer()


def changes(pipeline, rows):
    """A file of (key, value, operation), as a source."""
    file = pipeline.penstock.home / "changes.csv"
    file.write_text("k,v,op\n" + "".join(f"{k},{v},{op}\n" for k, v, op in rows))
    sources = {
        "rows": {"type": "file", "path": str(file), "format": "csv", "mode": {"type": "bounded"}}
    }
    return {"ops": sql("SELECT k, v, op AS _gs_op FROM rows", "k")}, sources


def leave_letters_in_two_sinks(pipeline, database, hooks):
    database.execute(PICKY + "block_number int8)")
    hooks.answer = refuse_index_2
    sinks = {
        "out": table(source="few", on_error="dead_letter"),
        "hook": hooks.sink("hook", on_error="dead_letter", **{"from": "few"}),
    }
    pipeline.run_job(sinks, FEW)
    return sinks


def test_they_are_counted_across_a_restart_until_they_are_replayed(pipeline, database, hooks):
    sinks = leave_letters_in_two_sinks(pipeline, database, hooks)
    del sinks["hook"]["on_error"]
    site = Site(pipeline, sinks, FEW)

    def counts():
        return {name: each for name, each in site.metrics().items() if "dead_letters" in name}

    series = 'penstock_sink_dead_letters{{pipeline="test",node="{}"}}'.format
    bad = sum(each.log_index == 2 for each in few(pipeline))
    site.run.wait_until(lambda: counts() == {series("out"): bad, series("hook"): bad})
    hooks.answer = lambda _: Answer()
    command(pipeline, "replay", "hook")
    site.run.wait_until(lambda: counts() == {series("out"): bad, series("hook"): 0})
    site.run.terminate()
    database.execute("DROP TABLE transfers")
    sinks["hook"]["on_error"], hooks.answer = "dead_letter", refuse_index_2
    pipeline.run_job(sinks, FEW, flags=["--clear-state"])
    again = pipeline.run_job({"hook": sinks["hook"]}, FEW, flags=["--clear-state"])
    assert f"sink 'hook' starts over, which drops its dead letters: {bad}" in again.stderr


def test_rows_that_wait_in_the_outbox_count_as_lag(pipeline, hooks):
    hooks.answer = lambda _: Answer(422)
    sinks = {"out": table(), "hook": hooks.sink("hook")}
    pipeline.run_job(sinks, expect=1)
    site = Site(pipeline, sinks)
    site.run.wait_for_log("is held")
    assert site.nodes()["hook"]["lag"] == 31
    hooks.answer = lambda _: Answer()
    site.wait_for_block(30)
    assert hooks.ids("hook") == ids_of(pipeline.all_transfers())


def test_they_are_listed_with_their_reasons_and_can_be_discarded(pipeline, database, hooks):
    database.execute(PICKY + "block_number int8)")
    hooks.answer = refuse_index_2
    sinks = {
        "out": table(source="few", on_error="dead_letter"),
        "hook": hooks.sink("hook", on_error="dead_letter", **{"from": "few"}),
        "none": {"type": "blackhole", "from": "few", "on_error": "dead_letter"},
    }
    pipeline.run_job(sinks, FEW)
    bad = [each for each in few(pipeline) if each.log_index == 2]
    text = command(pipeline, "dead-letters")

    assert f"sink 'hook', at {bad[0].block_number}:2 of 'chain', 20" in text
    assert 'violates check constraint "odd"' in text
    assert "answered HTTP 422: no  [31mtwos" in text
    assert text.endswith(f"{2 * len(bad)} dead letters\n")
    assert "did you mean 'hook'" in command(pipeline, "replay", "hok", expect=2)
    for sink in ("out", "hook"):
        found = [(each["unit"], each["row"]["id"]) for each in letters(pipeline, sink)]
        assert found == [(each.block_number, each.id) for each in bad]
        command(pipeline, "dead-letters", sink, "--discard", "1:1", expect=2)
        command(pipeline, "dead-letters", sink, "--discard", f"{bad[0].block_number}:2")
        assert len(letters(pipeline, sink)) == len(bad) - 1
        command(pipeline, "dead-letters", sink, "--discard", "all")
    assert command(pipeline, "replay") == "no dead letters\n"


@pytest.mark.parametrize("batch_size", [1, 7, 1000])
def test_an_old_row_never_overwrites_a_newer_one_or_a_delete(pipeline, database, hooks, batch_size):
    dice = random.Random(batch_size)
    rows = [(dice.randrange(25), v, dice.choice("iiud")) for v in range(90)]
    expected = {}
    for key, value, operation in rows:
        expected[key] = value
        if operation == "d":
            del expected[key]
    database.execute(
        """CREATE TABLE kv (k int8 PRIMARY KEY, v int8 CONSTRAINT odd CHECK (v % 2 = 1));
           CREATE TABLE sums (k int8 PRIMARY KEY, v numeric CONSTRAINT odd CHECK (v % 2 = 1))"""
    )
    hooks.answer = lambda request: Answer(200 if all(r["v"] % 2 for r in request.rows) else 400)
    keys = {"from": "ops", "on_error": "dead_letter", "batch_size": batch_size, "primary_key": "k"}
    totals = {"group_by": {"k": {}}, "aggregate": {"v": {"fn": "sum"}}, "agg_table": "sums"}
    sinks = {
        "kv": table("kv", parallelism=2) | keys,
        "hook": hooks.sink("hook", parallelism=2) | keys,
        "sums": {"type": "postgres_aggregate", "schema": "public", "secret_name": "DB"}
        | totals
        | keys,
    }
    pipeline.run_job(sinks, *changes(pipeline, rows))
    database.execute("ALTER TABLE kv DROP CONSTRAINT odd; ALTER TABLE sums DROP CONSTRAINT odd")
    hooks.answer = lambda _: Answer()

    assert "superseded: its key has a newer row" in command(pipeline, "replay")
    received = {}
    for row in hooks.rows:
        assert row["v"] > received.get(row["k"], {"v": -1})["v"]
        received[row["k"]] = row
    assert {k: row["v"] for k, row in received.items() if row["_gs_op"] != "d"} == expected
    assert dict(database.rows("SELECT k, v FROM kv")) == expected
    assert dict(database.rows("SELECT k, v FROM sums")) == expected
    assert letters(pipeline) == []


def test_keys_that_the_table_takes_for_one_overtake_each_other(pipeline, database):
    database.execute(
        "CREATE TABLE kv (k numeric PRIMARY KEY, v int8 CONSTRAINT odd CHECK (v <> 2))"
    )
    rows = [("1.0", 2, "i"), ("no number", 1, "i"), ("1", 3, "i")]
    sink = table("kv", "ops", on_error="dead_letter", primary_key="k")
    pipeline.run_job({"kv": sink}, *changes(pipeline, rows))
    database.execute("ALTER TABLE kv DROP CONSTRAINT odd")

    assert "1 superseded, 1 rejected again" in command(pipeline, "replay", expect=1)
    assert database.rows("SELECT v FROM kv") == [(3,)]


def test_an_orphan_is_not_replayed_before_the_pipeline_has_seen_the_fork(pipeline, database, hooks):
    sinks = leave_letters_in_two_sinks(pipeline, database, hooks)
    database.execute("ALTER TABLE transfers DROP CONSTRAINT odd")
    hooks.answer = lambda _: Answer()
    before = set(ids_of(few(pipeline)))
    pipeline.fork(5)

    assert "the chain has forked below it" in command(pipeline, "replay")
    surviving = [each.id for each in few(pipeline) if each.log_index == 2 and each.id in before]
    assert [
        id for (id,) in database.rows("SELECT id FROM transfers WHERE log_index = 2")
    ] == surviving
    assert [row["id"] for row in hooks.rows if row["log_index"] == 2] == surviving
    pipeline.run_job(sinks, FEW)
    assert letters(pipeline) == []
    assert sorted(database.rows("SELECT id FROM transfers")) == sorted(
        (id,) for id in ids_of(few(pipeline))
    )


def test_replays_are_killed_beside_a_pipeline_that_keeps_totals(pipeline, database, penstock):
    database.execute(
        PICKY
        + """block_number int8); CREATE TABLE counts (
             log_index int8 PRIMARY KEY CONSTRAINT odd CHECK (log_index <> 2), n int8)"""
    )
    totals = {"group_by": {"log_index": {}}, "aggregate": {"n": {"fn": "count"}}}
    sinks = {
        "out": table(source="few", on_error="dead_letter", parallelism=2),
        "counts": {"type": "postgres_aggregate", "schema": "public", "secret_name": "DB"}
        | {"from": "few", "agg_table": "counts", "on_error": "dead_letter", **totals},
    }
    pipeline.node.mine(60)
    run = pipeline.start(sinks, FEW, LIVE)
    pipeline.catch_up(run)
    database.execute("ALTER TABLE transfers DROP CONSTRAINT odd")
    database.execute("ALTER TABLE counts DROP CONSTRAINT odd")

    def left():
        return database.value("SELECT count(*) FROM _penstock_dead_letters")

    for _ in range(4):
        before = left()
        replays = [penstock.start("replay", pipeline.file) for _ in range(2)]
        pipeline.node.mine(2)
        run.wait_until(lambda before=before: left() < max(before, 1))
        for replay in replays:
            replay.kill()
    command(pipeline, "replay")
    pipeline.fork(14)
    pipeline.catch_up(run)

    assert left() == 0
    assert sorted(database.rows("SELECT id FROM transfers")) == sorted(
        (id,) for id in ids_of(few(pipeline))
    )
    assert sorted(database.rows("SELECT log_index, n FROM counts")) == sorted(
        database.rows("SELECT log_index, count(*) FROM transfers GROUP BY 1")
    )
    assert "failed over" not in run.stderr


def test_values_of_every_type_are_replayed_as_they_were(pipeline, database):
    query = """SELECT id, amount, 0.1e0 * log_index AS d, CAST('NaN' AS DOUBLE) AS nan,
        CAST(log_index AS FLOAT) / 3 AS f, CAST(log_index AS DECIMAL(30, 4)) / 8 AS n,
        log_index > 1 AS b, decode('00ff', 'hex') AS bytes, DATE '2024-02-29' AS day,
        TIME '03:04:05.12' AS t, to_timestamp_micros(1700000000123456) AS at,
        INTERVAL '14 months -3 days 6.5 seconds' AS span,
        to_timestamp_micros(1700000000123456) - to_timestamp_micros(1) AS long,
        [amount, NULL] AS list, named_struct('a', 'é"', 'b', [1]) AS s,
        CAST(NULL AS TEXT) AS nothing, '' AS empty FROM chain WHERE block_number = 5"""
    transforms = {"all": sql(query)}
    pipeline.run_job({"want": table("want", "all")}, transforms)
    database.execute("CREATE TABLE got (LIKE want, CONSTRAINT never CHECK (false))")
    pipeline.run_job({"got": table("got", "all", on_error="dead_letter")}, transforms)
    database.execute("ALTER TABLE got DROP CONSTRAINT never")

    command(pipeline, "replay")
    texts = "SELECT each::text FROM {} AS each ORDER BY 1"
    assert database.rows(texts.format("got")) == database.rows(texts.format("want")) != []


@pytest.mark.parametrize("status", [401, 403, 404])
def test_a_refusal_that_is_not_about_the_row_holds_the_sink(pipeline, hooks, status):
    hooks.answer = lambda _: Answer(status)
    sinks = {"hook": hooks.sink("hook", on_error="dead_letter")}
    assert f"HTTP {status}" in pipeline.run_job(sinks, expect=1).stderr
    assert letters(pipeline) == []


@pytest.mark.parametrize("is_released_format", [False, True])
def test_a_held_webhook_gets_past_its_row(pipeline, penstock, hooks, is_released_format):
    hooks.answer = refuse_index_2
    sink = hooks.sink("hook", batch_size=8, **{"from": "few"})
    assert "on_error: dead_letter" in pipeline.run_job({"hook": sink}, FEW, expect=1).stderr
    if is_released_format:
        (file,) = penstock.home.rglob("sinks/*.sqlite")
        with closing(sqlite3.connect(file)) as state:
            state.executescript(
                """DROP TABLE letters; DROP TABLE overtakers; UPDATE sink SET version = 1;
                   ALTER TABLE outbox DROP stream; ALTER TABLE outbox DROP unit;
                   ALTER TABLE outbox DROP unit_index"""
            )
        assert letters(pipeline) == []
    pipeline.run_job({"hook": sink | {"on_error": "dead_letter"}}, FEW)
    assert hooks.ids("hook") == [each.id for each in few(pipeline) if each.log_index != 2]

    hooks.answer = lambda _: Answer(401)
    assert "HTTP 401" in command(pipeline, "replay", expect=1)
    hooks.answer = lambda _: Answer()
    hooks.script.append(Answer(is_lost=True))
    sent = len(hooks.requests)
    command(pipeline, "replay")
    lost, repeat = hooks.requests[sent : sent + 2]
    assert lost.headers["Idempotency-Key"] == repeat.headers["Idempotency-Key"]
    assert sorted(hooks.ids("hook")) == sorted([*ids_of(few(pipeline)), lost.rows[0]["id"]])


def test_those_of_a_webhook_pass_from_its_shards_to_the_stream(pipeline, hooks):
    hooks.answer = refuse_index_2
    sinks = {"hook": hooks.sink("hook", on_error="dead_letter")}
    sources = {"chain": dataset(end_block=4, finality_depth=12)}
    for shard in ("0/2", "1/2"):
        pipeline.run_job(sinks, sources=sources, flags=["--shard", shard])
    transfers = pipeline.node.transfers(0, 4)
    assert len(letters(pipeline)) == sum(each.log_index == 2 for each in transfers) > 1
    pipeline.run_job(sinks, sources=sources)

    hooks.answer = lambda _: Answer()
    command(pipeline, "replay")
    assert sorted(hooks.ids("hook")) == sorted(ids_of(transfers))


def test_behind_a_topic_they_are_kept_in_postgres(penstock, database, kafka, hooks):
    group = Workers(penstock, database, kafka, partitions=2)
    hooks.answer = lambda request: Answer(200 if all(r["id"] % 3 for r in request.rows) else 422)
    group.write({"hook": hooks.sink("hook", on_error="dead_letter", **{"from": "events"})})
    ids = group.send(8)
    assert "state_secret_name" in penstock("run", group.file).stderr
    group.file.write_text(
        json.dumps(json.loads(group.file.read_text()) | {"state_secret_name": "DB"})
    )
    for _ in range(2):
        ids += group.send(4)
        worker = group.start()
        group.wait_for_group(worker)
        assert worker.terminate() == 0

    assert sorted(each["row"]["id"] for each in letters(group)) == ids[::3]
    hooks.answer = lambda _: Answer()
    command(group, "replay")
    assert sorted(hooks.ids("hook")) == ids


def test_skip_on_error_and_dead_letters_exclude_each_other(pipeline, hooks):
    sink = hooks.sink("hook", on_error="dead_letter", skip_on_error=True)
    assert "remove one of the two" in pipeline.run_job({"hook": sink}, expect=2).stderr


def test_those_of_the_released_program_are_listed_and_replayed(penstock, database, devnet, hooks):
    pipeline = Pipeline(penstock, database, devnet(*CHAIN_FLAGS))
    restore(pipeline, hooks)
    even = [each.id for each in pipeline.all_transfers() if each.block_number % 2 == 0]
    listed = letters(pipeline)
    assert [each["row"]["id"] for each in listed] == even
    assert {each["reason"] for each in listed} == {"the key column 'odd' is NULL"}
    assert "6 rejected again" in command(pipeline, "replay", expect=1)

    # The user gives each a key, and the last one that of a stored row.
    taken, its_id = database.rows("SELECT odd, id FROM picky")[0]
    database.execute(
        f"""UPDATE _penstock_dead_letters SET data = data || jsonb_build_object('odd',
                CASE data ->> 'id' WHEN '{even[-1]}' THEN '{taken}' ELSE data ->> 'id' END)"""
    )
    assert "5 delivered, 1 undecided" in command(pipeline, "replay", "picky", expect=1)
    stored = dict(database.rows("SELECT odd, id FROM picky"))
    assert stored[taken] == its_id
    assert [stored[id] for id in even[:-1]] == even[:-1]


def test_a_letter_is_undecided_once_the_key_has_been_another(pipeline, hooks):
    hooks.answer = lambda request: Answer(422 if request.rows[0]["v"] == 1 else 200)
    rows = []
    for key, row in [("k", (7, 1, "i")), ("v", (7, 2, "i")), ("k", (8, 3, "i"))]:
        rows.append(row)
        sink = hooks.sink("hook", on_error="dead_letter", primary_key=key, **{"from": "ops"})
        pipeline.run_job({"hook": sink}, *changes(pipeline, rows))
    hooks.answer = lambda _: Answer()

    assert "1 undecided" in command(pipeline, "replay", expect=1)
    assert [row["v"] for row in hooks.rows] == [2, 3]


def test_in_postgres_too_if_the_other_keys_first_commit_had_a_bad_row(pipeline, database):
    database.execute("CREATE TABLE kv (k int8 PRIMARY KEY, v int8 CONSTRAINT odd CHECK (v > 1))")
    rows = []
    for key, more in [("k", [(7, 1)]), ("k, v", [(7, 2), (9, 0)]), ("k", [(8, 3)])]:
        rows += [(*each, "i") for each in more]
        database.execute(f"ALTER TABLE kv DROP CONSTRAINT kv_pkey, ADD PRIMARY KEY ({key})")
        sink = table("kv", "ops", on_error="dead_letter", primary_key=key.replace(" ", ""))
        pipeline.run_job({"kv": sink}, *changes(pipeline, rows))
    database.execute("ALTER TABLE kv DROP CONSTRAINT odd")

    assert "2 undecided" in command(pipeline, "replay", expect=1)
    assert database.rows("SELECT v FROM kv WHERE k = 7") == [(2,)]


def test_skip_on_error_does_not_drop_a_letter(pipeline, hooks):
    hooks.answer = refuse_index_2
    sink = hooks.sink("hook", **{"from": "few"})
    pipeline.run_job({"hook": sink | {"on_error": "dead_letter"}}, FEW)
    before = len(letters(pipeline))
    pipeline.write({"hook": sink | {"skip_on_error": True}}, FEW)

    assert f"{before} rejected again" in command(pipeline, "replay", expect=1)
    assert len(letters(pipeline)) == before > 0


def test_shards_that_outlast_the_takeover_double_no_letter(pipeline, penstock, hooks, tmp_path):
    hooks.answer = refuse_index_2
    sinks = {"hook": hooks.sink("hook", on_error="dead_letter")}
    sources = {"chain": dataset(end_block=4, finality_depth=12)}
    for shard in ("0/2", "1/2"):
        pipeline.run_job(sinks, sources=sources, flags=["--shard", shard])
    (folder,) = penstock.home.rglob("sinks")
    shutil.copytree(folder, tmp_path / "shards")
    pipeline.run_job(sinks, sources=sources)
    # As after a kill just before they are removed.
    shutil.copytree(tmp_path / "shards", folder, dirs_exist_ok=True)

    hooks.answer = lambda _: Answer()
    command(pipeline, "replay")
    assert sorted(hooks.ids("hook")) == sorted(ids_of(pipeline.node.transfers(0, 4)))


def test_new_sql_takes_back_no_final_letter_that_a_replay_may_have_sent(pipeline, penstock, hooks):
    def nodes(columns):
        sink = hooks.sink("hook", on_error="dead_letter", emit="finalized", batch_size=1)
        query = sql(f"SELECT {columns} FROM chain WHERE block_number = 2")
        return {"hook": sink | {"from": "few"}}, {"few": query}, sources

    sources = {"chain": dataset(end_block=4, finality_depth=12)}
    hooks.script += [Answer(422), Answer(401)]
    pipeline.run_job(*nodes("id"), expect=1)
    hooks.answer = lambda _: Answer(is_lost=True)
    replay = penstock.start("replay", pipeline.file)
    replay.wait_until(lambda: len(hooks.requests) > 2, "its request")
    replay.kill()

    hooks.answer = lambda _: Answer()
    pipeline.run_job(*nodes("id, amount"))
    assert hooks.ids("hook", "d") == []
    assert set(hooks.ids("hook")) == set(ids_of(pipeline.node.transfers(2, 2)))


def test_behind_a_topic_newer_rows_count_after_on_error_is_gone(penstock, database, kafka, hooks):
    group = Workers(penstock, database, kafka, partitions=1)
    hooks.answer = lambda request: Answer(200 if request.rows[0]["id"] else 422)
    for keys in ({"on_error": "dead_letter"}, {}):
        sink = hooks.sink("hook", primary_key="k", **{"from": "keyed"}, **keys)
        group.write({"hook": sink}, {"keyed": sql("SELECT id, 1 AS k FROM events")})
        group.file.write_text(
            json.dumps(json.loads(group.file.read_text()) | {"state_secret_name": "DB"})
        )
        group.send(1)
        worker = group.start()
        group.wait_for_group(worker)
        assert worker.terminate() == 0

    hooks.answer = lambda _: Answer()
    assert "1 superseded" in command(group, "replay")
    assert hooks.ids("hook") == [1]


@pytest.mark.parametrize("is_in_postgres", [False, True])
def test_a_long_outbox_is_halved_around_its_bad_rows(pipeline, hooks, is_in_postgres):
    if is_in_postgres:
        pipeline.top_keys["state_secret_name"] = "DB"
    bad = {0, 256, 1999, 2304}
    hooks.answer = lambda request: Answer(422 if bad & {r["v"] for r in request.rows} else 200)
    sink = hooks.sink("hook", on_error="dead_letter", batch_size=2000, **{"from": "ops"})
    pipeline.run_job({"hook": sink}, *changes(pipeline, [(v, v, "i") for v in range(2500)]))

    assert len(hooks.requests[0].rows) == 2000
    assert [row["v"] for row in hooks.rows] == [v for v in range(2500) if v not in bad]
    assert [each["row"]["v"] for each in letters(pipeline)] == sorted(bad)
