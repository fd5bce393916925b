"""The clickhouse sink against ClickHouse's own engine. Runs only with --all."""

import json

import pytest
from clickhouse_jobs import job_file, load, refusal

OWN_COLUMNS = "is_deleted UInt8, insert_time DateTime DEFAULT now()"
ENGINE = "ENGINE = ReplacingMergeTree(insert_time, is_deleted)"
MODES = [{}, {"deduplicate": False}, {"append_only_mode": False}, {"version_column_name": "v"}]


@pytest.fixture(autouse=True)
def secret(penstock, clickhouse):
    penstock.secrets["CH"] = clickhouse.url


def create(clickhouse, columns, rest=f"{ENGINE} ORDER BY id"):
    clickhouse.execute(f"CREATE TABLE t (id Int64, {columns}, {OWN_COLUMNS}) {rest}")


def test_each_type_has_turbos_column_and_keeps_its_value(penstock, clickhouse):
    columns = {
        "true": ("Nullable(UInt8)", 1),
        "CAST(-128 AS TINYINT)": ("Nullable(Int8)", -128),
        "CAST(18446744073709551615 AS BIGINT UNSIGNED)": ("Nullable(UInt64)", 2**64 - 1),
        "CAST(0.5 AS FLOAT)": ("Nullable(Float32)", 0.5),
        "CAST(0.1 AS DOUBLE)": ("Nullable(Float64)", 0.1),
        "CAST('-1.25' AS DECIMAL(9, 2))": ("Nullable(Decimal(9, 2))", "-1.25"),
        f"CAST('{'9' * 58}.5' AS DECIMAL(76, 18))": ("Nullable(Decimal(76, 18))", "9" * 58 + ".5"),
        f"CAST('{'9' * 80}' AS DECIMAL(80, 0))": ("Nullable(String)", "9" * 80),
        f"to_u256('{2**256 - 1}')": ("Nullable(UInt256)", 2**256 - 1),
        f"to_i256('{-(2**255)}')": ("Nullable(Int256)", -(2**255)),
        "'é''\\'": ("Nullable(String)", "é'\\"),
        "decode('6162', 'hex')": ("Nullable(String)", "ab"),
        "CAST('2024-02-29' AS DATE)": ("Nullable(Date)", "2024-02-29"),
        "to_timestamp_seconds(86401)": ("Nullable(DateTime)", "1970-01-02 00:00:01"),
        "to_timestamp_millis(-1)": ("Nullable(DateTime64(3))", "1969-12-31 23:59:59.999"),
        "[1, NULL]": ("Array(Nullable(Int64))", [1, None]),
        "[named_struct('a b', 'x')]": ("Array(Tuple(`a b` Nullable(String)))", [{"a b": "x"}]),
    }
    chosen = [f"CASE WHEN id = 1 THEN {sql} END AS c{i}" for i, sql in enumerate(columns)]
    load(penstock, [{"id": 1}, {"id": 2}], f"SELECT id, {', '.join(chosen)} FROM input")

    types = clickhouse.rows(
        "SELECT type FROM system.columns WHERE database = currentDatabase() ORDER BY position"
    )
    expected = ["Int64", *(type for type, _ in columns.values()), "UInt8", "DateTime"]
    assert [type for (type,) in types] == expected
    full, empty = clickhouse.rows("SELECT COLUMNS('^c') FROM t FINAL ORDER BY id")
    assert list(full) == [value for _, value in columns.values()]
    assert list(empty) == [None] * 15 + [[], []]


