"""Kafka for tests: librdkafka's mock cluster on loopback, or a cluster of your own."""

import ctypes
import os
import secrets
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from ctypes import c_char_p, c_int, c_void_p
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Producer, TopicPartition
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from devtools.waiting import PATIENCE_SECONDS, wait_until


class Api(IntEnum):
    """The kinds of request, by their number in Kafka's protocol."""

    PRODUCE = 0
    FETCH = 1
    LIST_OFFSETS = 2
    METADATA = 3
    OFFSET_COMMIT = 8
    OFFSET_FETCH = 9
    JOIN_GROUP = 11
    HEARTBEAT = 12
    SYNC_GROUP = 14
    SASL_HANDSHAKE = 17
    API_VERSIONS = 18
    CREATE_TOPICS = 19
    INIT_PRODUCER_ID = 22
    SASL_AUTHENTICATE = 36


@dataclass(frozen=True)
class Message:
    partition: int
    offset: int
    key: bytes | None
    value: bytes | None
    headers: dict[str, bytes]


class Kafka:
    """A cluster. `url` is the value of its secret."""

    is_mock = False

    def __init__(self, url: str) -> None:
        self.url = url
        self._settings = _settings_of(url)
        self._topics: list[str] = []
        self._producer: Producer | None = None

    def close(self) -> None:
        if self._topics:
            admin = AdminClient(self._settings)
            for deletion in admin.delete_topics(self._topics).values():
                deletion.exception()

    def topic_name(self) -> str:
        """One that no topic has yet. Such a topic is deleted at the end."""
        self._topics.append(f"penstock-test-{secrets.token_hex(6)}")
        return self._topics[-1]

    def create_topic(self, partitions: int = 1) -> str:
        name, admin = self.topic_name(), AdminClient(self._settings)
        admin.create_topics([NewTopic(name, partitions)])[name].result()
        wait_until(lambda: self.partitions(name))
        return name

    def partitions(self, topic: str) -> list[int]:
        """Empty if there is no such topic."""
        with closing(self._consumer()) as consumer:
            return _partitions(consumer, topic)

    def produce(
        self,
        topic: str,
        values: Iterable[bytes | str | None],
        *,
        partition: int | None = None,
        key: bytes | str | None = None,
        headers: Mapping[str, bytes | str] | None = None,
    ) -> None:
        """Returns once all are stored. With no partition and no key, they are spread at random."""
        if self._producer is None:
            spread = {"sticky.partitioning.linger.ms": 0, "partitioner": "murmur2_random"}
            self._producer = Producer(self._settings | spread | {"enable.idempotence": True})
        errors: list[object] = []
        options: dict[str, Any] = {"key": key, "headers": dict(headers or {})}
        options["on_delivery"] = lambda error, _: errors.append(error) if error else None
        if partition is not None:
            options["partition"] = partition
        for count, value in enumerate(values, 1):
            self._producer.produce(topic, value, **options)
            if count % 50_000 == 0:
                self._producer.flush(PATIENCE_SECONDS)
        if self._producer.flush(PATIENCE_SECONDS) or errors:
            raise RuntimeError(f"not all messages were stored: {errors[:1]}")

    def messages(self, topic: str) -> list[Message]:
        """All that the topic holds now, by partition and then offset."""
        found = []
        with closing(self._consumer()) as consumer:
            unread = set(_partitions(consumer, topic))
            consumer.assign([TopicPartition(topic, each, OFFSET_BEGINNING) for each in unread])
            while unread:
                each: Any = consumer.poll(PATIENCE_SECONDS)
                if each is None:
                    raise TimeoutError(f"partitions {unread} of {topic} did not answer")
                if not each.error():
                    place, headers = (each.partition(), each.offset()), dict(each.headers() or [])
                    found.append(Message(*place, each.key(), each.value(), headers))
                elif each.error().code() == KafkaError._PARTITION_EOF:
                    unread.discard(each.partition())
        return sorted(found, key=lambda each: (each.partition, each.offset))

    def committed(self, group: str, topic: str) -> dict[int, int]:
        """The group's next offset in each partition for which it has one."""
        with closing(self._consumer(group)) as consumer:
            asked = [TopicPartition(topic, each) for each in _partitions(consumer, topic)]
            offsets = consumer.committed(asked, PATIENCE_SECONDS)
        return {each.partition: each.offset for each in offsets if each.offset >= 0}

    def _consumer(self, group: str = "penstock-test-reader") -> Consumer:
        reading = {"enable.auto.commit": False, "enable.partition.eof": True}
        return Consumer(self._settings | reading | {"group.id": group, "fetch.wait.max.ms": 10})


