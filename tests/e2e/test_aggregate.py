"""A `postgres_aggregate` table equals Postgres's own GROUP BY over the rows that survive."""

import json
import random
from decimal import Decimal

import pytest
from histories import TRACKED, Tracker
from pipelines import dataset, sql, table
from workers import Workers

ROWS = """
    SELECT id, block_number, block_number * 1000 + log_index AS place, sender,
           CASE WHEN right(recipient, 1) > '2' THEN right(recipient, 1) END AS digit,
           CASE WHEN right(sender, 1) > '7' THEN 'high' END AS half,
           CASE WHEN right(sender, 1) < '4' THEN -amount
                WHEN right(sender, 1) < 'c' THEN amount END AS amount
    FROM chain"""
SUMS = {
    "total": {"fn": "sum", "from": "amount"},
    "n": {"fn": "count"},
    "known": {"fn": "count", "from": "amount"},
    "mean": {"fn": "avg", "from": "amount"},
    "least": {"fn": "min", "from": "amount"},
    "newest": {"fn": "max", "from": "block_number"},
    "top": {"fn": "max", "from": "sender"},
}
SUMS_SQL = """sum(amount), count(*), count(amount), sum(amount), count(amount), min(amount),
              max(block_number), max(sender COLLATE "C")"""
ENDS = {"opening": {"fn": "first", "from": "amount"}, "closing": {"fn": "last", "from": "amount"}}
ENDS_SQL = "(array_agg(amount ORDER BY place))[1], (array_agg(amount ORDER BY place DESC))[1]"


def totals(aggregate, group_by=(), source="rows", name="totals", **keys):
    groups = group_by if isinstance(group_by, dict) else {name: {} for name in group_by}
    place = {"from": source, "schema": "public", "agg_table": name, "secret_name": "DB"}
    return {"type": "postgres_aggregate", "group_by": groups, "aggregate": aggregate} | place | keys


def assert_equals(database, query, name="totals"):
    stored, expected = database.rows(f"SELECT * FROM {name}"), database.rows(query)
    assert sorted(stored, key=repr) == sorted(expected, key=repr) != []


def own_rows(database, kind):
    names = database.rows("SELECT tablename FROM pg_tables WHERE tablename ~ %s", f"k_{kind}_")
    return sum(database.value(f"SELECT count(*) FROM {name}") for (name,) in names)


