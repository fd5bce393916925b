"""What a `kafka` source makes of messages, and what it refuses."""

import json
import random
from contextlib import closing
from datetime import datetime, timedelta
from decimal import Decimal

import pytest
from confluent_kafka import KafkaError
from pipelines import dataset, sql, table, watchlist
from workers import GROUP, Workers, status, topic_source

from devtools.kafka import Api, MockKafka

PRINTED = {"out": {"type": "print", "from": "events"}}
DELETING = {"schema": {"id": "int64", "n": "int64"}, "primary_key": "id", "on_tombstone": "delete"}
RANGES = {
    f"{sign}int{bits}": (0, 2**bits - 1) if sign else (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)
    for sign in ("", "u")
    for bits in (8, 16, 32, 64, 256)
}
SCHEMA = {name: name for name in [*RANGES, "float64", "string", "boolean", "timestamp"]}
SCHEMA["price"] = "decimal128(20,4)"


@pytest.fixture
def group(penstock, database, kafka):
    return Workers(penstock, database, kafka, partitions=1)


def random_message(dice):
    """Its fields, and the row that they must give."""
    row = {
        name: dice.choice([*ends, dice.randint(*ends), None]) for name, ends in RANGES.items()
    } | {
        "float64": dice.uniform(-1e9, 1e9),
        "string": "".join(dice.choices('a"\\\n{é😀 ', k=dice.randrange(9))),
        "boolean": dice.random() < 0.5,
        "timestamp": datetime(2020, 1, 1) + timedelta(microseconds=dice.randrange(10**14)),
        "price": Decimal(dice.randrange(-(10**19), 10**19)).scaleb(-4),
    }
    fields = row | {"timestamp": row["timestamp"].isoformat(), "price": str(row["price"])}
    fields |= {name: str(row[name]) for name in dice.sample([*RANGES], 3) if row[name] is not None}
    fields["unlisted"] = [{"int8": "deep"}]
    kept = [each for each in fields.items() if each[1] is not None or dice.random() < 0.5]
    return dict(dice.sample(kept, len(kept))), row


def spoiled(dice, fields):
    text = json.dumps(fields).encode()
    name, (low, high) = dice.choice(list(RANGES.items()))
    misfit = dice.choice([low - 1, high + 1, 1.5, "", "1x", [1], True])
    return dice.choice(
        [
            text[: dice.randrange(len(text))],
            text + dice.choice([b"}", b" 1", b"{}"]),
            b"[" + text + b"]",
            text.replace(b"deep", b"\xff"),
            text[:-1] + b', "string": ""}',
            json.dumps(fields | {name: misfit}).encode(),
            json.dumps(fields | {name: misfit}).encode(),
            json.dumps(fields | {"price": "0.00001"}).encode(),
            json.dumps(fields | {"_gs_op": "x"}).encode(),
            None,
        ]
    )


def test_each_random_message_becomes_its_exact_row_or_a_dead_letter(group, database, kafka):
    dice, payloads, rows, bad = random.Random(10), [], [], {}
    for offset in range(1500):
        fields, row = random_message(dice)
        if dice.random() < 0.3:
            bad[offset] = spoiled(dice, fields)
        else:
            rows.append((offset, *(row[name] for name in SCHEMA)))
        payloads.append(bad.get(offset, json.dumps(fields, ensure_ascii=dice.random() < 0.5)))
    kafka.produce(group.topic, payloads, key=b"\0key", headers={"own": b"kept"})
    group.sent, aside = len(payloads), kafka.create_topic()
    keys = {"on_error": "dead_letter", "on_tombstone": "dead_letter", "dead_letter_topic": aside}
    group.write(schema=SCHEMA, include_metadata=True, **keys)
    group.wait_for_group(group.start())

    columns = ", ".join(f'"{name}"' for name in SCHEMA)
    assert database.rows(f"SELECT __kafka_offset, {columns} FROM events ORDER BY 1") == rows
    letters = kafka.messages(aside)
    assert {int(each.headers["penstock.offset"]): each.value for each in letters} == bad
    assert {(each.key, each.headers["own"]) for each in letters} == {(b"\0key", b"kept")}
    assert all(each.headers["penstock.error"] for each in letters)