class MockKafka(Kafka):
    """Brokers are numbered from 1. Each partition keeps only its last 5 MiB."""

    is_mock = True

    def __init__(self, brokers: int = 3) -> None:
        self.brokers = range(1, brokers + 1)
        self._library = ctypes.CDLL(str(Path(sys.prefix) / "lib" / "librdkafka.so.1"))
        for name in ("conf_new", "new", "mock_cluster_new"):
            getattr(self._library, f"rd_kafka_{name}").restype = c_void_p
        self._library.rd_kafka_mock_cluster_bootstraps.restype = c_char_p
        conf = c_void_p(self._library.rd_kafka_conf_new())
        self._library.rd_kafka_conf_set(conf, b"log_level", b"0", None, ctypes.c_size_t(0))
        self._handle = c_void_p(self._library.rd_kafka_new(0, conf, None, ctypes.c_size_t(0)))
        self._cluster = c_void_p(self._library.rd_kafka_mock_cluster_new(self._handle, brokers))
        super().__init__(f"kafka://{self.call('cluster_bootstraps').decode()}")
        self.call("group_initial_rebalance_delay_ms", 0)

    def close(self) -> None:
        self._producer = None
        self.call("cluster_destroy")
        self._library.rd_kafka_destroy(self._handle)

    def call(self, function: str, *arguments: object) -> Any:
        """Calls rd_kafka_mock_`function` of rdkafka_mock.h on this cluster."""
        return getattr(self._library, f"rd_kafka_mock_{function}")(self._cluster, *arguments)

    def create_topic(self, partitions: int = 1, name: str | None = None) -> str:
        name = name or self.topic_name()
        if self.call("topic_create", name.encode(), partitions, len(self.brokers)):
            raise RuntimeError(f"cannot create {name}")
        return name

    def take_down(self, *brokers: int) -> None:
        """All of them, if none is named; likewise below."""
        for broker in brokers or self.brokers:
            self.call("broker_set_down", broker)

    def bring_up(self, *brokers: int) -> None:
        for broker in brokers or self.brokers:
            self.call("broker_set_up", broker)

    def delay_replies(self, milliseconds: int, *brokers: int) -> None:
        for broker in brokers or self.brokers:
            self.call("broker_set_rtt", broker, milliseconds)

    def fail_requests(self, api: Api, *codes: int) -> None:
        """The next requests of this kind get these KafkaError codes, one each; 0 serves one."""
        errors = (c_int * len(codes))(*codes)
        self.call("push_request_errors_array", int(api), ctypes.c_size_t(len(codes)), errors)


@contextmanager
def open_kafka(brokers: int = 3) -> Iterator[Kafka]:
    """The cluster whose kafka:// address is in PENSTOCK_TEST_KAFKA, or else a mock."""
    url = os.environ.get("PENSTOCK_TEST_KAFKA")
    with closing(Kafka(url) if url else MockKafka(brokers)) as cluster:
        yield cluster


def _partitions(consumer: Consumer, topic: str) -> list[int]:
    return sorted(consumer.list_topics(topic, PATIENCE_SECONDS).topics[topic].partitions)


def _settings_of(url: str) -> dict[str, Any]:
    scheme, _, rest = url.partition("://")
    rest, _, query = rest.partition("?")
    login, _, brokers = rest.rpartition("@")
    options = dict(parse_qsl(query))
    protocol = ("sasl_" if login else "") + ("ssl" if scheme == "kafkas" else "plaintext")
    settings = {"bootstrap.servers": brokers, "security.protocol": protocol, "log_level": 0}
    if login:
        user, _, password = login.partition(":")
        settings |= {"sasl.username": unquote(user), "sasl.password": unquote(password)}
        settings["sasl.mechanism"] = options.get("mechanism", "PLAIN").upper()
    for option, name in (("ca", "ca"), ("cert", "certificate"), ("key", "key")):
        if option in options:
            settings[f"ssl.{name}.location"] = options[option]
    return settings
