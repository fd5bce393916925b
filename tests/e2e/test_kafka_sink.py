"""The Kafka sink's messages, topics and secrets. Crashes and reorgs are tested for all sinks."""

import json
import ssl
from contextlib import closing
from urllib.parse import quote

import pytest
from confluent_kafka import KafkaError
from pipelines import dataset, sql

from devtools.gate import Gate
from devtools.kafka import Api, MockKafka
from devtools.kafka_front import Front

PASSWORD = "hunter2/@?é"
# From the tests of Kafka's Java client.
MURMUR2 = {
    "21": -973932308,
    "foobar": -790332482,
    "a-little-bit-long-string": -985981536,
    "abc": 479470107,
}


class Job:
    """Sends the numbered rows of a file to a topic."""

    def __init__(self, penstock, kafka):
        self.penstock, self.kafka, self.topic = penstock, kafka, kafka.topic_name()
        penstock.secrets["KAFKA"] = kafka.url
        self.fill("abcde")

    def fill(self, texts):
        rows = "".join(json.dumps({"id": n, "text": text}) + "\n" for n, text in enumerate(texts))
        (self.penstock.home / "rows.json").write_text(rows)

    def write(self, query="SELECT * FROM input", **keys):
        source = {
            "type": "file",
            "path": "rows.json",
            "format": "json",
            "mode": {"type": "bounded"},
        }
        sink = {"type": "kafka", "from": "shaped", "topic": self.topic, **keys}
        nodes = {"sources": {"input": source}, "transforms": {"shaped": sql(query)}}
        file = self.penstock.home / "pipeline.yaml"
        file.write_text(
            json.dumps({"name": "test", "job": True, **nodes, "sinks": {"out": sink}}, indent=2)
        )
        return file

    def run(self, expect=0, verb="run", env=None, **keys):
        result = self.penstock(verb, self.write(**keys), env=env)
        assert result.returncode == expect, result.stderr
        assert "hunter2" not in result.stdout + result.stderr
        return result.stderr

    def messages(self):
        return self.kafka.messages(self.topic)

    def ids(self):
        return [json.loads(each.value)["id"] for each in self.messages()]


@pytest.fixture
def job(penstock, kafka):
    made = Job(penstock, kafka)
    made.topic = kafka.create_topic(1)
    return made


@pytest.fixture
def lone(penstock):
    """A job whose topic does not exist, on a mock of one broker."""
    with closing(MockKafka(1)) as kafka:
        yield Job(penstock, kafka)


@pytest.fixture
def front(penstock, lone):
    with Front(lone.kafka) as listener:
        listener.user, listener.password = "ada", PASSWORD
        penstock.secrets["KAFKA"] = f"kafka://{listener.address}"
        yield listener


def test_a_message_has_a_key_an_operation_and_the_whole_row(job):
    wide = str(2**256 - 1)
    query = f"""SELECT id, nullif(text, 'a') AS text, to_u256('{wide}') AS wide,
                       CASE id WHEN 0 THEN 'i' WHEN 1 THEN 'u' ELSE 'd' END AS _gs_op FROM input"""
    job.fill(["a", 'b"é', "c"])
    job.run(query=query, primary_key="id, text, wide", data_format="json")
    assert [
        (each.key.decode(), each.headers, json.loads(each.value)) for each in job.messages()
    ] == [
        (
            f"{n}:{text or ''}:{wide}",
            {"dbz.op": header},
            {"id": n, "text": text, "wide": wide, "_gs_op": op},
        )
        for n, text, header, op in [
            (0, None, b"c", "i"),
            (1, 'b"é', b"u", "u"),
            (2, "c", b"d", "d"),
        ]
    ]


def test_keys_go_to_the_partitions_that_java_clients_choose(job, kafka):
    job.topic = kafka.create_topic(7)
    job.fill(MURMUR2)
    job.run(primary_key="text")
    expected = {key: (digest & 0x7FFFFFFF) % 7 for key, digest in MURMUR2.items()}
    assert {each.key.decode(): each.partition for each in job.messages()} == expected


