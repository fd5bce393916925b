"""Copies of a pipeline that reads the topic of the source `events`."""

import json
import re
import urllib.request

from pipelines import table

GROUP = "penstock.test.events"
PLAIN = {"out": table("events", "events")}


def topic_source(topic="events", **keys):
    usual = {"type": "kafka", "topic": topic, "secret_name": "BUS", "schema": {"id": "int64"}}
    return usual | keys


def holdings(worker):
    """The partitions that it last said it held; None before it has joined."""
    said = re.findall(r"this worker holds (.*)", worker.stderr)
    return {int(each) for each in re.findall(r"\d+", said[-1])} if said else None


def status(worker):
    url = re.search(r"status page at (\S+?)/?\n", worker.stderr)[1]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(url + "/status") as reply:
        document = json.load(reply)
    return document | {"nodes": {node["name"]: node for node in document["nodes"]}}


class Workers:
    def __init__(self, penstock, database, kafka, partitions):
        self.penstock, self.database, self.kafka = penstock, database, kafka
        self.partitions = partitions
        self.topic = kafka.create_topic(partitions)
        self.file = penstock.home / "pipeline.yaml"
        self.sent = 0
        penstock.secrets |= {"DB": database.url, "BUS": kafka.url}

    def write(self, sinks=PLAIN, transforms=None, **keys):
        # A real broker allows no less than 6 s.
        timeout = "2s" if self.kafka.is_mock else "6s"
        source = topic_source(self.topic, session_timeout=timeout, **keys)
        document = {"name": "test", "sources": {"events": source}, "sinks": sinks}
        self.file.write_text(json.dumps(document | {"transforms": transforms or {}}, indent=2))
        return self.file

    def start(self, *flags):
        return self.penstock.start_pipeline(self.file, "--listen=0", *flags)

    def send(self, count, **fields):
        """Numbers the messages, and deals them round the partitions. Returns their ids."""
        ids = range(self.sent, self.sent + count)
        for partition in range(self.partitions):
            values = (json.dumps({"id": id} | fields) for id in ids[partition :: self.partitions])
            self.kafka.produce(self.topic, values, partition=partition)
        self.sent += count
        return list(ids)

    def ids(self, name="events"):
        return [id for (id,) in self.database.rows(f"SELECT id FROM {name} ORDER BY id")]

    def wait_for_all(self, worker):
        distinct = "SELECT count(DISTINCT id) FROM events"
        worker.wait_until(lambda: self.database.value(distinct) == self.sent, "every message")

    def wait_for_group(self, worker, group=GROUP):
        worker.wait_until(
            lambda: sum(self.kafka.committed(group, self.topic).values()) == self.sent,
            "the group's offsets",
        )

    def wait_for_shares(self, *workers):
        def are_shared():
            shares = [holdings(each) for each in workers]
            held = sorted(partition for share in shares for partition in share or ())
            return all(shares) and held == list(range(self.partitions))

        workers[0].wait_until(are_shared, "a share for each worker")