def test_operations_metadata_and_a_filter(group, penstock, kafka):
    for id, operation in enumerate("crud"):
        kafka.produce(group.topic, [json.dumps({"id": id})], headers={"dbz.op": operation})
    kafka.produce(group.topic, ['{"id": 4, "_gs_op": "u"}'], headers={"dbz.op": "d"})
    kafka.produce(group.topic, ['{"id": 5}', '{"id": 6}'])
    sinks = {"out": PRINTED["out"] | {"num_records_before_stop": 6}}
    result = penstock("run", group.write(sinks, filter="id <> 5", include_metadata=True))

    assert result.returncode == 0, result.stderr
    rows = [json.loads(line) for line in result.stdout.splitlines()]
    assert "".join(row["_gs_op"] for row in rows) == "iiudui"
    places = [(row["id"], row["__kafka_partition"], row["__kafka_offset"]) for row in rows]
    assert places == [(id, 0, id) for id in (0, 1, 2, 3, 4, 6)]
    assert abs(int(rows[0]["__kafka_timestamp"][:4]) - datetime.now().year) <= 1


@pytest.mark.parametrize(
    ("payload", "headers", "reason"),
    [
        ('{"id": "three"}', {}, """in 'id', "three" does not fit int64"""),
        (None, {}, "it has no payload (a tombstone)"),
        ('{"id": 3}', {"dbz.op": "t"}, 'its header dbz.op is "t"'),
    ],
)
def test_a_bad_message_stops_after_those_before_it(
    group, penstock, kafka, payload, headers, reason
):
    before = group.send(3)
    kafka.produce(group.topic, [payload], headers=headers)
    group.send(3)
    result = penstock("run", group.write())

    assert result.returncode == 1
    assert f"topic '{group.topic}', partition 0, offset 3 is bad: {reason}" in result.stderr
    assert (group.ids(), kafka.committed(GROUP, group.topic)) == (before, {0: 3})


@pytest.mark.parametrize(
    ("columns", "keys"),
    [
        ("id", ["0", '{"id": 1}', '{"schema": {}, "payload": {"id": 2}}']),
        ("name", ["a0", '"a1"', '{"name": "a2", "other": 1}']),
        ("name,id", ["a0:0", "a1:1", '{"id": 2, "name": "a2"}']),
    ],
)
def test_a_tombstone_deletes_by_its_key(group, kafka, columns, keys):
    kafka.produce(group.topic, [json.dumps({"id": n, "name": f"a{n}", "n": n}) for n in range(5)])
    for key in keys:
        kafka.produce(group.topic, [None], key=key.encode())
    group.sent = 8
    group.write(
        {"out": table("events", "kept", primary_key=columns)},
        {"kept": sql("SELECT * FROM events WHERE _gs_op = 'd' OR (n < 4 AND n >= 0)", columns)},
        schema={"id": "int64", "name": "string", "n": "int64"},
        primary_key=columns,
        on_tombstone="delete",
    )
    group.wait_for_group(group.start())
    assert group.ids() == [3]


@pytest.mark.parametrize(
    "key", [None, b"x", b"\0\0\0\xff", b"Struct{id=1}", b"{", b'{"other": 1}', b'{"id": null}']
)
def test_a_tombstone_whose_key_names_no_row_is_bad(group, penstock, kafka, key):
    kafka.produce(group.topic, [None], key=key)
    result = penstock("run", group.write(**DELETING))
    assert result.returncode == 1
    assert "offset 0 is bad" in result.stderr


def test_tombstones_can_be_skipped_but_an_empty_message_is_none(group, penstock, kafka):
    kafka.produce(group.topic, ['{"id": 0}', None, '{"id": 1}', None, b"", '{"id": 2}'], key=b"0")
    result = penstock("run", group.write(on_tombstone="skip"))
    assert "offset 4 is bad: it is not a JSON object" in result.stderr
    assert group.ids() == [0, 1]