def from_lines(pipeline, rows, name="rows.jsonl", **keys):
    path = pipeline.penstock.home / "in"
    path.mkdir(exist_ok=True)
    (path / name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    source = {"type": "file", "path": str(path), "format": "json", "mode": {"type": "bounded"}}
    return {"rows": source | keys}


@pytest.mark.parametrize("groups", [["digit", "half"], ["sender"], []], ids=str)
@pytest.mark.parametrize("has_ends", [False, True], ids=["sums", "ends"])
def test_totals_follow_reorgs_kills_and_changes_of_parallelism(sparse, database, groups, has_ends):
    measures, selected = (SUMS | ENDS, f"{SUMS_SQL}, {ENDS_SQL}") if has_ends else (SUMS, SUMS_SQL)
    keys = ", ".join(groups) or "1"
    query = f"SELECT {keys}, {selected} FROM kept GROUP BY {keys}"
    for parallelism, order in [(1, 1), (3, 1), (3, -1), (2, 1)]:
        sinks = {
            "out": totals(measures, groups[::order], parallelism=parallelism, batch_size=7),
            "kept": table("kept", "rows"),
        }
        run = sparse.start(sinks, {"rows": sql(ROWS)}, {"chain": dataset(poll_interval="20ms")})
        for depth in (1, 50):
            sparse.catch_up(run)
            assert_equals(database, query)
            sparse.fork(depth)
        sparse.node.mine(30)
        sparse.catch_up(run)
        assert_equals(database, query)
        run.kill()
        sparse.fork(20)
    assert 0 < own_rows(database, "partials") <= 64
    if not has_ends:
        assert own_rows(database, "totals") <= 64


def test_final_rows_leave_nothing_behind_and_change_each_group_once(pipeline, devnet, database):
    pipeline.penstock.endpoints["matic"] = devnet("--blocks=200").url
    database.execute(
        """CREATE TABLE totals (digit text UNIQUE NULLS NOT DISTINCT, n integer, note text);
           CREATE TABLE writes (digit text, xid xid8);
           CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS
             'BEGIN INSERT INTO writes VALUES (new.digit, pg_current_xact_id()); RETURN NULL; END';
           CREATE TRIGGER note AFTER INSERT OR UPDATE ON totals
             FOR EACH ROW EXECUTE FUNCTION note()"""
    )
    sink = totals({"n": {"fn": "count"}}, ["digit"], landing_table="landing", batch_size=2000)
    pipeline.run_job({"out": sink}, {"rows": sql(ROWS)}, {"chain": dataset(end_block=100)})
    assert database.value("SELECT sum(n) FROM totals") == 5000
    assert database.value("SELECT count(*) = count(DISTINCT writes) FROM writes")
    assert own_rows(database, "partials") == own_rows(database, "totals") == 0
    assert database.value("SELECT to_regclass('landing')") is None


def test_a_turbo_file_gives_turbos_table(pipeline, database):
    sink = totals(
        {
            "received": {"from": "amount", "fn": "sum", "type": "numeric(78,0)"},
            "payments": {"fn": "count"},
            "typical": {"from": "amount", "fn": "avg", "type": "double precision"},
        },
        {"wallet": {"from": "recipient", "type": "text"}},
        source="chain",
        landing_table="landing",
        primary_key="id",
    )
    pipeline.run_job({"out": sink, "kept": table("kept")})
    assert_equals(
        database,
        """SELECT recipient, sum(amount), count(*), sum(amount)::float8, count(*)
           FROM kept GROUP BY 1""",
    )
    columns = "SELECT column_name FROM information_schema.columns WHERE table_name = 'totals'"
    assert database.rows(columns + " ORDER BY ordinal_position") == [
        (name,) for name in ("wallet", "received", "payments", "typical_sum", "typical_count")
    ]


def test_sums_are_exact_and_rounded_only_once(pipeline, database):
    most = 2**256 - 1
    rows = [{"wide": str(most), "real": 0.1, "text": " 1e-3", "tenth": "0.04"}] * 30
    sources = from_lines(pipeline, rows, schema={"wide": "uint256"})
    measures = {name: {"fn": "sum"} for name in ("wide", "real", "text")}
    measures["tenth"] = {"fn": "sum", "type": "numeric(10,1)"}
    pipeline.run_job({"out": totals(measures, batch_size=1)}, sources=sources)
    assert database.rows("TABLE totals") == [(1, 30 * most, 3.0, Decimal("0.030"), Decimal("1.2"))]


def test_postgres_groups_and_compares_values_that_change_their_type(pipeline, database):
    times = ["2026-01-01 01:00:00", "2026-01-01 23:00:00", "2026-01-02 00:00:00"]
    rows = [{"at": at, "price": price} for at, price in zip(times, ["9", "10", "7"], strict=True)]
    measures = {"price": {"fn": "max", "type": "numeric"}, "n": {"fn": "count"}}
    sink = totals(measures, {"day": {"from": "at", "type": "date"}}, parallelism=2)
    pipeline.run_job({"out": sink}, sources=from_lines(pipeline, rows))
    stored = database.rows("SELECT day::text, price, n FROM totals ORDER BY 1")
    assert stored == [("2026-01-01", 10, 2), ("2026-01-02", 7, 1)]


@pytest.mark.parametrize("seed", range(3))
def test_updates_and_deletes_act_on_the_row_of_their_key(pipeline, database, seed):
    chance = random.Random(seed)
    schema = {"id": "int64", "part": "string", "amount": "int64", "place": "int64"}
    sinks = {
        "out": totals(
            {name: SUMS[name] for name in ("total", "n", "least")} | ENDS,
            ["part"],
            primary_key="id",
            batch_size=chance.choice([3, 1000]),
        ),
        "kept": table("kept", "rows", primary_key="id"),
    }
    for number in range(4):
        rows = [
            {
                "id": chance.randrange(12),
                "part": chance.choice([None, "a", "b", "c", "d"]),
                "amount": chance.choice([None, chance.randint(-9, 9)]),
                "place": number * 40 + row,
                "_gs_op": chance.choice("iuud"),
            }
            for row in range(40)
        ]
        pipeline.run_job(
            sinks, sources=from_lines(pipeline, rows, f"{number}.jsonl", schema=schema)
        )
        assert_equals(
            database,
            f"SELECT part, sum(amount), count(*), min(amount), {ENDS_SQL} FROM kept GROUP BY 1",
        )
    assert own_rows(database, "partials") == database.value("SELECT count(*) FROM kept")


def test_both_rows_of_a_union_count_and_go_with_their_key(pipeline, database):
    rows = [
        {"id": 1, "sender": "a", "recipient": "b", "amount": 5, "_gs_op": "i"},
        {"id": 2, "sender": "a", "recipient": "c", "amount": 7, "_gs_op": "i"},
        {"id": 1, "sender": "a", "recipient": "b", "amount": 6, "_gs_op": "u"},
        {"id": 2, "_gs_op": "d"},
    ]
    both = """SELECT id, recipient AS wallet, amount FROM rows
              UNION ALL SELECT id, sender, -amount FROM rows"""
    sink = totals({"amount": {"fn": "sum"}}, ["wallet"], "both")
    pipeline.run_job({"out": sink}, {"both": sql(both)}, from_lines(pipeline, rows))
    assert sorted(database.rows("TABLE totals")) == [("a", -6), ("b", 6)]


def test_a_reorg_brings_back_a_row_that_was_replaced(sparse, database):
    query = f"""SELECT * EXCEPT (_gs_op), right(sender, 1) AS slot,
                       CASE WHEN digit < '6' THEN 'd' ELSE 'u' END AS _gs_op FROM ({ROWS})"""
    sinks = {
        "out": totals(SUMS | ENDS, ["digit"], primary_key="slot"),
        "kept": table("kept", "rows", primary_key="slot"),
    }
    run = sparse.start(sinks, {"rows": sql(query)}, {"chain": dataset(poll_interval="20ms")})
    for depth in (3, 60, 10):
        sparse.fork(depth)
        sparse.catch_up(run)
        assert_equals(database, f"SELECT digit, {SUMS_SQL}, {ENDS_SQL} FROM kept GROUP BY 1")
    assert own_rows(database, "partials") <= 16 + 64


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"amount": "5", "_gs_op": "d"}, "give the sink a 'primary_key'"),
        ({"amount": "0x10"}, "the column 'amount' is \"0x10\", which cannot be added"),
        ({"amount": "32767"}, "smallint out of range"),
    ],
)
def test_a_row_that_cannot_be_counted_stops_the_sink_or_is_put_aside(
    pipeline, database, row, message
):
    sources = from_lines(pipeline, [{"amount": "1"}, row, {"amount": "2"}])
    sink = totals({"amount": {"fn": "sum", "type": "smallint"}})
    assert message in pipeline.run_job({"out": sink}, sources=sources, expect=1).stderr
    assert database.rows("TABLE totals") == []
    pipeline.run_job({"out": sink | {"on_error": "dead_letter"}}, sources=sources)
    assert database.rows("TABLE totals") == [(1, 3)]
    assert database.value("SELECT count(*) FROM _penstock_dead_letters") == 1


