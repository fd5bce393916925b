"""Each kind of sink that stores or sends rows, behind one interface for the conformance suite.

`sink` gives a node, and `contents` the (id, amount) of the rows that a reader would end up with.
`write` matches the request whose reply confirms rows. `refuse_notes` has the destination reject the
rows whose `note` is long, and gives any keys that the sink needs for that; `take_notes` mends it.
With `transform`, the rows pass through that node first.
"""

import json
import random
from urllib.parse import urlsplit

import duckdb
import pytest
from pipelines import handler, s3_sink, script, throttle

from devtools.gate import Gate
from devtools.kafka import MockKafka
from devtools.kafka_front import Front
from devtools.receiver import Answer, Receiver
from devtools.registry import Registry


class Postgres:
    write = rb"COMMIT"

    def __init__(self, request, penstock):
        self._database = request.getfixturevalue("database")
        self.gate = penstock.enter(Gate(self._database.url))
        penstock.secrets["OUT"] = self.gate.url

    def sink(self, name):
        return {"type": "postgres", "schema": "public", "table": name, "secret_name": "OUT"}

    def contents(self, name, key):
        return sorted(self._database.rows(f"SELECT id, amount FROM {name}"))

    def refuse_notes(self, name, key):
        self._database.execute(
            f"""CREATE TABLE {name} (id text, address text, amount numeric, PRIMARY KEY ({key}),
                                     note text CONSTRAINT short CHECK (note = ''))"""
        )
        return {}

    def take_notes(self, name):
        self._database.execute(f"ALTER TABLE {name} DROP CONSTRAINT short")


class BehindScript(Postgres):
    """Each time, it answers differently in a column that the table stores."""

    def transform(self, source):
        code = "(data) => ({...data, roll: Math.random()})"
        schema = {"id": "string", "address": "string", "amount": "uint256", "note": "string"}
        return script(code, source, schema=schema | {"roll": "float64"}, parallelism=2)

    def refuse_notes(self, name, key):
        super().refuse_notes(name, key)
        self._database.execute(f"ALTER TABLE {name} ADD roll float8")
        return {}


class BehindHandler(BehindScript):
    def __init__(self, request, penstock):
        super().__init__(request, penstock)
        self._service = penstock.enter(Receiver())
        self._service.answer = lambda request: Answer.of_json(
            [row | {"roll": random.random()} for row in request.rows]
        )

    def transform(self, source):
        return handler(
            self._service.url, source, schema_override={"roll": "Float64"}, parallelism=3
        )


class BehindThrottle(Postgres):
    def transform(self, source):
        return throttle(200, "2ms", source)


class ClickHouse:
    write = rb"INSERT"

    def __init__(self, request, penstock):
        self._database = request.getfixturevalue("clickhouse")
        self.gate = penstock.enter(Gate(self._database.url))
        penstock.secrets["OUT"] = self.gate.url

    def sink(self, name):
        return {"type": "clickhouse", "table": name, "secret_name": "OUT"}

    def contents(self, name, key):
        if not self._database.has_table(name):
            return []
        return sorted(self._database.rows(f"SELECT id, amount FROM {name} FINAL"))

    def refuse_notes(self, name, key):
        return {"schema_override": {"note": "FixedString(1)"}}

    def take_notes(self, name):
        self._database.execute(f"ALTER TABLE {name} MODIFY COLUMN note String")