@pytest.mark.parametrize(
    ("keys", "ids"),
    [
        ({}, [2, 3]),
        ({"deduplicate": False, "compression": "gzip"}, [0, 1, 2, 3]),
        ({"batch_size": 2, "compression": "none"}, [0, 1, 2, 3]),
        ({"compression": "zstd"}, [2, 3]),
        ({"compression": "snappy"}, [2, 3]),
    ],
)
def test_a_batch_keeps_only_the_last_row_of_a_key(job, keys, ids):
    job.fill("abab")
    job.run(primary_key="text", **keys)
    assert job.ids() == ids


def test_a_message_that_is_too_large_stops_before_any_of_its_batch_is_sent(job):
    job.fill(["a", "b" * 3000, "c"])
    log = job.run(1, message_max_bytes=3000)
    assert 'the message with the key "1" takes 3160 bytes' in log
    assert "raise 'message_max_bytes'" in log
    assert job.ids() == []
    job.run(message_max_bytes=3160)
    assert job.ids() == [0, 1, 2]


@pytest.mark.parametrize(
    ("api", "code", "remedy"),
    [
        (Api.PRODUCE, KafkaError.MSG_SIZE_TOO_LARGE, "raise the topic's max.message.bytes"),
        (Api.PRODUCE, KafkaError.TOPIC_AUTHORIZATION_FAILED, "ACLs"),
        (Api.INIT_PRODUCER_ID, KafkaError.CLUSTER_AUTHORIZATION_FAILED, "ACLs"),
    ],
)
def test_a_refusal_stops_the_pipeline_and_loses_nothing(job, mock_kafka, api, code, remedy):
    mock_kafka.fail_requests(api, code)
    assert remedy in job.run(1)
    job.run()
    assert job.ids() == [0, 1, 2, 3, 4]


def test_rows_that_arrived_beside_refused_ones_are_still_taken_back(pipeline, penstock, mock_kafka):
    penstock.secrets["KAFKA"], topic = mock_kafka.url, mock_kafka.create_topic(3)

    def start(query):
        sinks = {"out": {"type": "kafka", "from": "shaped", "topic": topic}}
        sources = {"chain": dataset(start_at="latest", poll_interval="20ms")}
        return pipeline.start(sinks, {"shaped": sql(query)}, sources)

    def live():
        last = {each.key.decode(): each.headers["dbz.op"] for each in mock_kafka.messages(topic)}
        return {key for key, operation in last.items() if operation != b"d"}

    run = start("SELECT id FROM chain")
    pipeline.node.mine()
    run.wait_until(lambda: len(live()) == 10)
    mock_kafka.fail_requests(Api.PRODUCE, 0, KafkaError.INVALID_RECORD, KafkaError.INVALID_RECORD)
    pipeline.node.mine()
    assert run.wait() == 1
    assert 10 < len(live()) < 20
    pipeline.fork(1)
    expected = {each.id for each in pipeline.node.transfers(31, pipeline.node.head())}
    start("SELECT id, amount FROM chain").wait_until(lambda: live() == expected)


@pytest.mark.parametrize(
    ("codes", "is_replaced"),
    [
        ([KafkaError.NOT_LEADER_FOR_PARTITION, 0, KafkaError.NOT_ENOUGH_REPLICAS], False),
        # Fatal to an idempotent producer.
        ([0, KafkaError.OUT_OF_ORDER_SEQUENCE_NUMBER], True),
        ([0, KafkaError.UNKNOWN], True),
    ],
)
def test_a_failure_in_the_middle_of_a_batch_leaves_the_rows_in_order(
    job, mock_kafka, codes, is_replaced
):
    job.fill(["a" * 600] * 8)
    mock_kafka.fail_requests(Api.PRODUCE, *codes)
    log = job.run(message_max_bytes=1000)
    assert ("trying again" in log) == is_replaced
    assert job.ids() == list(range(8))


