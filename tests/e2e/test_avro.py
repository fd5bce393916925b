"""Avro in topics and files. fastavro writes what Penstock reads, and reads what it writes."""

import base64
import io
import json
import random
import zlib
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import fastavro
import pytest
from pipelines import sql, table
from workers import Workers

from devtools.receiver import Answer
from devtools.registry import Registry

PRINTED = {"out": {"type": "print", "from": "events"}}


def record(name="Row", **fields):
    """A field that is a pair has a default."""
    listed = [
        {
            "name": key,
            **(
                dict(zip(("type", "default"), kind, strict=True))
                if isinstance(kind, tuple)
                else {"type": kind}
            ),
        }
        for key, kind in fields.items()
    ]
    return {"type": "record", "name": name, "namespace": "test", "fields": listed}


def logical(kind, name, /, **keys):
    return {"type": kind, "logicalType": name, **keys}


WIDE = logical("bytes", "decimal", precision=78)
EVERYTHING = record(
    id="long",
    small=["int", "null"],
    flag="boolean",
    real="double",
    text=["null", "string"],
    bytes="bytes",
    wide=WIDE,
    price=logical("fixed", "decimal", name="Price", size=9, precision=20, scale=4),
    day=logical("int", "date"),
    at=logical("long", "timestamp-micros"),
    clock=logical("int", "time-millis"),
    side={"type": "enum", "name": "Side", "symbols": ["BUY", "SELL"]},
    sides={"type": "array", "items": "test.Side"},
    inner=["null", record("Inner", wide=WIDE)],
    either=["null", "long", "string"],
    counts={"type": "map", "values": "long"},
)


def random_datum(dice, id):
    """With the row that it must give."""
    wide = dice.choice([0, -1, 127, 128, -128, -129, 2**256 - 1, -(2**255), dice.getrandbits(256)])
    datum = {
        "id": id,
        "small": dice.choice([None, -(2**31), 2**31 - 1, 63, 64]),
        "flag": dice.random() < 0.5,
        "real": dice.uniform(-1, 1) * 10 ** dice.randrange(-200, 200),
        "text": dice.choice([None, "".join(dice.choices('a"\\\né😀', k=dice.randrange(200)))]),
        "bytes": dice.randbytes(dice.randrange(5)),
        "wide": Decimal(wide),
        "price": Decimal(dice.randrange(-(10**19), 10**19)).scaleb(-4),
        "day": date(1900, 1, 1) + timedelta(dice.randrange(10**5)),
        "at": datetime(1960, 1, 1, 0, 0, 0, 1, UTC) + timedelta(seconds=dice.randrange(2**32)),
        "clock": time(dice.randrange(24), 2, 3, 4000),
        "side": dice.choice(["BUY", "SELL"]),
        "sides": ["SELL"] * dice.randrange(3),
        "inner": dice.choice([None, {"wide": Decimal(wide)}]),
        "either": dice.choice([None, 5, "five"]),
        "counts": {str(n): -(2**63) + n for n in range(dice.randrange(3))},
    }
    return datum, datum | {
        "bytes": datum["bytes"].hex(),
        "wide": str(wide),
        "price": str(datum["price"]),
        "day": str(datum["day"]),
        "at": datum["at"].isoformat().replace("+00:00", "Z"),
        "clock": datum["clock"].isoformat("milliseconds"),
        "inner": datum["inner"] and {"wide": str(wide)},
        "either": datum["either"] and str(datum["either"]),
        "_gs_op": "i",
    }


@pytest.fixture
def registry(penstock):
    return penstock.enter(Registry())


@pytest.fixture
def group(penstock, database, mock_kafka, registry):
    workers = Workers(penstock, database, mock_kafka, partitions=1)
    secret = {"type": "kafka", "bootstrapServers": mock_kafka.url.removeprefix("kafka://")}
    secret |= {"schemaRegistryUrl": registry.url + "/", "schemaRegistryUsername": "ann"}
    penstock.secrets["BUS"] = json.dumps(secret | {"schemaRegistryPassword": "hunter2"})

    def publish(schema, *data, **keys):
        id = registry.register(f"{workers.topic}-value", schema)
        mock_kafka.produce(workers.topic, [registry.encode(id, each) for each in data], **keys)

    workers.publish = publish
    return workers


def printed(worker, count):
    worker.wait_until(lambda: worker.stdout.count("\n") >= count)
    return [json.loads(line) for line in worker.stdout.split("\n")[:-1]]


def test_every_type_is_read_and_written_again_byte_for_byte(group, registry):
    dice = random.Random(1)
    data, rows = zip(*(random_datum(dice, id) for id in range(300)), strict=True)
    group.publish(EVERYTHING, *data)
    copy = {"type": "kafka", "from": "events", "secret_name": "BUS", "primary_key": "id"}
    group.write(
        PRINTED | {"copy": copy | {"topic": (topic := group.kafka.create_topic())}}, schema=None
    )
    worker = group.start()
    assert printed(worker, len(rows)) == list(rows)

    worker.wait_until(lambda: len(group.kafka.messages(topic)) == len(rows))
    [id] = registry.subjects[f"{topic}-value"]
    for message, datum, row in zip(group.kafka.messages(topic), data, rows, strict=True):
        expected = datum | {name: row[name] for name in ("clock", "either", "_gs_op")}
        assert registry.decode(message.value) == expected
        # fastavro gives a negative number a needless byte, where it begins with 0x80.
        assert message.value == registry.encode(id, expected) or datum["wide"] in (-128, -(2**255))
    login = "Basic " + base64.b64encode(b"ann:hunter2").decode()
    assert {request.headers["Authorization"] for request in registry.requests} == {login}


