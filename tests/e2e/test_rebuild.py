"""`penstock rebuild` fills new tables beside a running pipeline, and swaps them in."""

import fcntl
import json
import os
import random
import threading
from collections import Counter
from contextlib import contextmanager

import psycopg
import pytest
from histories import TRACKED, Tracker, tracked
from pipelines import dataset, ids_of, sql, table, watchlist
from test_aggregate import totals
from test_lifecycle import op  # noqa: F401
from watchlists import BACKENDS, deduplicated, first_transfers

from devtools.waiting import wait_until

SEED = int(os.environ.get("PENSTOCK_TEST_SEED", "1"))
CHAIN = {"chain": dataset(poll_interval="20ms")}
OUT = {"out": table(source="rows", primary_key="id")}
SHADOWS = r"SELECT tablename FROM pg_tables WHERE tablename LIKE '\_penstock\_rebuild\_%'"


def rows(version, columns="id, block_number, sender, amount"):
    return {"rows": sql(f"SELECT {columns}, {version} AS version FROM chain")}


def start_rebuild(pipeline, sinks, transforms=None, sources=CHAIN, names=()):
    return pipeline.penstock.start("rebuild", pipeline.write(sinks, transforms, sources), *names)


def take_over(pipeline, *nodes, **keys):
    """Rebuilds, and returns the process once it is the pipeline's run."""
    run = start_rebuild(pipeline, *nodes, **keys)
    run.wait_for_log("pipeline 'test' is running")
    return run


def rebuild_job(pipeline, sinks, transforms=None, sources=None, names=(), expect=0):
    file = pipeline.write(sinks, transforms, sources, job=True)
    result = pipeline.penstock("rebuild", file, *names)
    assert result.returncode == expect, result.stderr
    return result.stderr


def refusal(pipeline, *nodes, expect=1, **keys):
    before = pipeline.database.everything()
    message = rebuild_job(pipeline, *nodes, expect=expect, **keys)
    assert pipeline.database.everything() == before
    return message


def stored(database, columns="id, version", name="transfers"):
    return sorted(database.rows(f"SELECT {columns} FROM {name}"))


def model(pipeline, version, first=0):
    return sorted((t.id, version) for t in pipeline.node.transfers(first, pipeline.node.head()))


@contextmanager
def held_before_the_swap(pipeline, *nodes, **keys):
    """An old snapshot keeps the rebuild waiting, with its new tables filled."""
    with psycopg.connect(pipeline.database.url) as reader:
        reader.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        run = start_rebuild(pipeline, *nodes, **keys)
        analyzed = r"""SELECT count(*) FROM pg_stat_user_tables
                       WHERE relname LIKE '\_penstock\_rebuild\_%' AND last_analyze IS NOT NULL"""
        run.wait_until(lambda: pipeline.database.value(analyzed), "the new table to be filled")
        yield run


class Reader(threading.Thread):
    """Polls three tables and a view in one statement, and notes each sight that is not whole."""

    QUERY = """
        SELECT (SELECT array_agg(DISTINCT version) FROM (
                  SELECT version FROM transfers UNION SELECT version FROM recent
                  UNION SELECT version FROM ledger UNION SELECT version FROM totals) every),
               (SELECT array[count(*), count(DISTINCT block_number), max(block_number) + 1]
                FROM transfers),
               (SELECT array[count(*), count(DISTINCT block_number), max(block_number) + 1]
                FROM ledger),
               (SELECT array[sum(n), max(newest) + 1]::bigint[] FROM totals)"""

    def __init__(self, database, isolation):
        super().__init__()
        self.url, self.isolation = database.url, isolation
        self.least = 0  # Every table has had this many blocks, which no reorg takes back.
        self.versions, self.faults, self.is_over = [], [], threading.Event()

    def run(self):
        with psycopg.connect(self.url) as connection:
            connection.isolation_level = self.isolation
            while not self.is_over.wait(0.005) and not self.faults:
                try:
                    self.look(connection)
                except psycopg.Error as error:
                    self.faults.append(error)

    def look(self, connection):
        least = self.least
        connection.execute("SELECT pg_sleep(0.002)")
        versions, keyed, keyless, summed = sight = connection.execute(self.QUERY).fetchone()
        connection.commit()
        is_whole = all(len({*each}) == 1 and each[0] >= least for each in (keyed, keyless, summed))
        if len(versions) != 1 or not is_whole or versions < self.versions[-1:]:
            self.faults.append(sight)
        if versions != self.versions[-1:]:
            self.versions += versions


