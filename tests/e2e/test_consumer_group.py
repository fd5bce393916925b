"""Copies of a pipeline share a topic's partitions."""

import json
import os
import signal
import threading
from contextlib import contextmanager

import pytest
from pipelines import sql, table, watchlist
from workers import GROUP, PLAIN, Workers, holdings, status, topic_source

from devtools.receiver import Answer, Receiver


@contextmanager
def steady_messages(group):
    done = threading.Event()

    def send():
        while not done.wait(0.05):
            group.send(24, owner="ann")

    thread = threading.Thread(target=send)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def hook(receiver):
    return {"hook": {"type": "webhook", "from": "events", "url": receiver.url}}


def test_workers_that_come_and_go_write_each_message_once_and_share_watchlists(
    penstock, database, kafka
):
    group = Workers(penstock, database, kafka, partitions=3)
    sinks, transforms = dict(PLAIN), {}
    for name, keys in {"cached": {"cache": True}, "uncached": {}}.items():
        transforms[f"{name}_list"] = watchlist(backend_entity_name=name, **keys)
        check = f"dynamic_table_check('{name}_list', owner)"
        transforms[f"{name}_rows"] = sql(f"SELECT id FROM events WHERE {check}")
        sinks[name] = table(f"by_{name}", f"{name}_rows")
    group.write(sinks, transforms, schema={"id": "int64", "owner": "string"})

    with steady_messages(group):
        killed, frozen, steady = (penstock.start("run", group.file, "--listen=0") for _ in range(3))
        group.wait_for_shares(killed, frozen, steady)
        killed.kill()
        group.wait_for_shares(frozen, steady)
        os.kill(frozen.pid, signal.SIGSTOP)
        group.wait_for_shares(steady)
        os.kill(frozen.pid, signal.SIGCONT)
        added = group.start()
        workers = [frozen, steady, added]
        group.wait_for_shares(*workers)
    group.wait_for_group(steady)
    assert group.ids() == list(range(group.sent))
    assert group.ids("by_cached") == group.ids("by_uncached") == []

    for name in ("cached", "uncached"):
        database.execute(f"INSERT INTO streamling.{name} (value) VALUES ('bob')")
    for each in workers:
        each.wait_until(lambda each=each: status(each)["nodes"]["cached_list"]["keys"] == 1)
    watched = group.send(30, owner="bob")
    group.send(30, owner="ann")
    group.wait_for_group(steady)
    assert group.ids("by_cached") == group.ids("by_uncached") == watched
    assert group.ids() == list(range(group.sent))
    assert [each.terminate() for each in workers] == [0, 0, 0]


def test_a_frozen_worker_cannot_commit_the_rows_that_it_held(penstock, database, kafka):
    group = Workers(penstock, database, kafka, partitions=1)
    group.write({"out": table("events", "events", batch_flush_interval="1h")})
    frozen = group.start()
    group.send(10)
    frozen.wait_until(lambda: status(frozen)["nodes"]["events"]["rows"] == 10)
    frozen.wait_until(lambda: status(frozen)["nodes"]["events"]["progress"]["lag"] == 10)
    os.kill(frozen.pid, signal.SIGSTOP)

    # The heir holds its rows too, so that only the takeover stands in the old worker's way.
    heir = group.start()
    heir.wait_until(lambda: status(heir)["nodes"]["events"]["rows"] == 10)
    os.kill(frozen.pid, signal.SIGCONT)
    frozen.wait_until(lambda: holdings(frozen) == set())
    assert group.ids() == []
    assert "another worker has taken it over" in frozen.stderr
    assert status(frozen)["state"] == "running"

    assert [frozen.terminate(), heir.terminate()] == [0, 0]
    assert group.ids() == list(range(10))


def test_postgres_outranks_the_group_and_other_sinks_follow_the_group(penstock, database, kafka):
    group = Workers(penstock, database, kafka, partitions=2)
    receiver = penstock.enter(Receiver())

    def run(sinks, group_id=GROUP):
        group.write(sinks, group_id=group_id)
        worker = group.start()
        ids = group.send(2500)  # Enough for a sink that is behind to get its own reader.
        group.wait_for_group(worker, group_id)
        assert worker.terminate() == 0
        return ids

    def received():
        ids = sorted(row["id"] for row in receiver.rows)
        receiver.requests.clear()
        return ids

    run(PLAIN)
    run({"none": {"type": "blackhole", "from": "events"}})
    assert run(PLAIN | hook(receiver)) == received()
    assert group.ids() == list(range(7500))

    run(PLAIN | hook(receiver), group_id="behind")
    assert group.ids() == received() == list(range(10_000))


def test_a_webhook_that_is_away_misses_nothing_through_rebalances(penstock, database, kafka):
    group = Workers(penstock, database, kafka, partitions=2)
    receiver = penstock.enter(Receiver())
    group.write(PLAIN | hook(receiver))
    first = group.start()
    group.send(10)
    group.wait_for_group(first)
    second = group.start()
    group.wait_for_shares(first, second)

    receiver.answer = lambda _: Answer(503)
    group.send(10)
    group.wait_for_all(first)
    first.wait_until(lambda: status(first)["state"] == "degraded")
    first.wait_until(lambda: status(first)["nodes"]["events"]["progress"]["lag"] == 5)
    assert kafka.committed(GROUP, group.topic) == {0: 5, 1: 5}
    first.kill()
    receiver.answer = lambda _: Answer()
    group.wait_for_group(second)

    assert group.ids() == sorted(row["id"] for row in receiver.rows) == list(range(20))
    second.wait_until(lambda: status(second)["nodes"]["events"]["progress"]["lag"] == 0)
    assert status(second)["nodes"]["hook"]["rows"] == 10