@pytest.mark.parametrize("key", ["PRIMARY KEY", "UNIQUE"])
def test_a_null_group_is_rejected_by_a_key_that_would_not_find_it(pipeline, database, key):
    database.execute(f"CREATE TABLE totals (digit text {key}, n bigint)")
    sinks = {"out": totals({"n": {"fn": "count"}}, ["digit"])}
    assert "NULLS NOT DISTINCT" in pipeline.run_job(sinks, {"rows": sql(ROWS)}, expect=1).stderr


def test_nothing_is_added_to_totals_that_the_sink_cannot_continue(pipeline, database):
    transforms = {"rows": sql(ROWS)}
    sink = totals({"n": {"fn": "count"}}, ["digit"])
    pipeline.run_job({"out": sink}, transforms)
    counted = database.rows("TABLE totals ORDER BY 1")

    changed = totals({"n": {"fn": "count", "from": "amount"}}, ["digit"])
    assert "under another 'group_by'" in pipeline.refusal({"out": changed}, transforms)
    assert "TRUNCATE" in pipeline.refusal({"out": sink}, transforms, flags=["--clear-state"])
    assert "DROP TABLE" in pipeline.refusal({"out": totals(SUMS, ["digit"])}, transforms)
    second = pipeline.run_job({"out": sink, "again": sink}, transforms, expect=1)
    assert "only one sink" in second.stderr
    sharded = {"chain": dataset(end_block=5)}
    shard = pipeline.run_job({"out": sink}, transforms, sharded, ["--shard=0/2"], expect=2)
    assert "cannot divide" in shard.stderr
    assert database.rows("TABLE totals ORDER BY 1") == counted

    database.execute("TRUNCATE totals")
    pipeline.run_job({"out": changed, "kept": table("kept", "rows")}, transforms)
    assert_equals(database, "SELECT digit, count(amount) FROM kept GROUP BY 1")

    database.execute(
        "CREATE TABLE turbos (LIKE totals INCLUDING ALL); INSERT INTO turbos TABLE totals"
    )
    assert "has totals" in pipeline.refusal({"new": sink | {"agg_table": "turbos"}}, transforms)