def test_a_reader_never_sees_a_missing_partial_or_mixed_table(sparse, database, hooks):
    node, dice = sparse.node, random.Random(SEED)
    # Each block gives one row, so a whole table has as many rows as blocks.
    sources = {"chain": dataset("matic.raw_blocks", poll_interval="20ms")}
    measures = {"n": {"fn": "count"}, "newest": {"fn": "max", "from": "block_number"}}
    sinks = OUT | {
        "keyless": table("ledger", "rows", batch_size=9),
        "sums": totals(measures, ["version", "digit"]),
        "hook": hooks.sink("hook", emit="finalized") | {"from": "rows"},
    }

    def nodes(version):
        columns = "hash AS id, number AS block_number, right(hash, 1) AS digit"
        return sinks, rows(version, columns), sources

    def stir():
        sparse.fork(dice.choice([1, 2, 5, 20]))

    live = sparse.start(*nodes(1))
    wait_until(lambda: database.value("SELECT count(*) = 3 FROM _penstock_positions"))
    sparse.catch_up(live)
    database.execute("CREATE VIEW recent AS SELECT * FROM transfers WHERE block_number > 50")
    levels = psycopg.IsolationLevel
    readers = [Reader(database, each) for each in (levels.READ_COMMITTED, levels.REPEATABLE_READ)]
    for reader in readers:
        reader.least = node.head() - 20
        reader.start()

    steps = [
        lambda run: "to take the place of" in run.stderr,
        lambda run: "rows written" in run.stderr,
        lambda run: database.value(
            "SELECT count(*) FROM pg_locks WHERE NOT granted AND locktype = 'transactionid'"
        ),
        lambda run: "swapped in" in run.stderr,
    ]
    try:
        for version in (2, 3):
            for has_come in [*sorted(dice.sample(steps, 3), key=steps.index), None]:
                run = start_rebuild(sparse, *nodes(version))

                def is_due(run=run, has_come=has_come):
                    if dice.random() < 0.2:
                        stir()
                    return "'test' is running" in run.stderr or (has_come and has_come(run))

                run.wait_until(is_due)
                if has_come:
                    run.kill()
            wait_until(lambda live=live: node.mine() and live.returncode is not None)
            assert "taken over" in live.stderr
            live = run
        stir()
        sparse.catch_up(live)
    finally:
        for reader in readers:
            reader.is_over.set()
            reader.join()
    assert [(each.faults, each.versions) for each in readers] == [([], [1, 2, 3])] * 2

    hashes = [
        node.call("eth_getBlockByNumber", hex(n), False)["hash"] for n in range(node.head() + 1)
    ]
    assert stored(database) == stored(database, name="ledger") == sorted((h, 3) for h in hashes)
    assert dict(stored(database, "digit, n", "totals")) == Counter(each[-1] for each in hashes)
    live.wait_until(lambda: hashes[-65] in hooks.ids("hook"))
    sent = list(dict.fromkeys(hooks.ids("hook")))
    assert sent == hashes[: len(sent)]
    assert database.rows(SHADOWS) == []
    assert (
        database.value("SELECT count(*) FROM pg_tables WHERE tablename ~ 'k_(totals|partials)_'")
        == 2
    )
    journal = """SELECT count(*) FROM _penstock_journal
                 WHERE sink_id NOT IN (SELECT sink_id FROM _penstock_positions)"""
    assert database.value(journal) == 0


def test_the_old_file_never_writes_again_unless_it_is_rebuilt(pipeline, database):
    pipeline.run_job(OUT, rows(1))
    rebuild_job(pipeline, OUT, rows(2))
    rebuild_job(pipeline, OUT, rows(3))
    pipeline.node.mine()
    for version, flags in [(1, ()), (2, ()), (2, ["--clear-state"])]:
        message = pipeline.refusal(OUT, rows(version), flags=flags)
        assert "was rebuilt under a newer definition" in message
    rebuild_job(pipeline, OUT, rows(1))
    assert stored(database) == model(pipeline, 1)
    assert "was rebuilt" in pipeline.refusal(OUT, rows(3))
    pipeline.run_job(OUT, rows(4))