class Webhook:
    """Its reader drops a request whose idempotency key it has seen, and is then strict."""

    write = rb"POST "

    def __init__(self, request, penstock):
        self._receiver = penstock.enter(Receiver())
        self.gate = penstock.enter(Gate(self._receiver.url))

    def sink(self, name):
        return {"type": "webhook", "url": f"{self.gate.url}/{name}"}

    def refuse_notes(self, name, key):
        def answer(request):
            return Answer(422 if any(row["note"] for row in request.rows) else 200)

        self._receiver.answer = answer
        return {}

    def take_notes(self, name):
        self._receiver.answer = lambda _: Answer()

    def contents(self, name, key):
        bodies, table, live = {}, {}, {}
        for request in list(self._receiver.requests):
            if request.answer is None or request.answer.status != 200:
                continue
            label = request.headers["Idempotency-Key"]
            if request.path != f"/{name}" or label in bodies:
                assert bodies.get(label, request.body) == request.body
                continue
            bodies[label] = request.body
            for row in request.rows:
                if row.pop("_gs_op") == "d":
                    assert live.pop(row["id"]) == row, "a delete repeats the whole row"
                    table.pop(row[key], None)
                    continue
                is_restored = row[key] not in table and key != "id"
                assert row["id"] not in live or is_restored, "doubled"
                live[row["id"]] = table[row[key]] = row
        return sorted((row["id"], int(row["amount"])) for row in table.values())


class WebhookWithoutDisk(Webhook):
    """Its state is in Postgres, and each start has an empty disk."""

    def __init__(self, request, penstock):
        super().__init__(request, penstock)
        request.getfixturevalue("pipeline").top_keys["state_secret_name"] = "DB"


class Kafka:
    """Its reader keeps each key's last message, as compaction does."""

    write = rb"dbz\.op"
    decode = staticmethod(json.loads)

    def __init__(self, request, penstock):
        self._kafka = MockKafka(1)
        request.addfinalizer(self._kafka.close)
        # The broker names the gate as its address, and the reader goes round it.
        front = penstock.enter(Front(self._kafka))
        self.gate = penstock.enter(Gate(f"kafka://{front.address}"))
        front.advertised_port = urlsplit(self.gate.url).port
        penstock.secrets["OUT"] = self.gate.url

    def sink(self, name):
        # Enough partitions for the mock to keep every message, and plain text for `write` to match.
        keys = {"topic": name, "topic_partitions": 16, "compression": "none"}
        return {"type": "kafka", "secret_name": "OUT", **keys}

    def refuse_notes(self, name, key):
        return {"message_max_bytes": 2000}

    def take_notes(self, name):
        """The sink's limit is all that refused them."""

    def contents(self, name, key):
        table, partitions = {}, {}
        for message in self._kafka.messages(name):
            row = self.decode(message.value)
            assert message.key.decode() == row[key]
            assert partitions.setdefault(message.key, message.partition) == message.partition
            if message.headers["dbz.op"] == b"d":
                table.pop(message.key, None)
            else:
                table[message.key] = row
        return sorted((row["id"], int(row["amount"])) for row in table.values())


class KafkaWithAvro(Kafka):
    def __init__(self, request, penstock):
        super().__init__(request, penstock)
        registry = penstock.enter(Registry())
        self.decode = registry.decode
        penstock.secrets["OUT"] += f"?registry={registry.url}"


class S3:
    """It gets rows that are not final too. DuckDB reads them in order, and is strict."""

    write = rb"PUT /"

    def __init__(self, request, penstock):
        self._bucket = request.getfixturevalue("bucket")
        self._copies = request.getfixturevalue("tmp_path")
        self.gate = penstock.enter(Gate(self._bucket.server.url))

    def sink(self, name):
        keys = {"emit": "latest", "batch_flush_interval": "50ms"}
        return s3_sink(self._bucket, prefix=name, endpoint=self.gate.url, **keys)

    def refuse_notes(self, name, key):
        pytest.skip("a bucket rejects no row that it would take later")

    def contents(self, name, key):
        files = [str(file) for file in self._bucket.copy_to(self._copies, f"{name}/")]
        query = f"""SELECT {key}, id, amount, _gs_op
                    FROM read_parquet(?, filename = true, file_row_number = true)
                    ORDER BY filename, file_row_number"""
        table, live = {}, set()
        for value, id, amount, operation in (
            duckdb.execute(query, [files]).fetchall() if files else ()
        ):
            if operation == "d":
                live.remove(id)
                table.pop(value, None)
                continue
            assert id not in live or (value not in table and key != "id"), "doubled"
            live.add(id)
            table[value] = (id, int(amount))
        return sorted(table.values())