def test_renames_and_wider_columns_keep_what_a_reorg_needs(sparse, database):
    measures = {"newest": {"fn": "max", "from": "block_number", "type": "smallint"}}
    kept = {"kept": table("kept", "rows")}
    sparse.run_job({"out": totals(measures, ["digit"])} | kept, {"rows": sql(ROWS)})
    database.execute("ALTER TABLE totals ALTER newest TYPE bigint; ALTER TABLE totals RENAME TO t")
    sparse.fork(40)
    sparse.run_job(
        {"out": totals(measures, ["digit"], name="t")} | kept,
        {"rows": sql(ROWS.replace("FROM chain", "FROM renamed"))},
        {"renamed": dataset()},
    )
    assert_equals(database, "SELECT digit, max(block_number) FROM kept GROUP BY 1", "t")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"aggregate": {"n": {"fn": "median"}}}, "median"),
        ({"aggregate": {"n": "count"}}, "needs a map"),
        ({"aggregate": {}}, "'aggregate' is empty"),
        ({"aggregate": {"total": {"fn": "sum", "from": "amout"}}}, "did you mean 'amount'"),
        ({"aggregate": {"digit": {"fn": "max"}}}, "two columns 'digit'"),
        ({"aggregate": {"n": {"fn": "count", "type": "int); DROP TABLE t; --"}}}, "name of a type"),
    ],
)
def test_a_mistake_in_the_file_is_named(pipeline, penstock, keys, message):
    file = pipeline.write({"out": totals({}, ["digit"]) | keys}, {"rows": sql(ROWS)})
    result = penstock("validate", "--offline", file)
    assert result.returncode != 0 and message in result.stderr


@pytest.mark.parametrize(
    ("query", "keeps_rows"),
    [
        (
            """SELECT *, recipient AS part FROM chain
               WHERE dynamic_table_check('list', recipient)""",
            False,
        ),
        (
            """SELECT *, CASE WHEN dynamic_table_check('list', sender) THEN 'out' END AS part
               FROM chain
               WHERE dynamic_table_check('list', sender)
                  OR dynamic_table_check('list', recipient)""",
            True,
        ),
    ],
    ids=["added", "corrected"],
)
def test_history_takes_its_place_in_chain_order(penstock, database, devnet, query, keeps_rows):
    tracker = Tracker(penstock, database, devnet("--blocks=300", "--transfers-per-block=10"))
    tracker.query = f"SELECT *, block_number * 1000 + log_index AS place FROM ({query})"
    tracker.sinks["sums"] = totals(SUMS | ENDS, ["part"], "kept", parallelism=2)
    wallets = tracker.busiest(12)
    tracker.add(*wallets[:4], from_block=200)
    run = tracker.follow()
    tracker.wait_for(*wallets[:4])
    tracker.node.mine(20)
    database.execute("UPDATE streamling.watched SET from_block = 0")
    tracker.add(*wallets[4:])
    tracker.wait_for(*wallets)
    expected = f"SELECT part, {SUMS_SQL}, {ENDS_SQL} FROM transfers GROUP BY 1"
    assert_equals(database, expected)
    tracker.fork(10)
    tracker.catch_up(run)
    assert_equals(database, expected)
    kept = database.value("SELECT count(*) FROM transfers")
    assert (own_rows(database, "partials") == kept) == keeps_rows


def test_a_correction_that_cannot_be_counted_is_put_aside(penstock, database, devnet):
    tracker = Tracker(penstock, database, devnet("--blocks=300", "--transfers-per-block=10"))
    tracker.query = f"""SELECT id, direction,
                               CASE WHEN right(id, 1) < '3' THEN 'x' ELSE '1' END AS n
                        FROM ({TRACKED})"""
    tracker.sinks["sums"] = totals(
        {"n": {"fn": "sum"}}, ["direction"], "kept", on_error="dead_letter"
    )
    tracker.follow()
    for wallet in reversed(tracker.partners()):
        tracker.add(wallet)
        tracker.wait_for(wallet)
    assert_equals(database, "SELECT direction, count(*) FROM transfers WHERE n = '1' GROUP BY 1")