def test_nor_does_one_that_differs_only_in_emit(sparse, database):
    final = {"out": OUT["out"] | {"emit": "finalized"}}
    sparse.run_job(OUT, rows(1))
    rebuild_job(sparse, final, rows(1))
    assert 0 < len(stored(database)) < len(model(sparse, 1))
    assert "was rebuilt" in sparse.refusal(OUT, rows(1))
    rebuild_job(sparse, OUT, rows(1))
    assert stored(database) == model(sparse, 1)
    assert "was rebuilt" in sparse.refusal(final, rows(1))


def test_nor_does_one_that_differs_only_in_its_blocks(sparse, database):
    later = {"chain": dataset(filter="block_number >= 20")}
    sparse.run_job(OUT, rows(1))
    rebuild_job(sparse, OUT, rows(1), later)
    assert "was rebuilt" in sparse.refusal(OUT, rows(1), flags=["--clear-state"])
    assert "warning" not in sparse.run_job(OUT, rows(1), later).stderr
    # Under other SQL, the old bounds are no longer the old file.
    rebuild_job(sparse, OUT, rows(2), {"chain": dataset(end_block=50)})
    sparse.run_job(OUT, rows(2), later)


def test_a_background_pipeline_goes_on_under_the_new_file(op, pipeline, database, hooks):  # noqa: F811
    sinks = OUT | {"hook": hooks.sink("hook"), "plain": table("plain")}
    op.apply(sinks, transforms=rows(1))
    op.catch_up()
    plain = database.value("SELECT 'plain'::regclass::oid")
    with held_before_the_swap(pipeline, sinks, rows(2), names=["out"]) as run:
        pipeline.fork(3)
        op.catch_up()
        assert stored(database) == model(pipeline, 1)
    assert run.wait() == 0, run.stderr
    assert "is running" in run.stdout
    pipeline.node.mine(2)
    op.catch_up()
    assert stored(database) == model(pipeline, 2)
    assert database.value("SELECT 'plain'::regclass::oid") == plain
    assert database.transfers("plain") == pipeline.all_transfers()
    wait_until(lambda: pipeline.all_transfers()[-1].id in hooks.ids("hook"))
    sent = Counter(hooks.ids("hook")) - Counter(hooks.ids("hook", "d"))
    assert sent == Counter(ids_of(pipeline.all_transfers()))
    assert "2 AS version" in op("get", "test")


def test_the_supervisor_goes_on_if_the_rebuild_is_killed_after_the_swap(op, pipeline, database):  # noqa: F811
    op.apply(OUT, transforms=rows(1))
    op.catch_up()
    # The rebuild has to wait for this lock before it can give its order.
    with open(f"{op.folder}.lock") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        run = start_rebuild(pipeline, OUT, rows(2))
        run.wait_for_log("swapped in")
        run.kill()
    pipeline.node.mine()
    op.catch_up()
    assert stored(database) == model(pipeline, 2)
    assert "2 AS version" in op("get", "test")


def test_a_stopped_rebuild_goes_on_or_is_cancelled(pipeline, database):
    live = pipeline.start(OUT, rows(1), CHAIN)
    pipeline.catch_up(live)
    with held_before_the_swap(pipeline, OUT, rows(2)) as run:
        assert run.terminate() == 1
    assert "run it again to go on" in run.stderr
    assert (
        "dropped the unfinished table"
        in pipeline.penstock("rebuild", pipeline.file, "--cancel").stdout
    )
    assert database.rows(SHADOWS) == []
    assert database.rows("SELECT DISTINCT pipeline FROM _penstock_positions") == [("test",)]

    for version in (2, 3):
        with held_before_the_swap(pipeline, OUT, rows(version)) as run:
            run.wait_for_log("rows written")
            run.kill()
        assert "goes on filling" not in run.stderr
    pipeline.fork(5)
    pipeline.catch_up(live)
    assert stored(database) == model(pipeline, 1)
    run = take_over(pipeline, OUT, rows(3))
    assert "goes on filling" in run.stderr
    pipeline.catch_up(run)
    assert stored(database) == model(pipeline, 3)