def test_values_are_converted_to_the_types_of_an_existing_table(penstock, clickhouse):
    uuid = "01234567-89ab-cdef-0123-456789abcdef"
    columns = {
        "LowCardinality(Nullable(String))": ("'a'", "a"),
        "FixedString(2)": ("'ab'", "ab"),
        "DateTime('Asia/Tokyo')": ("1700000000", "2023-11-15 07:13:20"),
        "DateTime64(3, 'UTC')": ("1700000000", "2023-11-14 22:13:20.000"),
        "DateTime64(6, 'UTC')": ("'2024-01-01T01:00:00.5+01:00'", "2024-01-01 00:00:00.500000"),
        "Date32": ("'1900-01-01'", "1900-01-01"),
        "UInt256": (f"'{2**256 - 1}'", 2**256 - 1),
        "Int128": ("to_i256('-5')", -5),
        "Decimal(38, 18)": ("'1.5e3'", "1500"),
        "String": (f"to_u256('{2**200}')", str(2**200)),
        "Bool": ("true", True),
        "Enum8('a' = -1, 'it''s' = 2)": ("'it''s'", "it's"),
        "UUID": (f"'{uuid}'", uuid),
        "JSON": ('\'{"a": "b"}\'', {"a": "b"}),
        "Tuple(b String, a UInt8)": ("named_struct('a', 1, 'b', 'x')", {"b": "x", "a": 1}),
        "Array(Tuple(String, Nullable(UInt8)))": (
            """_gs_json_objects_to_clickhouse_tuples('[{"a": "x'',)"}]', ['a', 'b'])""",
            [["x',)", None]],
        ),
        "Map(String, UInt8)": ("[named_struct('key', 'k', 'value', 2)]", {"k": 2}),
        "SimpleAggregateFunction(max, UInt32)": ("7", 7),
    }
    declared = [f"c{i} {type}" for i, type in enumerate(columns)]
    create(clickhouse, ", ".join([*declared, "extra Int64 DEFAULT id + 1"]))
    chosen = [f"{sql} AS c{i}" for i, (sql, _) in enumerate(columns.values())]
    load(penstock, [{"id": 1}], f"SELECT {', '.join(reversed(chosen))}, id FROM input")
    expected = (*(value for _, value in columns.values()), 2)
    assert clickhouse.rows("SELECT COLUMNS('^c'), extra FROM t FINAL") == [expected]


def test_a_floats_noise_rejects_nothing_and_rounding_is_asked_for(penstock, clickhouse):
    wide = "to_u256('1234567890123456789012')"
    columns = {
        "Decimal(9, 2)": ("0.1 + 0.2", "0.3"),
        "Float32": ("0.1 + 0.2", 0.3),
        "Int64": ("(0.1 + 0.2) * 10", 3),
        "Array(Decimal(9, 1))": ("[0.1 + 0.2]", ["0.3"]),
        "Float64": ("to_u256('7')", 7),
        "Nullable(Float64)": (f"CAST({wide} AS DOUBLE)", 1.2345678901234568e21),
    }
    overrides = {f"c{i}": type for i, type in enumerate(columns)}
    chosen = ", ".join(f"{sql} AS c{i}" for i, (sql, _) in enumerate(columns.values()))
    query = f"SELECT id, {chosen} FROM input"
    assert "warning" not in load(penstock, [{"id": 1}], query, schema_override=overrides)
    expected = tuple(value for _, value in columns.values())
    assert clickhouse.rows("SELECT COLUMNS('^c') FROM t FINAL") == [expected]
    assert "round or CAST" in refusal(penstock, [{"id": 2}], query.replace("to_u256('7')", wide))


@pytest.mark.parametrize("compression", ["zstd", "gzip", "lz4", "none"])
def test_compression_and_parallel_writers(penstock, clickhouse, compression):
    rows = [{"id": id} for id in range(3000)]
    load(penstock, rows, compression=compression, compression_level=1, parallelism=2)
    assert clickhouse.rows("SELECT id FROM t FINAL ORDER BY id") == [(id,) for id in range(3000)]


def test_names_are_only_names_and_overrides_are_used(penstock, clickhouse):
    name = "a`b\\'é; --"
    overrides = {name: "LowCardinality(String) CODEC(ZSTD(3))", "id": "BIGINT UNSIGNED"}
    load(penstock, [{"id": 1, name: "x"}], table=name, schema_overrides=overrides)
    assert clickhouse.has_table(name)
    query = "SELECT name, type FROM system.columns WHERE database = currentDatabase()"
    assert {("id", "UInt64"), (name, "LowCardinality(String)")} < set(clickhouse.rows(query))