def test_older_schemas_are_read_with_the_newest(group):
    group.publish(
        record(
            id="int",
            amount="float",
            gone="string",
            old="string",
            inner=record("I", a="int", b="int"),
        ),
        {"id": 1, "amount": 0.5, "gone": "x", "old": "é", "inner": {"a": 1, "b": 2}},
    )
    newest = record(
        inner=record("I", b="long", c=("string", "new")),
        id="long",
        amount="double",
        renamed="bytes",
        fee=(WIDE, "\u00ff\u0001"),
        since=([logical("long", "timestamp-millis"), "null"], 1000),
        tags=({"type": "array", "items": "string"}, ["a"]),
    )
    newest["fields"][3]["aliases"] = ["old"]
    group.publish(newest)
    group.write(PRINTED, schema=None)
    assert printed(group.start(), 1) == [
        {
            "inner": {"b": 2, "c": "new"},
            "id": 1,
            "amount": 0.5,
            "renamed": "c3a9",
            "fee": "-255",
            "since": "1970-01-01T00:00:01Z",
            "tags": ["a"],
            "_gs_op": "i",
        }
    ]


def test_a_new_field_is_not_lost(group, database):
    group.publish(record(id="long", gone=("int", 0)), {"id": 1, "gone": 1})
    group.write({"out": table("events", "events", on_schema_change="add_columns")}, schema=None)
    worker = group.start()
    group.publish(record(id="long"), {"id": 2})
    worker.wait_until(lambda: group.ids() == [1, 2])
    group.publish(record(id="long", note=("string", "")), {"id": 3, "note": "kept"})
    assert worker.wait() == 1
    assert "new field 'note' would be lost" in worker.stderr

    group.write(
        {"out": table("events", "events", on_schema_change="add_columns")},
        schema=None,
        validate_writer_schema_ordering=False,
    )
    worker = group.start()
    group.publish(
        record(id="long", note=("string", ""), more=("int", 0)), {"id": 4, "note": "", "more": 1}
    )
    worker.wait_until(lambda: group.ids() == [1, 2, 3, 4])
    rows = database.rows("SELECT gone, note FROM events ORDER BY id")
    assert rows == [(1, None), (0, None), (None, "kept"), (None, "")]


def test_a_new_field_is_noticed_though_its_schema_has_an_older_id(group, registry):
    newer = record(id="long", staged=("string", ""))
    registry.register("staging-value", newer)
    group.publish(record(id="long"), {"id": 1})
    group.write(PRINTED, schema=None)
    worker = group.start()
    printed(worker, 1)
    group.publish(newer, {"id": 2, "staged": "kept"})
    assert worker.wait() == 1
    assert "new field 'staged' would be lost" in worker.stderr


def test_declared_columns_bad_messages_overrides_and_tombstones(group, registry):
    dead, schema = group.kafka.create_topic(), record(id="long", amount=WIDE, other="int")
    group.publish(schema, *({"id": 1, "amount": Decimal(n), "other": 0} for n in (2**256 - 1, -1)))
    good = registry.encode(1, {"id": 2, "amount": Decimal(5), "other": 0})
    bad = [b'{"id": 1}', good[:-1], good + b"x", b"\0\0\0\0\x09" + good[5:], b""]
    group.kafka.produce(group.topic, [*bad, b"\0\0\0\0\x07" + good[5:]], headers={"dbz.op": "u"})
    key = registry.encode(registry.register("keys", record("Key", id="long")), {"id": 1})
    group.kafka.produce(group.topic, [None], key=key)
    keys = {"on_error": "dead_letter", "dead_letter_topic": dead, "on_tombstone": "delete"}
    keys |= {"schema_id_overrides": [{"from": 7, "to": 1}], "primary_key": "id"}
    registry.script += [Answer(503), Answer(is_lost=True)]
    group.write(PRINTED, data_format="avro", schema={"id": "int64", "amount": "uint256"}, **keys)
    assert printed(group.start(), 3) == [
        {"id": 1, "amount": str(2**256 - 1), "_gs_op": "i"},
        {"id": 2, "amount": "5", "_gs_op": "u"},
        {"id": 1, "amount": None, "_gs_op": "d"},
    ]
    reasons = [message.headers["penstock.error"].decode() for message in group.kafka.messages(dead)]
    causes = [
        "does not fit uint256",
        "not Avro",
        "in 'other'",
        "left over",
        "does not have it",
        "not Avro",
    ]
    assert [cause in reason for cause, reason in zip(causes, reasons, strict=True)] == [True] * 6