@pytest.mark.parametrize(
    ("first", "second", "blocks"),
    [
        ({"filter": "block_number >= 20"}, {}, (0, 100)),
        ({}, {"end_block": 50}, (0, 50)),
        ({}, {"emit": 10}, (0, 90)),
    ],
)
def test_a_stopped_rebuild_starts_over_for_other_blocks(sparse, database, first, second, blocks):
    sparse.run_job(OUT, rows(1))
    with held_before_the_swap(sparse, OUT, rows(2), {"chain": dataset(**first)}) as run:
        run.kill()
    if "emit" in second:
        rebuild_job(sparse, {"out": OUT["out"] | second}, rows(2))
    else:
        rebuild_job(sparse, OUT, rows(2), {"chain": dataset(**second)})
    assert stored(database) == sorted((t.id, 2) for t in sparse.node.transfers(*blocks))


def test_starting_over_ends_a_rebuild(pipeline, database):
    sinks, transforms = deduplicated()
    sinks["out"]["primary_key"] = "id"
    pipeline.run_job(sinks, transforms)
    with held_before_the_swap(pipeline, sinks, transforms) as run:
        cleared = pipeline.run_job(sinks, transforms, flags=["--clear-state"])
        assert "dropped the unfinished rebuild" in cleared.stderr
    assert run.wait() == 1
    assert "has cancelled this rebuild" in run.stderr
    assert database.rows(SHADOWS) == []


OBJECTS = """
    CREATE INDEX by_sender ON transfers (lower(sender), block_number DESC) WHERE amount > 5;
    CREATE UNIQUE INDEX "Odd ""name" ON transfers (id, block_number);
    ALTER TABLE transfers ADD CONSTRAINT sane CHECK (block_number >= 0), SET (fillfactor = 80),
        ADD COLUMN seen boolean NOT NULL DEFAULT false, ALTER sender TYPE varchar(42),
        ADD COLUMN twice numeric GENERATED ALWAYS AS (2 * amount) STORED, ENABLE ROW LEVEL SECURITY,
        ALTER sender SET STATISTICS 500, CLUSTER ON transfers_pkey,
        ALTER id SET STORAGE MAIN, ALTER id SET COMPRESSION pglz, ALTER id SET (n_distinct = -1);
    CREATE POLICY own ON transfers FOR SELECT TO PUBLIC USING (sender = current_user);
    COMMENT ON TABLE transfers IS 'It''s ours'; COMMENT ON COLUMN transfers.amount IS 'wei';
    GRANT SELECT ON transfers TO pg_monitor WITH GRANT OPTION;
    GRANT UPDATE (seen) ON transfers TO PUBLIC;
    ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO pg_signal_backend;
    CREATE SCHEMA "A b";
    CREATE VIEW "A b".large WITH (security_barrier)
        AS SELECT id, version FROM transfers GROUP BY id;
    CREATE VIEW counted AS SELECT version, count(*) FROM "A b".large GROUP BY 1;
    GRANT SELECT ON counted TO pg_monitor"""
CATALOG = [
    "SELECT indexdef FROM pg_indexes WHERE tablename = 'transfers'",
    """SELECT conname, pg_get_constraintdef(oid) FROM pg_constraint
       WHERE conrelid = 'transfers'::regclass""",
    "SELECT p::text FROM pg_policies p",
    "SELECT indexrelid::regclass::text FROM pg_index WHERE indisclustered",
    """SELECT relname, relacl::text, reloptions, relrowsecurity, obj_description(oid, 'pg_class')
       FROM pg_class WHERE relname IN ('transfers', 'large', 'counted')""",
    """SELECT attname, format_type(atttypid, atttypmod), attcollation, attnotnull, attacl::text,
              attstattarget, col_description(attrelid, attnum), pg_get_expr(adbin, adrelid),
              attstorage, attcompression, attoptions
       FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
       WHERE attrelid = 'transfers'::regclass AND attname <> 'recipient'""",
]