@pytest.mark.parametrize("batch_size", [1, 2, 100])
@pytest.mark.parametrize("mode", MODES, ids=str)
def test_a_row_deleted_and_added_within_a_second_is_present(penstock, clickhouse, mode, batch_size):
    changes = [(1, "i"), (1, "d"), (1, "i"), (2, "i"), (2, "d"), (3, "i"), (3, "u")]
    rows = [{"id": id, "v": v, "_gs_op": op} for v, (id, op) in enumerate(changes)]
    load(penstock, rows, batch_size=batch_size, batch_flush_interval="1ms", **mode)
    for _ in range(2):
        assert clickhouse.rows("SELECT id, v FROM t FINAL ORDER BY id") == [(1, 2), (3, 6)]
        clickhouse.execute("OPTIMIZE TABLE t FINAL")


@pytest.mark.parametrize("batch_size", [1, 100])
def test_the_highest_version_wins_wherever_batches_end(penstock, clickhouse, batch_size):
    rows = [{"id": 1, "v": v} for v in (2, 9, 5)]
    load(penstock, rows, version_column_name="v", batch_size=batch_size)
    assert clickhouse.rows("SELECT * FROM t FINAL") == [(1, 9, 0)]


def test_mutations_delete_many_keys_of_any_type(penstock, clickhouse):
    types = {
        "s": ("String", "concat('\\'') OR 1 -- é', chr(10), id)"),
        "f": ("FixedString(3)", "'a'"),
        "w": ("UInt256", f"to_u256('{2**255}')"),
        "m": ("Decimal(20, 2)", "'-1.5'"),
        "d": ("Date", "'2024-01-01'"),
        "e": ("Enum8('a' = -1)", "'a'"),
        "b": ("Bool", "true"),
        "u": ("UUID", "'01234567-89ab-cdef-0123-456789abcdef'"),
        "ts": ("DateTime('Asia/Tokyo')", "1700000000"),
        "ms": ("DateTime64(3)", "'2024-01-01 00:00:00.5'"),
    }
    chosen = ", ".join(f"{sql} AS {name}" for name, (_, sql) in types.items())
    keys = {
        "sql": f"SELECT id, {chosen}, _gs_op FROM input",
        "primary_key": ", ".join(["id", *types]),
        "schema_override": {name: type for name, (type, _) in types.items()},
        "append_only_mode": False,
    }
    load(penstock, [{"id": id} for id in range(1000)], **keys)
    load(penstock, [{"id": id, "_gs_op": "d"} for id in range(1, 1000)], **keys)
    assert clickhouse.rows("SELECT id FROM t") == [(0,)]


def chain_pipeline(penstock, node, operation="'i'", **keys):
    """Keeps each recipient's last transfer."""
    penstock.endpoints["devnet"] = node.url
    dataset = {"dataset_name": "devnet.erc20_transfers", "version": "1.2.0", "start_at": "earliest"}
    sql = f"""SELECT recipient, id, block_number * 10000 + log_index AS v, {operation} AS _gs_op
              FROM transfers"""
    sink = {"type": "clickhouse", "from": "last", "table": "t", "secret_name": "CH"}
    pipeline = {
        "name": "last",
        "sources": {"transfers": {"type": "dataset", **dataset}},
        "transforms": {"last": {"type": "sql", "primary_key": "recipient", "sql": sql}},
        "sinks": {
            "out": sink | {"primary_key": "recipient", "batch_flush_interval": "50ms"} | keys
        },
    }
    file = penstock.home / "last.yaml"
    file.write_text(json.dumps(pipeline))
    return penstock.start_pipeline(file)


def wait_for_chain(run, node, clickhouse):
    expected = {each.recipient: each.id for each in node.transfers(0, node.head())}
    assert expected

    def stored():
        return clickhouse.has_table("t") and clickhouse.rows("SELECT recipient, id FROM t FINAL")

    run.wait_until(lambda: sorted(stored() or []) == sorted(expected.items()), "the chain's rows")


@pytest.mark.parametrize("mode", MODES, ids=str)
def test_a_reorg_restores_each_keys_earlier_row(penstock, clickhouse, devnet, mode):
    node = devnet("--blocks=80")
    node.mine(8)
    run = chain_pipeline(penstock, node, **mode)
    wait_for_chain(run, node, clickhouse)
    clickhouse.execute("ALTER TABLE t MODIFY SETTING non_replicated_deduplication_window = 100")
    for depth in (1, 4, 2):
        clickhouse.execute("OPTIMIZE TABLE t FINAL")
        node.reorg(depth)
        wait_for_chain(run, node, clickhouse)