def test_a_delete_of_a_keyed_row_is_put_aside_only_on_request(group, penstock, kafka):
    kafka.produce(group.topic, ['{"id": 0}', "{", None, "[", '{"id": 1}'], key=b"0")
    group.sent, aside = 5, kafka.create_topic()
    keys = {"primary_key": "id", "on_error": "dead_letter", "dead_letter_topic": aside}
    result = penstock("run", group.write(**keys))
    assert result.returncode == 1
    assert "on_tombstone: delete" in result.stderr
    assert (group.ids(), len(kafka.messages(aside))) == ([0], 1)

    group.write(on_tombstone="dead_letter", **keys)
    group.wait_for_group(group.start())
    assert (group.ids(), len(kafka.messages(aside))) == ([0, 1], 3)


def test_an_offset_stays_before_a_dead_letter_that_is_refused(group, penstock, mock_kafka):
    mock_kafka.produce(group.topic, ["{", '{"id": 1}'])
    group.write(on_error="dead_letter", dead_letter_topic=mock_kafka.create_topic())
    mock_kafka.fail_requests(Api.PRODUCE, KafkaError.TOPIC_AUTHORIZATION_FAILED)
    result = penstock("run", group.file)

    assert result.returncode == 1
    assert "writing to the dead-letter topic" in result.stderr
    assert (group.ids(), mock_kafka.committed(GROUP, group.topic)) == ([], {0: 0})


def test_an_offset_that_the_partition_lacks_stops_the_worker(group, penstock, database, mock_kafka):
    group.write()
    worker = group.start()
    group.send(3)
    group.wait_for_all(worker)
    worker.wait_until(lambda: status(worker)["nodes"]["events"]["progress"]["committed"] == 3)
    assert worker.terminate() == 0
    for _ in range(12):  # More than the mock keeps.
        group.send(1, padding="x" * 600_000)
    result = penstock("run", group.file, "--log-format=plain")
    assert result.returncode == 1
    assert "offset 3 is next, but retention has removed" in result.stderr

    moved = r"""regexp_replace(checkpoint::text, 'unit": 2\M', 'unit": 99', 'g')::jsonb"""
    database.execute(f"UPDATE _penstock_positions SET checkpoint = {moved}")
    result = penstock("run", group.write(group_id="other"))
    assert result.returncode == 1
    assert "offset 100 is next, but the partition ends at offset 15" in result.stderr
    assert group.ids() == [0, 1, 2]


def test_validating_checks_the_topics_and_joins_nothing(group, penstock, kafka):
    assert penstock("validate", group.write()).returncode == 0
    assert kafka.committed(GROUP, group.topic) == {}
    result = penstock("validate", group.write(on_error="dead_letter", dead_letter_topic="absent"))
    assert result.returncode == 1
    assert "the topic 'absent' does not exist" in result.stderr


def shaped(query):
    sinks = {"out": table("events", "shaped", primary_key="id")}
    return {"transforms": {"shaped": sql(query)}, "sinks": sinks}


def source_with(**keys):
    source = {key: value for key, value in topic_source(**keys).items() if value is not None}
    return {"sources": {"events": source}}


@pytest.mark.parametrize(
    ("change", "refusal"),
    [
        ({"job": True}, "a job must end"),
        ({"transforms": {"list": watchlist(sql="SELECT 'a' FROM events")}}, "have no order"),
        ({"sources": {"events": topic_source(), "chain": dataset()}}, "cannot run beside"),
        (
            {"sources": {name: topic_source(group_id="g") for name in ("events", "b")}},
            "its own group",
        ),
        (source_with(schema=None, data_format="json"), "need a `schema`"),
        (source_with(schema=None, schema_id_overrides={"from": 1}), "must be a list"),
        (source_with(schema={"id": "int65"}), "unknown type"),
        (source_with(schema={"__kafka_offset": "int8"}, include_metadata=True), "has a column"),
        (source_with(topic="^events.*"), "is not a topic's name"),
        (source_with(on_error="dead_letter"), "go together"),
        (source_with(on_error="dead_letter", dead_letter_topic="events"), "without end"),
        (source_with(session_timeout="10ms"), "from 1s to 5m"),
        (source_with(on_tombstone="dead_letter"), "no topic for dead letters"),
        (source_with(on_tombstone="delete"), "needs a primary_key"),
        (source_with(**DELETING, filter="n > 1"), "'events' would drop its delete"),
        (
            source_with(**DELETING) | shaped("SELECT id FROM (SELECT * FROM events WHERE n > 1) e"),
            "'shaped' would drop its delete",
        ),
        (
            source_with(**DELETING) | shaped("SELECT id + n AS id FROM events"),
            "cannot delete by 'id'",
        ),
    ],
)
def test_what_cannot_be_right_is_refused(penstock, change, refusal):
    document = {"name": "test", "sinks": {"out": table("events", "events")}} | source_with()
    file = penstock.home / "pipeline.yaml"
    file.write_text(json.dumps(document | change, indent=2))
    result = penstock("validate", "--offline", file)
    assert result.returncode == 2
    assert refusal in result.stderr