def test_indexes_grants_and_views_carry_over(pipeline, database):
    pipeline.run_job(OUT, rows(1))
    database.execute(OBJECTS)
    new = rows(2, "id, block_number, sender, recipient, amount")
    with held_before_the_swap(pipeline, OUT, new) as run:
        database.execute(
            "CREATE INDEX late ON transfers (amount); GRANT INSERT ON transfers TO pg_monitor"
        )
        before = [sorted(database.rows(query)) for query in CATALOG]
    run.wait_for_log("'test' is running")
    assert [sorted(database.rows(query)) for query in CATALOG] == before
    assert database.rows("TABLE counted") == [(2, len(pipeline.all_transfers()))]
    assert stored(database, "id, recipient") == sorted(
        (t.id, t.recipient) for t in pipeline.all_transfers()
    )


def test_columns_types_and_the_key_follow_the_new_file(pipeline, database):
    pipeline.run_job(OUT, rows(1))
    newest = {"out": table(source="rows", primary_key="sender")}
    message = rebuild_job(pipeline, newest, rows("'two'", "id, sender, block_number"))
    assert 'lacks the column "amount"' in message and 'has "version" as TEXT' in message
    expected = {t.sender: (t.id, t.block_number, t.sender, "two") for t in pipeline.all_transfers()}
    assert stored(database, "*") == sorted(expected.values())
    [(index,)] = database.rows(CATALOG[0])
    assert "transfers_pkey" in index and "(sender)" in index


def test_an_aggregate_gets_other_groups_and_totals(sparse, database):
    sparse.run_job({"out": totals({"n": {"fn": "count"}}, ["sender"])}, rows(1))
    sinks = {
        "out": totals({"total": {"fn": "sum", "from": "amount"}}, ["recipient"], parallelism=2)
    }
    run = take_over(sparse, sinks, rows(1, "id, recipient, amount"))
    sparse.fork(20)
    sparse.catch_up(run)
    expected = Counter()
    for each in sparse.all_transfers():
        expected[each.recipient] += each.amount
    assert dict(stored(database, "*", "totals")) == dict(expected)


def test_an_aggregate_keeps_an_index_that_is_older_than_its_key(sparse, database):
    sinks = {"out": totals({"n": {"fn": "count"}}, ["sender"])}
    sparse.run_job(sinks, rows(1))
    key = database.value("SELECT indexname FROM pg_indexes WHERE tablename = 'totals'")
    database.execute("CREATE UNIQUE INDEX mine ON totals (n, sender)")
    database.execute(f"REINDEX INDEX CONCURRENTLY {key}")
    rebuild_job(sparse, sinks, rows(2))
    indexes = database.rows("SELECT indexname FROM pg_indexes WHERE tablename = 'totals'")
    assert sorted(indexes) == sorted([(key,), ("mine",)])


TRIGGER = """CREATE FUNCTION credit() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
             CREATE TRIGGER credit AFTER INSERT ON transfers EXECUTE FUNCTION credit()"""
LOSSES = [
    (
        "ALTER TABLE transfers ADD paid boolean; UPDATE transfers SET paid = block_number = 3",
        "ALTER TABLE transfers DROP paid",
        'the values in the column "paid"',
    ),
    (
        "ALTER TABLE transfers ADD recipient text; UPDATE transfers SET recipient = 'mine'",
        "ALTER TABLE transfers DROP recipient",
        'the values in the column "recipient"',
    ),
    (
        "ALTER TABLE transfers ADD number serial",
        "ALTER TABLE transfers DROP number",
        "sequence transfers_number_seq",
    ),
    (TRIGGER, "DROP FUNCTION credit CASCADE", "trigger credit"),
    (
        "CREATE TABLE credits (id text REFERENCES transfers)",
        "DROP TABLE credits",
        "credits_id_fkey",
    ),
    (
        "CREATE MATERIALIZED VIEW kept AS TABLE transfers",
        "DROP MATERIALIZED VIEW kept",
        "materialized view kept",
    ),
    (
        # SECURITY LABEL needs an extension.
        """INSERT INTO pg_seclabel
           VALUES ('transfers'::regclass, 'pg_class'::regclass, 3, 'anon', 'MASKED')""",
        "DELETE FROM pg_seclabel",
        "its security labels",
    ),
    ("CREATE PUBLICATION feed FOR ALL TABLES", "DROP PUBLICATION feed", "publication feed"),
    (
        "CREATE VIEW senders AS SELECT sender FROM transfers",
        "DROP VIEW senders",
        "the view senders",
    ),
    ("CREATE INDEX by_sender ON transfers (sender)", "DROP INDEX by_sender", "the index by_sender"),
]