def test_no_message_overtakes_one_that_is_refused_for_now(job, mock_kafka):
    job.topic = mock_kafka.create_topic(2)
    job.fill(["a" * 100] * 30_000)
    mock_kafka.fail_requests(Api.PRODUCE, *[KafkaError.NOT_LEADER_FOR_PARTITION, 0, 0] * 3)
    job.run()
    places = [(each.partition, int(each.key)) for each in job.messages()]
    assert places == sorted(places)
    assert sorted(id for _, id in places) == list(range(30_000))


def test_an_outage_is_reported_and_the_very_request_is_repeated(lone, front, penstock):
    lone.topic = lone.kafka.create_topic(1)
    gate = penstock.enter(Gate(f"kafka://{front.address}"))
    front.advertised_port = int(gate.url.rpartition(":")[2])
    penstock.secrets["KAFKA"] = gate.url
    gate.close()
    assert "cannot reach Kafka at 127.0.0.1" in lone.run(1, "validate")
    gate.is_open = True
    gate.withhold_reply_to(rb"dbz\.op")
    run = penstock.start("run", lone.write(compression="none"))
    run.wait_until(gate.has_withheld.is_set)
    gate.close()
    run.wait_for_log("cannot reach Kafka at 127.0.0.1")
    gate.is_open = True
    assert run.wait() == 0
    # A broker, unlike the mock, drops a repeat that has the same producer and sequence numbers.
    first, repeat = front.produced
    assert first == repeat
    assert first[2:4] == b"\xff\xff", "acks=all"
    assert lone.ids()[:5] == [0, 1, 2, 3, 4]


@pytest.mark.all_only
def test_a_slow_broker_is_reported_and_waited_for(pipeline, penstock, mock_kafka):
    penstock.secrets["KAFKA"], topic = mock_kafka.url, mock_kafka.create_topic(1)
    run = pipeline.start({"out": {"type": "kafka", "from": "chain", "topic": topic}})
    run.wait_until(lambda: len(mock_kafka.messages(topic)) == len(pipeline.all_transfers()))
    mock_kafka.delay_replies(12_000)
    pipeline.node.mine()
    run.wait_for_log("has not confirmed messages within 10 s")
    mock_kafka.delay_replies(0)
    pipeline.node.mine()
    ids = [each.id.encode() for each in pipeline.all_transfers()]
    run.wait_until(lambda: [each.key for each in mock_kafka.messages(topic)] == ids)


def test_a_missing_topic_is_created_but_not_by_validate(lone, front):
    lone.run(verb="validate")
    assert lone.kafka.partitions(lone.topic) == []
    assert "created topic" in lone.run(topic_partitions=5, message_max_bytes=2_000_000)
    assert front.created == [(lone.topic, 5, -1, {"max.message.bytes": "2000000"})]
    assert sorted(lone.ids()) == [0, 1, 2, 3, 4]


def test_a_broker_with_no_admin_api_may_create_the_topic_its_own_way(lone):
    assert f"topic '{lone.topic}' has 4 and is left so" in lone.run(topic_partitions=2)
    assert sorted(lone.ids()) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    "code", [KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError.POLICY_VIOLATION]
)
def test_a_topic_that_may_not_be_created_is_explained(lone, front, code):
    front.creation_error = code
    log = lone.run(1)
    assert "cannot be created: the broker's reason" in log
    assert "create it yourself" in log