def test_a_source_whose_columns_cannot_be_known(group, registry, penstock):
    file = group.write(PRINTED, schema=None)
    offline = penstock("validate", "--offline", file)
    assert (offline.returncode, "what reads it is not checked" in offline.stderr) == (0, True)
    assert f"has no subject '{group.topic}-value'" in penstock("validate", file).stderr
    group.publish(record(next=["null", "Row"]))
    assert "holds itself" in penstock("validate", file).stderr
    registry.script.append(Answer(401, b"hunter2 is wrong"))
    assert "HTTP 401: *** is wrong" in penstock("validate", file).stderr
    penstock.secrets["BUS"] = group.kafka.url
    assert "needs a schema registry" in penstock("validate", file).stderr


def test_a_chains_rows_and_a_change_of_their_columns(pipeline, group, registry):
    topic = group.kafka.create_topic()
    sinks = {"out": {"type": "kafka", "from": "rows", "topic": topic, "secret_name": "BUS"}}
    pipeline.run_job(sinks, {"rows": sql("SELECT id, amount, block_number FROM chain")})
    pipeline.node.mine()
    wider = {"rows": sql(f"SELECT id, amount, to_u256('{2**256 - 1}') AS most FROM chain")}
    answer = registry.answer
    registry.answer = lambda request: Answer(409) if request.method == "POST" else answer(request)
    assert "compatibility level" in pipeline.run_job(sinks, wider, expect=1).stderr
    registry.answer = answer
    pipeline.run_job(sinks, wider)

    old, new = registry.schemas
    assert new["fields"][1]["type"] == ["null", WIDE | {"scale": 0}]
    messages = group.kafka.messages(topic)
    for reader in (old, new):
        bodies = (
            (io.BytesIO(each.value[5:]), registry.schemas[each.value[4] - 1]) for each in messages
        )
        rows = [fastavro.schemaless_reader(body, writer, reader) for body, writer in bodies]
        assert [(row["id"], row["amount"]) for row in rows] == [
            (t.id, t.amount) for t in pipeline.all_transfers()
        ]
    assert (rows[0]["most"], rows[-1]["most"]) == (None, 2**256 - 1)

    odd = pipeline.run_job(sinks, {"rows": sql('SELECT id, 1 AS "a b" FROM chain')}, expect=2)
    assert 'Avro does not allow the name "a b"' in odd.stderr


def container(schema, data, codec="null"):
    file = io.BytesIO()
    fastavro.writer(file, schema, data, codec, sync_interval=2000)
    return file.getvalue()


def with_snappy(schema, datum):
    """fastavro needs another package for this. The block is one literal."""
    header, body = container(schema, []), io.BytesIO()
    fastavro.schemaless_writer(body, schema, datum)
    raw = body.getvalue()
    block = bytes([len(raw), (len(raw) - 1) << 2]) + raw + zlib.crc32(raw).to_bytes(4)
    return (
        header.replace(b"\x08null", b"\x0csnappy")
        + bytes([2, 2 * len(block)])
        + block
        + header[-16:]
    )


def file_job(pipeline, content, sinks=PRINTED, expect=0):
    (pipeline.penstock.home / "rows.avro").write_bytes(content)
    source = {"type": "file", "path": "rows.avro", "format": "avro", "mode": {"type": "bounded"}}
    return pipeline.run_job(sinks, sources={"events": source}, expect=expect)


@pytest.mark.parametrize("codec", ["null", "deflate", "bzip2"])
def test_a_file_gives_the_rows_that_a_topic_does(pipeline, codec):
    dice = random.Random(2)
    data, rows = zip(*(random_datum(dice, id) for id in range(300)), strict=True)
    lines = file_job(pipeline, container(EVERYTHING, data, codec)).stdout.split("\n")[:-1]
    found = [json.loads(line) for line in lines]
    assert [row | {"counts": json.loads(row["counts"])} for row in found] == list(rows)


def test_a_file_that_grows_or_is_damaged(pipeline, database):
    schema, sinks = record(id="long", wide=WIDE), {"out": table("events", "events")}
    data = [{"id": id, "wide": Decimal(2**255 + id)} for id in range(20_000)]
    for count in (9000, 20_000):
        file_job(pipeline, container(schema, data[:count]), sinks)
        assert database.rows("SELECT * FROM events ORDER BY id") == [
            (each["id"], each["wide"]) for each in data[:count]
        ]

    pipeline.top_keys["name"] = "other"
    snappy = with_snappy(schema, data[0])
    assert json.loads(file_job(pipeline, snappy).stdout)["wide"] == str(2**255)
    for content, problem in [
        (snappy[:-18] + b"??" + snappy[-16:], "wrong checksum"),
        (container(schema, data[:99])[:-1], "its last block is cut short"),
        (container(schema, data[:99])[:-2] + b"??", "is damaged"),
        (container(schema, data[:9], "xz"), 'codec "xz" is not supported'),
        (b"id\n1\n", "not an Avro file"),
    ]:
        assert problem in file_job(pipeline, content, expect=2).stderr