def test_whatever_would_be_lost_is_refused_beforehand(pipeline, database):
    pipeline.run_job(OUT, rows(1))
    new = rows(2, "id, block_number, recipient, amount")
    for making, undoing, words in LOSSES:
        database.execute(making)
        assert words in refusal(pipeline, OUT, new)
        database.execute(undoing)
    pipeline.run_job(OUT | {"twin": OUT["out"]}, rows(1))
    assert "would lose the rows of sink 'twin'" in refusal(pipeline, OUT, new)


def test_a_value_that_is_written_during_the_rebuild_stops_the_swap(pipeline, database):
    pipeline.run_job(OUT, rows(1))
    database.execute("ALTER TABLE transfers ADD paid boolean DEFAULT false")
    with held_before_the_swap(pipeline, OUT, rows(2)) as run:
        database.execute("UPDATE transfers SET paid = true WHERE block_number = 3")
    assert run.wait() == 1
    assert 'the values in the column "paid"' in run.stderr
    assert stored(database) == model(pipeline, 1)


def test_what_cannot_be_rebuilt_is_refused_by_name(pipeline, hooks, postgres):
    assert "has written no table" in refusal(pipeline, OUT, rows(1))
    (pipeline.penstock.home / "in.csv").write_text("id\n1\n")
    pipeline.penstock.secrets["FAR"] = postgres.create_database()
    file = {"type": "file", "path": "in.csv", "format": "csv", "mode": {"type": "bounded"}}
    sources = CHAIN | {"lines": file}
    sinks = OUT | {
        "hook": hooks.sink("hook"),
        "copy": table("copy", "lines"),
        "far": table("far", "rows", secret_name="FAR"),
    }
    pipeline.run_job(sinks, rows(1), sources)
    sinks["new"] = table("new")
    wider = rows(2, "id, block_number, sender, recipient, amount")
    for names, code, words in [
        (["hook"], 2, "sink 'hook' cannot be rebuilt"),
        (["copy"], 2, "source 'lines' is not a chain's dataset"),
        ([], 1, "source 'lines' is not a chain's dataset"),
        (["ou"], 2, "has no sink 'ou'"),
        (["new"], 1, "sink 'new' has written no table yet"),
        (["out", "far"], 1, "different databases"),
        (["out"], 1, 'sink \'far\': the table "public"."far" lacks the column "recipient"'),
    ]:
        assert words in refusal(pipeline, sinks, wider, sources, names=names, expect=code)


@pytest.mark.parametrize("source", ["chain", "renamed"])
def test_a_source_that_started_at_latest_is_read_from_there(pipeline, database, source):
    latest = dataset(start_at="latest", poll_interval="20ms")
    live = pipeline.start(OUT, rows(1), {"chain": latest})
    pipeline.node.mine(5)
    pipeline.catch_up(live)
    first = database.value("SELECT min(block_number) FROM transfers")
    new = {"rows": sql(rows(2)["rows"]["sql"].replace("chain", source))}
    run = take_over(pipeline, OUT, new, {source: latest})
    database.wait_for_block(pipeline.node.mine(), run, "test", source)
    assert first >= 30
    assert stored(database) == model(pipeline, 2, first)


def test_rows_from_before_the_sink_began_are_not_lost(pipeline, database):
    pipeline.run_job(OUT, rows(1))
    late = {"chain": dataset(start_at=20)}
    rebuild_job(pipeline, OUT, rows(2), late)
    assert stored(database) == model(pipeline, 2)
    pipeline.run_job(OUT, rows(2), late, flags=["--clear-state"])
    assert "would lose its rows from before block 20" in refusal(pipeline, OUT, rows(3), late)
    rebuild_job(pipeline, OUT, rows(3), {"chain": dataset(start_at=0)})
    assert stored(database) == model(pipeline, 3)