CHANGED = [
    *({"id": id, "amount": 10**id, "status": "ok", "_gs_op": "i"} for id in range(4)),
    {"id": 1, "amount": 10, "status": "reversed", "_gs_op": "u"},
    {"id": 2, "_gs_op": "d"},
    {"id": 3, "amount": 2000, "status": "ok", "_gs_op": "u"},
]


@pytest.mark.parametrize("batch_size", [1, 100])
@pytest.mark.parametrize(
    ("condition", "total"),
    [("status = 'ok'", 2001), ("status = 'ok' AND _gs_op <> 'd'", 2101), ("_gs_op = 'i'", 1111)],
)
def test_a_change_that_the_sql_drops_takes_its_row_out(
    pipeline, database, batch_size, condition, total
):
    kept = {"kept": sql(f"SELECT id AS number, amount FROM rows WHERE {condition}", "number")}
    sources = from_lines(pipeline, CHANGED, batch_size=batch_size)
    pipeline.run_job({"out": totals({"amount": {"fn": "sum"}}, source="kept")}, kept, sources)
    assert database.rows("TABLE totals") == [(1, total)]


def test_so_does_one_from_a_topic(penstock, database, kafka):
    group = Workers(penstock, database, kafka, partitions=1)
    kept = {"kept": sql("SELECT id, amount FROM events WHERE status = 'ok'")}
    schema = {"id": "int64", "amount": "int64", "status": "string"}
    sinks = {"out": totals({"amount": {"fn": "sum"}}, source="kept")}
    group.write(sinks, kept, schema=schema, starting_offsets="earliest")
    kafka.produce(group.topic, map(json.dumps, CHANGED), partition=0)
    group.start().wait_until(lambda: database.rows("TABLE totals") == [(1, 2001)])


def test_a_change_that_may_not_find_its_row_is_refused(pipeline):
    sinks = {"out": totals({"amount": {"fn": "sum"}}, source="kept")}
    computed = {"kept": sql("SELECT id + 1 AS id, amount FROM rows WHERE status = 'ok'")}
    stopped = pipeline.run_job(sinks, computed, from_lines(pipeline, CHANGED), expect=1)
    assert "computes their key" in stopped.stderr


def test_rows_that_would_not_be_found_again_are_not_added_twice(pipeline, penstock):
    sinks = {"out": totals({"amount": {"fn": "sum"}}, source="both")}
    first = from_lines(pipeline, [{"id": 1, "amount": 5}])["rows"]
    (penstock.home / "other.csv").write_text("id,amount\n2,7\n")
    other = {"other": first | {"path": str(penstock.home / "other.csv"), "format": "csv"}}

    def both(name="rows", id="id"):
        return {
            "both": sql(
                f"SELECT {id} AS id, amount FROM {name} UNION ALL SELECT id, amount FROM other"
            )
        }

    pipeline.run_job(sinks, both(), {"rows": first} | other)
    retyped = both(id="CAST(id AS TEXT)")
    assert "rows of another kind" in pipeline.refusal(sinks, retyped, {"rows": first} | other)
    from_lines(pipeline, [{"id": 1, "amount": 6, "_gs_op": "u"}], "more.jsonl")
    assert "name it back" in pipeline.refusal(sinks, both("renamed"), {"renamed": first} | other)


def test_a_constraint_judges_the_total_and_not_the_addend(pipeline, database):
    database.execute(
        "CREATE TABLE totals (key int PRIMARY KEY, amount numeric CHECK (amount >= 0))"
    )
    sinks = {"out": totals({"amount": {"fn": "sum"}})}
    for number, amount in enumerate([5, -4, -1]):
        pipeline.run_job(
            sinks, sources=from_lines(pipeline, [{"amount": amount}], f"{number}.jsonl")
        )
    assert database.rows("TABLE totals") == [(1, 0)]


def test_a_table_that_was_emptied_by_delete_is_filled_again(pipeline, database):
    sinks = {"out": totals({"n": {"fn": "count"}}, source="chain")}
    pipeline.run_job(sinks)
    database.execute("DELETE FROM totals")
    pipeline.node.mine()
    pipeline.run_job(sinks)
    assert database.value("SELECT n FROM totals") == len(pipeline.all_transfers())