def test_an_orphaned_delete_does_not_outrank_the_row_that_replaces_it(penstock, clickhouse, devnet):
    node = devnet("--blocks=1")
    doomed = node.transfers(node.head() + 1, node.mine(6))
    hashes = ", ".join({f"'{each.block_hash}'" for each in doomed})
    operation = f"CASE WHEN block_hash IN ({hashes}) THEN 'd' ELSE 'i' END"
    run = chain_pipeline(penstock, node, operation, version_column_name="v")
    last = f"SELECT 1 FROM t WHERE id = '{doomed[-1].id}'"
    run.wait_until(lambda: clickhouse.has_table("t") and clickhouse.rows(last), "the deletes")
    node.reorg(6)
    wait_for_chain(run, node, clickhouse)


def test_a_table_dropped_during_a_run_is_filled_again(penstock, clickhouse, devnet):
    node = devnet("--blocks=80")
    node.mine(5)
    run = chain_pipeline(penstock, node)
    wait_for_chain(run, node, clickhouse)
    clickhouse.execute("DROP TABLE t")
    node.mine(2)
    wait_for_chain(run, node, clickhouse)


def test_a_column_dropped_during_a_run_stops_it(penstock, clickhouse, devnet):
    node = devnet("--blocks=80")
    node.mine(5)
    run = chain_pipeline(penstock, node)
    wait_for_chain(run, node, clickhouse)
    clickhouse.execute("ALTER TABLE t DROP COLUMN v")
    node.mine(2)
    assert run.wait() != 0
    assert "no column 'v'" in run.stderr


@pytest.mark.parametrize(
    ("columns", "rest", "message"),
    [
        ("w Int64", f"{ENGINE} ORDER BY id", "ADD COLUMN `v` Nullable(Int64)"),
        ("v Int64 MATERIALIZED 1", f"{ENGINE} ORDER BY id", "'v' is computed"),
        ("v Array(Int64)", f"{ENGINE} ORDER BY id", "'v' is BIGINT, which cannot be written"),
        ("v UUID", f"{ENGINE} ORDER BY id", "MODIFY COLUMN `v` Int64"),
        ("v Int64", "ENGINE = MergeTree ORDER BY id", "engine is MergeTree()"),
        ("v Int64", "ENGINE = ReplacingMergeTree(insert_time) ORDER BY id", "needs Replacing"),
        ("v Int64", f"{ENGINE} ORDER BY intDiv(id, 2)", "lacks the key column 'id'"),
        ("v Int64", f"{ENGINE} ORDER BY (v, id)", "ORDER BY uses the column 'v'"),
        ("v Int64", f"{ENGINE} ORDER BY id PARTITION BY v", "PARTITION BY uses the column 'v'"),
    ],
)
def test_an_unsuitable_table_is_refused(penstock, clickhouse, columns, rest, message):
    create(clickhouse, columns, rest)
    assert message in refusal(penstock, [{"id": 1, "v": 1}])
    assert clickhouse.rows("SELECT count() FROM t") == [(0,)]


def test_validate_creates_nothing_and_finds_a_wrong_password_or_database(penstock, clickhouse):
    file = job_file(penstock, [{"id": 1}])
    assert penstock("validate", file).returncode == 0
    assert not clickhouse.has_table("t")
    penstock.secrets["CH"] = clickhouse.url + "_missing"
    assert "create the database" in penstock("validate", file).stderr
    penstock.secrets["CH"] = clickhouse.url.replace("@", "x@")
    assert "check the user and password" in penstock("validate", file).stderr


def test_too_many_parts_is_waited_out(penstock, clickhouse):
    create(clickhouse, "v Int64", f"{ENGINE} ORDER BY id SETTINGS parts_to_throw_insert = 1")
    clickhouse.execute("INSERT INTO t (id) VALUES (0)")
    run = penstock.start("run", job_file(penstock, [{"id": 1, "v": 1}]))
    run.wait_for_log("Too many parts")
    clickhouse.execute("ALTER TABLE t RESET SETTING parts_to_throw_insert")
    assert run.wait() == 0
    assert clickhouse.rows("SELECT id FROM t FINAL ORDER BY id") == [(0,), (1,)]