@pytest.mark.parametrize("backend", ["uncached", "memory"])
def test_the_rows_of_a_removed_key_go_only_if_allowed(pipeline, database, backend):
    def nodes(version, recipient="upper(recipient) AS recipient"):
        query = f"""SELECT id, {recipient}, {version} AS version FROM chain
                    WHERE dynamic_table_check('list', recipient)"""
        return OUT, {"list": watchlist(**BACKENDS[backend]), "rows": sql(query)}

    def edit(verb, *keys):
        assert pipeline.penstock("table", verb, pipeline.file, "list", *keys).returncode == 0

    def expected(version, *keys):
        return sorted((t.id, version) for t in pipeline.all_transfers() if t.recipient in keys)

    kept, removed = list(dict.fromkeys(t.recipient for t in pipeline.all_transfers()))[:2]
    pipeline.write(*nodes(1))
    edit("add", kept, removed)
    pipeline.run_job(*nodes(1))
    rebuild_job(pipeline, *nodes(2))
    assert stored(database) == expected(2, kept, removed)

    edit("remove", removed)
    lost, rows = len(expected(2, removed)), len(stored(database))
    assert f"{lost} of its {rows} rows show no key" in refusal(pipeline, *nodes(3))
    rebuild_job(pipeline, *nodes(3, "amount"), names=["--allow-loss"])
    assert stored(database) == expected(3, kept)
    # Now the rows do not tell whose they are.
    assert "--allow-loss" in refusal(pipeline, *nodes(4, "amount"))


def test_edits_to_a_constant_column_go_only_if_allowed(pipeline, database):
    pipeline.run_job(OUT, rows(1))
    database.execute("UPDATE transfers SET version = 7 WHERE block_number = 5")
    assert 'lose values in the column "version"' in refusal(pipeline, OUT, rows(2))
    database.execute("UPDATE transfers SET version = 7")
    wider = rows(1, "id, block_number, sender, recipient, amount")
    assert 'lose values in the column "version"' in rebuild_job(pipeline, OUT, wider, expect=1)
    assert stored(database) == model(pipeline, 7)
    rebuild_job(pipeline, OUT, rows(2), names=["--allow-loss"])
    assert stored(database) == model(pipeline, 2)


def test_sinks_that_differ_in_emit_are_swapped_together(sparse, database):
    sinks = OUT | {"late": table("late", "rows", emit=10, parallelism=2)}
    sparse.run_job(sinks, rows(1))
    rebuild_job(sparse, sinks, rows(2))
    assert stored(database) == model(sparse, 2)
    assert stored(database, name="late") == sorted((t.id, 2) for t in sparse.node.transfers(0, 90))


def test_dead_letters_are_those_of_the_new_table(pipeline, database):
    sinks = {"out": OUT["out"] | {"on_error": "dead_letter"}}
    pipeline.run_job(sinks, rows(1), {"chain": dataset(end_block=10)})
    database.execute("ALTER TABLE transfers ADD CHECK (block_number <> 10 + version)")
    pipeline.run_job(sinks, rows(1))
    rebuild_job(pipeline, sinks, rows(1, "id, block_number, sender, recipient, amount"))
    before, rejected = stored(database), len(pipeline.node.transfers(12, 12))
    assert f"would lose {rejected} rows" in rebuild_job(pipeline, sinks, rows(2), expect=1)
    assert stored(database) == before
    rebuild_job(pipeline, sinks, rows(2), names=["--allow-loss"])
    letters = database.rows("SELECT pipeline, target, data ->> 'id' FROM _penstock_dead_letters")
    assert sorted(letters) == sorted(
        ("test", "transfers", t.id) for t in pipeline.node.transfers(12, 12)
    )
    pipeline.fork(25)
    pipeline.run_job(sinks, rows(2))
    letters = database.rows("SELECT data ->> 'id' FROM _penstock_dead_letters")
    assert sorted(letters) == sorted((t.id,) for t in pipeline.node.transfers(12, 12))