@pytest.mark.parametrize(
    ("routes", "is_loop"),
    [
        (["BUS/a BUS/a"], True),
        (["UNSET/a UNSET/a"], True),
        (["KAFKA/a /a"], True),
        (["BUS/a ALIAS/a"], True),
        (["BUS/a OTHER/a"], False),
        (["BUS/a UNSET/a"], False),
        (["BUS/a BUS/b", "BUS/b BUS/c"], False),
        (["BUS/b BUS/c", "BUS/a OTHER/x", "OTHER/x BUS/b"], False),
        (["BUS/b BUS/c", "BUS/c OTHER/x", "OTHER/x ALIAS/b"], True),
    ],
)
def test_a_sink_must_not_feed_itself(penstock, routes, is_loop):
    """Each route is what a source reads and what its sink writes, as SECRET/TOPIC."""
    penstock.secrets |= {
        "BUS": "kafka://127.0.0.1:1,127.0.0.1:2",
        "ALIAS": json.dumps({"type": "kafka", "bootstrapServers": "LOCALHOST:2"}),
        "OTHER": "kafka://127.0.0.1:3",
    }
    document = {"name": "test", "sources": {}, "transforms": {}, "sinks": {}}
    for n, route in enumerate(routes):
        (read_secret, read), (secret, written) = (each.split("/") for each in route.split())
        document["sources"][f"in{n}"] = topic_source(read, secret_name=read_secret)
        document["transforms"][f"t{n}"] = sql(f"SELECT id FROM in{n}")
        sink = {"type": "kafka", "from": f"t{n}", "topic": written}
        document["sinks"][f"out{n}"] = sink | ({"secret_name": secret} if secret else {})
    file = penstock.home / "pipeline.yaml"
    file.write_text(json.dumps(document, indent=2))
    result = penstock("validate", "--offline", file)
    assert result.returncode == (2 if is_loop else 0), result.stderr
    assert ("would feed itself" in result.stderr) == is_loop


def test_a_loop_through_other_addresses_is_found_by_the_topics_id(group, penstock, mock_kafka):
    first, second, _ = mock_kafka.url.removeprefix("kafka://").split(",")
    penstock.secrets |= {"BUS": f"kafka://{first}", "OUT": f"kafka://{second}"}
    sink = {"type": "kafka", "from": "events", "topic": group.topic, "secret_name": "OUT"}
    file = group.write({"out": sink}, primary_key="id")
    group.send(1)
    for verb in ("validate", "run"):
        result = penstock(verb, file)
        assert result.returncode == 1
        assert "would feed itself" in result.stderr
    assert len(mock_kafka.messages(group.topic)) == 1

    with closing(MockKafka()) as other:
        other.create_topic(name=group.topic)
        penstock.secrets["OUT"] = other.url
        group.wait_for_group(group.start())
        assert len(other.messages(group.topic)) == 1


def test_another_topic_of_the_same_name_is_not_resumed(group, penstock, database, mock_kafka):
    group.write()
    before, worker = group.send(2), group.start()
    group.wait_for_all(worker)
    assert worker.terminate() == 0
    with closing(MockKafka()) as other:
        other.create_topic(name=group.topic)
        other.produce(group.topic, [json.dumps({"id": id}) for id in range(10, 15)])
        penstock.secrets["BUS"] = other.url
        result = penstock("run", group.file)
        assert result.returncode == 1
        assert "began on the topic with id" in result.stderr
        assert group.ids() == before

        database.execute("DROP TABLE events")
        group.sent = 5
        group.wait_for_all(group.start("--clear-state"))
        assert group.ids() == list(range(10, 15))