@pytest.mark.all_only
def test_clearing_starts_over_but_not_beside_another_worker(penstock, database, kafka):
    group = Workers(penstock, database, kafka, partitions=2)
    group.write(starting_offsets="latest")
    group.send(4)
    worker = group.start()
    assert kafka.committed(GROUP, group.topic) == {0: 2, 1: 2}
    refused = penstock("run", group.file, "--clear-state")
    assert refused.returncode == 1
    assert "other workers are in its group" in refused.stderr
    later = group.send(4)
    group.wait_for_group(worker)
    assert (worker.terminate(), group.ids()) == (0, later)

    database.execute("DROP TABLE events")
    group.write()
    group.wait_for_all(group.start("--clear-state"))
    assert group.ids() == list(range(8))


@pytest.mark.parametrize("emptying", ["TRUNCATE", "DROP TABLE"])
def test_an_emptied_table_is_filled_again(penstock, database, kafka, emptying):
    group = Workers(penstock, database, kafka, partitions=2)
    group.write()
    group.send(4)
    worker = group.start()
    group.wait_for_group(worker)
    if emptying == "DROP TABLE":
        worker.terminate()
    database.execute(f"{emptying} events")
    group.send(2)
    group.wait_for_all(group.start() if emptying == "DROP TABLE" else worker)
    assert group.ids() == list(range(6))


@pytest.mark.all_only
def test_a_worker_outlasts_its_brokers(penstock, database, mock_kafka):
    group = Workers(penstock, database, mock_kafka, partitions=2)
    group.write()
    worker = group.start()
    group.send(10)
    group.wait_for_all(worker)
    mock_kafka.take_down()
    worker.wait_until(lambda: status(worker)["state"] == "degraded")
    mock_kafka.bring_up()
    group.send(10)
    group.wait_for_group(worker)
    worker.wait_until(lambda: status(worker)["state"] == "running")
    mock_kafka.take_down()
    assert (worker.terminate(), group.ids()) == (0, list(range(20)))


def test_two_topics_feed_one_sink_with_several_writers(penstock, database, kafka):
    group = Workers(penstock, database, kafka, partitions=2)
    other = kafka.create_topic()
    both = sql("SELECT id FROM events UNION ALL SELECT id FROM more")
    sinks = {"out": table("events", "both_topics", parallelism=3, batch_size=70)}
    document = json.loads(group.write(sinks, {"both_topics": both}).read_text())
    document["sources"]["more"] = topic_source(other, batch_size=50)
    group.file.write_text(json.dumps(document))
    group.send(500)
    kafka.produce(other, (json.dumps({"id": id}) for id in range(500, 1000)))
    worker = group.start()
    group.wait_for_group(worker)
    worker.wait_until(lambda: kafka.committed("penstock.test.more", other) == {0: 500})

    assert (worker.terminate(), group.ids()) == (0, list(range(1000)))


def test_a_renamed_source_may_not_double_a_keyless_table(penstock, database, kafka):
    group = Workers(penstock, database, kafka, partitions=1)
    file = group.write()
    group.send(3)
    worker = group.start()
    group.wait_for_all(worker)
    assert worker.terminate() == 0

    file.write_text(
        file.read_text()
        .replace('"events": {', '"news": {')
        .replace('"from": "events"', '"from": "news"')
    )
    refused = penstock("run", file)
    assert (refused.returncode, group.ids()) == (1, [0, 1, 2])
    assert "name it back" in refused.stderr


def test_a_frozen_worker_sends_no_rows_after_its_heirs(penstock, database, kafka):
    receiver = penstock.enter(Receiver())
    group = Workers(penstock, database, kafka, partitions=1)
    sink = {"type": "webhook", "from": "events", "url": receiver.url}
    group.write({"hook": sink | {"batch_flush_interval": "1h"}})
    frozen = group.start()
    group.send(1)
    frozen.wait_until(lambda: status(frozen)["nodes"]["events"]["rows"] == 1)
    os.kill(frozen.pid, signal.SIGSTOP)

    group.write({"hook": sink})
    heir = group.start()
    group.send(1)
    heir.wait_until(lambda: len(receiver.rows) == 2)
    os.kill(frozen.pid, signal.SIGCONT)
    frozen.wait_for_log("has not confirmed lately")
    assert [row["id"] for row in receiver.rows] == [0, 1]


def test_a_database_that_went_back_repeats_nothing_to_other_sinks(penstock, database, kafka):
    receiver = penstock.enter(Receiver())
    group = Workers(penstock, database, kafka, partitions=1)
    group.write(
        {
            "out": table("events", "events"),
            "hook": {"type": "webhook", "from": "events", "url": receiver.url},
        }
    )
    worker = group.start()
    group.send(20)
    group.wait_for_group(worker)
    database.execute("UPDATE _penstock_positions SET sequence = sequence - 1")
    group.send(1)
    group.wait_for_group(worker)
    assert "resumes from what is stored" in worker.stderr
    assert group.ids() == list(range(21))
    assert [row["id"] for row in receiver.rows if row["id"] < 20] == list(range(20))