@pytest.mark.parametrize("backend", ["triggers", "memory"])
def test_keys_that_the_pipeline_finds_count_by_position(pipeline, database, backend):
    sinks, transforms = deduplicated(**BACKENDS[backend])
    live = pipeline.start(sinks, transforms, CHAIN)
    pipeline.catch_up(live)
    transforms["kept"]["sql"] = transforms["kept"]["sql"].replace("*", "*, 2 AS version")
    with held_before_the_swap(pipeline, sinks, transforms) as run:
        for depth in (2, 9):
            pipeline.fork(depth)
            pipeline.catch_up(live)
    run.wait_for_log("'test' is running")
    pipeline.fork(4)
    pipeline.catch_up(run)
    assert database.transfers("transfers") == first_transfers(pipeline.all_transfers())
    assert stored(database, "DISTINCT version") == [(2,)]


def test_a_file_that_has_lost_its_state_secret_is_refused(pipeline):
    pipeline.top_keys = {"state_secret_name": "DB"}
    pipeline.run_job(OUT, rows(1))
    pipeline.top_keys = {}
    assert "last ran with `state_secret_name`" in refusal(pipeline, OUT, rows(2))


def test_a_changed_filling_needs_a_table_of_its_own(pipeline, database):
    sinks, transforms = deduplicated()
    live = pipeline.start(sinks, transforms, CHAIN)
    pipeline.catch_up(live)
    transforms = json.loads(json.dumps(transforms).replace("recipient", "sender"))
    assert "another backend_entity_name" in rebuild_job(pipeline, sinks, transforms, expect=1)

    transforms["list"]["backend_entity_name"] = "senders"
    with held_before_the_swap(pipeline, sinks, transforms) as run:
        run.kill()
    pipeline.fork(5)
    pipeline.catch_up(live)
    run = take_over(pipeline, sinks, transforms)
    pipeline.fork(8)
    pipeline.catch_up(run)
    firsts = {t.sender: t for t in reversed(pipeline.all_transfers())}
    assert sorted(database.transfers("transfers")) == sorted(firsts.values())


def test_a_missing_watchlist_is_refused(pipeline):
    pipeline.run_job(OUT, rows(1))
    checked = sql(rows(2)["rows"]["sql"] + " WHERE dynamic_table_check('list', sender)")
    message = refusal(pipeline, OUT, {"list": watchlist(), "rows": checked})
    assert "would lack the rows of its keys" in message


@pytest.mark.parametrize("had_backfill", [True, False])
def test_each_key_keeps_its_history(penstock, database, devnet, had_backfill):
    tracker = Tracker(penstock, database, devnet("--blocks=100", "--transfers-per-block=10"))
    kept, removed, added, later = tracker.busiest(4)
    tracker.sinks["sums"] = totals({"n": {"fn": "count"}}, ["direction"], "kept")
    wanted = tracker.list
    if not had_backfill:
        tracker.list = {}
    tracker.add(kept, removed)
    live = tracker.follow()
    tracker.node.mine(5)
    tracker.catch_up(live)
    wallets = dict.fromkeys([kept, added, later], range(1000))
    if had_backfill:
        tracker.wait_for(kept, removed)
        tracker.remove(removed)
    wallets[removed] = range(tracker.node.head() + 1 if had_backfill else 1000)

    tracker.list, tracker.query = wanted, TRACKED.replace("*,", "*, 2 AS version,")
    with held_before_the_swap(tracker, *tracker.nodes()) as run:
        tracker.add(added)
        tracker.node.mine(5)
        if had_backfill:
            tracker.wait_for(added)
        tracker.catch_up(live)
    run.wait_for_log("swapped in")
    assert (
        database.value(
            "SELECT min(block_number) FROM transfers WHERE %s IN (sender, recipient)", added
        )
        < 100
    )

    tracker.run = run
    tracker.add(later)
    tracker.fork(3)
    tracker.wait_for(kept, added, later)
    tracker.catch_up(run)
    tracker.check(wallets)
    expected = Counter(way for _, way in tracked(tracker.all_transfers(), wallets))
    assert dict(stored(database, "direction, n", "totals")) == expected