@pytest.mark.parametrize(
    ("protocol", "mechanism"),
    [
        ("SSL", None),
        ("SASL_PLAINTEXT", "PLAIN"),
        ("SASL_PLAINTEXT", "SCRAM-SHA-256"),
        ("SASL_SSL", "SCRAM-SHA-512"),
    ],
)
def test_turbos_secret_logs_in(lone, front, penstock, authority, protocol, mechanism):
    folder, context = authority
    front.tls, front.mechanism = context if "SSL" in protocol else None, mechanism
    secret = {"type": "kafka", "bootstrapServers": front.address, "securityProtocol": protocol}
    if mechanism:
        secret |= {
            "saslMechanism": mechanism,
            "saslJaasUsername": "ada",
            "saslJaasPassword": PASSWORD,
        }
    penstock.secrets["BUS"] = json.dumps(secret)
    lone.run(secret_name="BUS", env={"SSL_CERT_FILE": str(folder / "ca.pem")})
    assert lone.ids() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    ("address", "problem"),
    [
        ("ada:hunter2@{front}?ca={ca}", "Invalid username or password"),
        ("{login}@{front}?ca={ca}&mechanism=scram-sha-256", "Unsupported SASL mechanism"),
        ("{login}@{front}", "certificate verify failed"),
        ("{login}@localhost:{port}?ca={ca}", "certificate verify failed"),
        ("{login}@{front}?ca={ca}.missing", "check the PEM files"),
    ],
)
def test_a_refused_login_or_certificate_stops_the_pipeline(
    lone, front, penstock, authority, address, problem
):
    folder, front.tls = authority
    front.mechanism = "PLAIN"
    login = f"ada:{quote(PASSWORD, safe='')}"
    penstock.secrets["KAFKA"] = "kafkas://" + address.format(
        login=login, front=front.address, port=front.port, ca=folder / "ca.pem"
    )
    assert problem in lone.run(1)


def test_a_connection_that_breaks_during_a_login_is_no_refusal(lone, front, penstock):
    front.mechanism, front.logins_to_drop = "PLAIN", 2
    penstock.secrets["KAFKA"] = f"kafka://ada:{quote(PASSWORD, safe='')}@{front.address}"
    lone.run()
    assert (front.logins_to_drop, len(lone.ids())) == (0, 5)


def test_a_client_certificate(lone, front, penstock, authority):
    folder, front.tls = authority
    front.tls.verify_mode = ssl.CERT_REQUIRED
    front.tls.load_verify_locations(folder / "ca.pem")
    files = f"cert={folder.parent}/node.pem&key={folder.parent}/node.key"
    penstock.secrets["KAFKA"] = f"kafkas://{front.address}?{files}"
    lone.run(env={"SSL_CERT_FILE": "", "SSL_CERT_DIR": str(folder)})
    assert len(lone.ids()) == 5


@pytest.mark.parametrize(
    ("value", "problem"),
    [
        ("kafka://a:1,[::1]:2/", None),
        (
            '{"type": "kafka", "bootstrapServers": "SSL://a:1, b:2", "securityProtocol": "ssl"}',
            None,
        ),
        ("kafka://ada:hunter2", "broker 1 of its list is not a host and a port"),
        ("kafka://a:1,b:65536", "broker 2 of its list"),
        ("kafka://ada:hunter2?@a:1", "percent-encode"),
        ("kafka://ada:hunter2%00@a:1", "NUL"),
        ("kafka://hunter2@a:1", "lacks the user or the password"),
        ("kafka://ada:hunter2@a:1?mechanism=GSSAPI", "mechanism is not supported"),
        ("kafka://ada:hunter2@a:1?ca=ca.pem", "does not ask for TLS"),
        ("kafkas://a:1?cert=me.pem", "only one of"),
        ('{"type": "kafka", "saslJaasPassword": "hunter2"}', 'no "bootstrapServers"'),
        ('{"type": "kafka", "bootstrapServers": ["hunter2"]}', "is not a string"),
        ('{"type": "kafka", "bootstrapServers": "a:1", "securityProtocol": "hunter2"}', "SASL_SSL"),
    ],
)
def test_a_secret_is_checked_on_entry(penstock, value, problem):
    result = penstock("secret", "create", "BUS", "--value", value)
    assert (result.returncode == 0) == (problem is None)
    assert (problem or "created the kafka secret") in result.stdout + result.stderr
    assert "hunter2" not in result.stdout + result.stderr


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ({"topic": "a b"}, "cannot be the name of a topic"),
        ({"from": "input"}, "needs a primary_key"),
        ({}, "the secret 'KAFKA' is not set, and sink 'out' has no 'secret_name'"),
    ],
)
def test_mistakes_in_the_file(lone, penstock, keys, problem):
    del penstock.secrets["KAFKA"]
    assert problem in lone.run(2, "validate", **keys)
