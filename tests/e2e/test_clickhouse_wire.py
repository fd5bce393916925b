"""What the clickhouse sink sends, and what it makes of replies, against a scripted server."""

import base64
import gzip
import io
import json
import os
import random
import re
import struct
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest
from clickhouse_jobs import job_file, load, refusal

PASSWORD = "s3cr/et pw"
ENGINE = "ReplacingMergeTree(insert_time, is_deleted)"


class Scripted(ThreadingHTTPServer):
    """Has one table, ordered by id. Answers writes from `replies`, and then with success."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.exists = True
        self.engine = ENGINE
        self.columns = {"id": "Int64", "is_deleted": "UInt8", "insert_time": "DateTime"}
        self.replies = []
        self.unfinished = []  # Counts of mutations, one for each time that it is asked.
        self.writes = []  # Parameters, headers and body.

    def answer(self, parameters, headers, body):
        if b"system.tables" in body:
            columns = [[n, t, "", str(int(n == "id")), "0"] for n, t in self.columns.items()]
            return 200, json.dumps(
                [[["u", self.engine, "id"]], columns] if self.exists else [[], []]
            )
        if b"system.mutations" in body:
            return 200, json.dumps([str(self.unfinished.pop(0))]) + "\n"
        self.exists = True
        self.writes.append((parameters, headers, body))
        return self.replies.pop(0) if self.replies else (200, "")


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        parameters = dict(parse_qsl(urlsplit(self.path).query))
        status, text = self.server.answer(parameters, self.headers, body)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server(penstock):
    with Scripted() as scripted:
        threading.Thread(target=scripted.serve_forever, args=[0.01], daemon=True).start()
        address = f"127.0.0.1:{scripted.server_port}"
        penstock.secrets["CH"] = f"http://me:s3cr%2Fet%20pw@{address}/db"
        yield scripted
        scripted.shutdown()


def read_length(data):
    byte = data.read(1)[0]
    return byte if byte < 128 else byte - 128 + 128 * read_length(data)


def read_value(data, type):
    """Decimals and times are read as counts of their smallest unit."""
    name, _, inner = type.removesuffix(")").partition("(")
    if name == "Nullable":
        return None if data.read(1)[0] else read_value(data, inner)
    if name == "Array":
        return [read_value(data, inner) for _ in range(read_length(data))]
    if name == "String":
        return data.read(read_length(data)).decode()
    if name == "Float64":
        return struct.unpack("<d", data.read(8))[0]
    if name == "Decimal":
        digits = int(inner.split(",")[0])
        name = f"Int{32 << sum(digits > most for most in (9, 18, 38))}"
    name = {"DateTime": "UInt32", "DateTime64": "Int64"}.get(name, name)
    size = int(re.sub(r"\D", "", name)) // 8
    return int.from_bytes(data.read(size), "little", signed=name.startswith("Int"))


def decode(body):
    data = io.BytesIO(body)
    count = read_length(data)
    names, types = ([read_value(data, "String") for _ in range(count)] for _ in range(2))
    rows = []
    while data.tell() < len(body):
        rows.append({n: read_value(data, t) for n, t in zip(names, types, strict=True)})
    return rows


def test_random_values_reach_their_columns_exactly(penstock, server):
    rng = random.Random(os.environ.get("PENSTOCK_TEST_SEED", "1"))

    def between(low, high):
        return rng.choice([low, high, 0, rng.randint(low, high) >> rng.randrange(64)])

    def integers(low, high, as_text=False):
        return lambda: (str(n) if as_text else n, n) if (n := between(low, high)) else (None, None)

    def decimals(digits, scale, factor=1):
        def make():
            units = between(1 - 10**digits, 10**digits - 1)
            whole, part = divmod(abs(units), 10**scale)
            return f"{'-' * (units < 0)}{whole}.{part:0{scale}}", units * factor

        return make

    # The source's type, the column's, and a maker of a value and its expected form.
    cases = [
        ("string", "String", lambda: ("é\0'" * rng.randrange(99),) * 2),
        ("float64", "Float64", lambda: (rng.uniform(-1, 1) * 10.0 ** rng.randint(-99, 99),) * 2),
        ("int64", "DateTime", integers(0, 2**32 - 1)),
        ("string", "DateTime64(3)", decimals(12, 3)),
        ("decimal128(9,2)", "Decimal(38, 5)", decimals(9, 2, 1000)),
        ("decimal256(76,18)", "Decimal(76, 18)", decimals(76, 18)),
        ("string", "Decimal(9, 4)", decimals(9, 4)),
        ("string", "Decimal(18, 1)", decimals(18, 1)),
    ]
    for bits in (8, 16, 32, 64, 128, 256):
        for name, low, high in ("Int", -(2**bits) // 2, 2**bits // 2), ("UInt", 0, 2**bits):
            source = name.lower() + str(256 if bits == 128 else bits)
            cases.append((source, f"{name}{bits}", integers(low, high - 1)))
            cases.append(("string", f"{name}{bits}", integers(low, high - 1, as_text=True)))
    server.columns |= {f"c{i}": f"Nullable({case[1]})" for i, case in enumerate(cases)}
    server.columns["list"] = "Array(Nullable(Int16))"
    given, expected = [], []
    for id in range(300):
        pairs = {f"c{i}": make() for i, (_, _, make) in enumerate(cases)}
        common = {"id": id, "list": [rng.choice([None, -id]) for _ in range(id)]}
        given.append(common | {name: pair[0] for name, pair in pairs.items()})
        expected.append(common | {name: pair[1] for name, pair in pairs.items()})

    schema = {f"c{i}": case[0] for i, case in enumerate(cases)}
    load(penstock, given, schema=schema, compression="gzip", batch_size=70)

    sent = [row for _, _, body in server.writes for row in decode(gzip.decompress(body))]
    assert [{name: row[name] for name in expected[0]} for row in sent] == expected


@pytest.mark.parametrize(
    ("type", "value"),
    [
        ("UInt8", 256),
        ("Int8", -129),
        ("Int8", 128),
        ("UInt256", -1),
        ("UInt256", str(2**256)),
        ("Int256", 2**255),
        ("Int64", 1.5),
        ("Int64", "12x"),
        ("Int64", ""),
        ("Int64", None),
        ("Bool", 2),
        ("Decimal(5, 2)", 1000),
        ("Decimal(5, 2)", "0.001"),
        ("Float32", 1e300),
        ("Float32", 0.123456789),
        ("Float32", 2**24 + 1),
        ("Float64", 2**53 + 1),
        ("Float64", "1234567890123456789012"),
        ("Array(Float64)", [1, 2**53 + 1]),
        ("Array(Float64)", "[9.000000000000000001]"),
        ("Decimal(30, 2)", 0.000009),
        ("Int64", 2.5),
        ("FixedString(2)", "abc"),
        ("DateTime", 2**32),
        ("DateTime", "2024-01-01T00:00:00.5Z"),
        ("DateTime64(3)", 1_700_000_000_000),
        ("Date", "2149-06-07"),
        ("Enum8('a' = 1)", "b"),
        ("Array(UInt8)", [1, 300]),
        ("Array(Tuple(UInt8))", "[(300)]"),
    ],
)
def test_a_value_that_would_change_stops_the_run(penstock, server, type, value):
    server.columns["v"] = type
    assert re.search("column 'v': .* cannot hold", refusal(penstock, [{"id": 1, "v": value}]))
    assert server.writes == []


@pytest.mark.parametrize(
    ("keys", "ending"),
    [
        (
            {},
            "`v` Nullable(Int64), `is_deleted` UInt8, `insert_time` DateTime DEFAULT now()) "
            "ENGINE = ReplacingMergeTree(`insert_time`, `is_deleted`) ORDER BY (`id`)",
        ),
        (
            {"version_column_name": "v"},
            "`v` Int64, `is_deleted` UInt8) "
            "ENGINE = ReplacingMergeTree(`v`, `is_deleted`) ORDER BY (`id`)",
        ),
        (
            {"append_only_mode": False, "schema_override": {"v": "UInt8 CODEC(ZSTD)"}},
            "`v` UInt8 CODEC(ZSTD)) "
            "ENGINE = ReplacingMergeTree() PRIMARY KEY (`id`) ORDER BY (`id`)",
        ),
    ],
)
def test_the_table_is_created_as_turbo_does(penstock, server, keys, ending):
    server.exists = False
    server.replies = [(500, "Code: 497. DB::Exception: Not enough privileges")]
    assert "CREATE TABLE" in refusal(penstock, [{"id": 1, "v": 1}], table="a`b", **keys)
    [(_, _, body)] = server.writes
    assert body.decode() == f"CREATE TABLE IF NOT EXISTS `db`.`a\\`b` (`id` Int64, {ending}"


@pytest.mark.parametrize(
    "reply",
    [
        (500, "Code: 252. DB::Exception: Too many parts"),
        (200, "__exception__\r\nCode: 241. DB::Exception: Memory limit exceeded"),
        (500, "Code: 107. DB::ErrnoException: File doesn't exist"),
        (500, "Code: 425. DB::ErrnoException: System error"),
        (502, "<html>Bad gateway</html>"),
    ],
)
def test_overload_is_retried_with_the_very_same_insert(penstock, server, reply):
    server.replies = [reply]
    server.engine = "ReplicatedReplacingMergeTree('/a, b', '{replica}', insert_time, is_deleted)"
    load(penstock, [{"id": 1}, {"id": 2, "_gs_op": "d"}], compression="none")
    first, second = [(parameters, body) for parameters, _, body in server.writes]
    assert first == second
    assert first[0]["insert_deduplication_token"] == first[0]["query_id"]
    assert first[0]["async_insert"] == "0"
    assert [(row["id"], row["is_deleted"]) for row in decode(first[1])] == [(1, 0), (2, 1)]


def test_an_insert_over_many_partitions_lifts_the_limit(penstock, server):
    refused = "Code: 252. DB::Exception: Too many partitions for single INSERT block"
    server.replies = [(500, refused)]
    load(penstock, [{"id": 1}])
    limits = [each.get("max_partitions_per_insert_block") for each, _, _ in server.writes]
    assert limits == [None, "0"]


def test_read_only_passes_once_the_sink_has_written(penstock, server):
    read_only = (500, "Code: 164. DB::Exception: Cannot execute query in readonly mode")
    server.replies = [read_only]
    assert "the user needs" in refusal(penstock, [{"id": 1}])
    server.replies = [(200, ""), read_only]
    load(penstock, [{"id": 1}, {"id": 2}], batch_size=1)
    assert len(server.writes) == 4


def test_an_insert_that_follows_a_repeated_mutation_has_a_new_token(penstock, server):
    server.engine = "ReplacingMergeTree ORDER BY id"
    server.replies = [(200, ""), (503, "")]
    load(penstock, [{"id": 1}, {"id": 2, "_gs_op": "d"}], append_only_mode=False)
    delete, first, delete_again, second = [parameters for parameters, _, _ in server.writes]
    assert delete == delete_again
    assert delete["mutations_sync"] == "2"
    assert first["query_id"] == second["query_id"]
    assert first["insert_deduplication_token"] != second["insert_deduplication_token"]


def kinds_of_writes(penstock, server, words, *later_replies):
    server.engine = "ReplacingMergeTree ORDER BY id"
    server.replies = [(500, f"Code: 341. DB::Exception: {words} (UNFINISHED)"), *later_replies]
    load(penstock, [{"id": 1}, {"id": 2, "_gs_op": "d"}], append_only_mode=False)
    return ["delete" if "mutations_sync" in each else "insert" for each, _, _ in server.writes]


def test_a_mutation_that_waits_for_a_replica_is_not_sent_again(penstock, server):
    words = "Mutation is not finished because some replicas are inactive right now: r2."
    assert kinds_of_writes(penstock, server, words, (503, "")) == ["delete", "insert", "insert"]


def test_a_mutation_that_was_killed_is_sent_again(penstock, server):
    words = "Mutation 0000000007 was killed"
    assert kinds_of_writes(penstock, server, words) == ["delete", "delete", "insert"]


def test_no_mutation_is_queued_behind_one_that_keeps_failing(penstock, server):
    server.unfinished = [1, 1, 0]
    words = "Exception happened during execution of mutation '7' with part 'all_1_1_0'"
    assert kinds_of_writes(penstock, server, words) == ["delete", "delete", "insert"]
    assert server.unfinished == []


@pytest.mark.parametrize("status", [200, 403])
@pytest.mark.parametrize("is_json", [False, True])
def test_a_refusal_stops_the_run_and_hides_the_password(penstock, server, status, is_json):
    if is_json:
        url = f"http://127.0.0.1:{server.server_port}/"
        secret = {"url": url, "username": "me", "password": PASSWORD, "databaseName": "db"}
        penstock.secrets["CH"] = json.dumps({"type": "clickHouse", **secret})
    login = base64.b64encode(f"me:{PASSWORD}".encode()).decode()
    server.replies = [(status, f"Code: 516. DB::Exception: {PASSWORD} in {login} is wrong")]
    assert "*** in *** is wrong" in refusal(penstock, [{"id": 1}])
    [(parameters, headers, _)] = server.writes
    assert headers["Authorization"] == f"Basic {login}"
    assert parameters["database"] == "db"
    assert "s3cr" not in str(parameters)


@pytest.mark.parametrize(
    ("keys", "message", "is_valid"),
    [
        ({"database": "x"}, "the secret names the database", True),
        ({"compression_level": 3}, "no effect unless compression is gzip", True),
        ({"version_column_name": "nam"}, "did you mean 'name'", False),
        ({"version_column_name": "name"}, "not an integer, date or timestamp", False),
        ({"schema_override": {"nam": "String"}}, "did you mean 'name'", False),
        ({"schema_override": {"name": "String) ENGINE = Log --"}}, "one ClickHouse type", False),
        ({"schema_override": {"id": "UUID"}}, "cannot be written as UUID", False),
        ({"sql": "SELECT id, 1 AS is_deleted FROM input"}, "which the sink adds", False),
    ],
)
def test_keys_are_checked_offline(penstock, keys, message, is_valid):
    run = penstock("validate", "--offline", job_file(penstock, [{"id": 1, "name": "a"}], **keys))
    assert message in run.stderr
    assert (run.returncode == 0) == is_valid


def test_a_secret_without_an_address_is_not_stored(penstock):
    value = json.dumps({"type": "clickHouse", "password": PASSWORD})
    run = penstock("secret", "create", "CH", "--value", value)
    assert 'it has no "url"' in run.stderr
    assert PASSWORD not in run.stderr
