"""ws:// and wss:// endpoints. A subscription only says when to ask, whatever it says."""

import base64
import time
from http import HTTPStatus

import pytest
from pipelines import EveryDataset, dataset, table

from devtools.provider import Provider
from devtools.socket_front import SocketFront

OUT = {"out": table(primary_key="id")}
ONLY_ON_NEWS = {"chain": dataset(poll_interval="1h")}


def front_for(pipeline, kind=Provider, **options):
    provider = pipeline.penstock.enter(kind(pipeline.node))
    front = pipeline.penstock.enter(SocketFront(provider, **options))
    pipeline.penstock.endpoints["matic"] = front.url + "/s3cretkey"
    return front


def expect_the_chain(pipeline, run):
    expected = pipeline.all_transfers()
    run.wait_until(lambda: pipeline.database.transfers("transfers") == expected, "the chain's rows")


def follow(pipeline, front, sources=None):
    run = pipeline.start(OUT, sources=sources)
    expect_the_chain(pipeline, run)
    run.wait_until(lambda: front.subscriptions, "a subscription")
    return run


def test_every_dataset_is_read_through_reorgs(penstock, database, devnet):
    pipeline = EveryDataset(penstock, database, devnet("--blocks=100", "--transfers-per-block=20"))
    front_for(pipeline)
    run = pipeline.follow()
    for depth in (1, 3):
        pipeline.tables_once_level(run)
        pipeline.fork(depth)
    pipeline.tables_once_level(run)


def test_an_announcement_brings_its_block_for_three_calls_and_a_poll(pipeline):
    front = front_for(pipeline)
    run = follow(pipeline, front, ONLY_ON_NEWS)
    front.provider.calls.clear()
    for _ in range(5):
        pipeline.node.mine()
        expect_the_chain(pipeline, run)
    headers = front.provider.calls.pop("eth_getBlockByNumber")
    assert front.provider.calls == {"eth_getLogs": 5, "eth_getBlockReceipts": 5}
    assert headers <= 10
    pipeline.node.reorg(2)
    expect_the_chain(pipeline, run)
    pipeline.node.mine(7)
    expect_the_chain(pipeline, run)


def test_a_block_takes_one_round_trip(pipeline):
    front = front_for(pipeline)
    run = follow(pipeline, front, ONLY_ON_NEWS)
    front.provider.delay, front.provider.most_in_flight = 1, 0
    pipeline.node.mine()
    expect_the_chain(pipeline, run)
    assert front.provider.most_in_flight == 3


def test_a_reader_that_falls_behind_its_announcements_misses_nothing(pipeline):
    front = front_for(pipeline)
    run = follow(pipeline, front)
    front.provider.delay = 0.08
    for step in range(40):
        pipeline.fork(2) if step % 9 == 8 else pipeline.node.mine()
        time.sleep(0.04)
    expect_the_chain(pipeline, run)


def in_swapped_pairs():
    held = []

    def tell(head):
        held.append(head)
        return held[:-3:-1] if len(held) % 2 == 0 else []

    return tell


@pytest.mark.parametrize(
    "tell",
    [
        pytest.param(lambda _: [], id="silent"),
        pytest.param(lambda head: [head] * 3, id="repeated"),
        pytest.param(in_swapped_pairs(), id="out of order"),
        pytest.param(lambda head: [head | {"hash": "0x" + "ab" * 32}], id="another hash"),
        pytest.param(lambda head: [head | {"number": hex(10**9)}], id="far ahead"),
        pytest.param(lambda head: [head | {"logsBloom": "0x" + "00" * 256}], id="no bloom"),
        pytest.param(lambda head: [head | {"timestamp": "0x1"}], id="another time"),
        pytest.param(lambda head: [None, "0x1", {}, head | {"hash": '"]'}], id="malformed"),
    ],
)
def test_a_subscription_that_misleads_changes_no_row(pipeline, tell):
    front = front_for(pipeline)
    run = follow(pipeline, front)
    pipeline.node.mine()
    expect_the_chain(pipeline, run)
    front.tell = tell
    for change in (pipeline.node.mine, pipeline.node.mine, lambda: pipeline.fork(2)):
        change()
        expect_the_chain(pipeline, run)


def test_an_announced_block_whose_logs_are_late_or_missing_is_still_proven(pipeline):
    front = front_for(pipeline)
    run = follow(pipeline, front, ONLY_ON_NEWS)
    for habit in ("late-logs=300ms", "log-hole=32-32"):
        pipeline.node.set_habits(habit)
        pipeline.node.mine()
        expect_the_chain(pipeline, run)


class Trailing(Provider):
    """Names the block before its head as the latest, for so many polls."""

    polls = 0

    def answer(self, body):
        if b'"latest"' in body and self.polls > 0:
            self.polls -= 1
            body = body.replace(b"latest", hex(self.upstream.head() - 1).encode())
        return super().answer(body)


def test_a_node_that_trails_its_announcement_is_not_asked_for_the_block_at_each_poll(pipeline):
    front = front_for(pipeline, Trailing)
    run = follow(pipeline, front)
    front.provider.calls.clear()

    def tell(head):
        told.append(head)
        return [head]

    told, front.tell, front.provider.polls = [], tell, 6
    pipeline.node.mine()
    expect_the_chain(pipeline, run)
    time.sleep(3)
    assert told and front.provider.calls["eth_getBlockReceipts"] <= 2
    assert front.subscriptions == 1


@pytest.mark.parametrize("fault", ["dropped", "silent"])
def test_it_subscribes_again(pipeline, fault):
    front = front_for(pipeline)
    run = follow(pipeline, front, ONLY_ON_NEWS if fault == "dropped" else None)
    if fault == "dropped":
        front.cut_all()
    else:
        front.tell = lambda _: []
    pipeline.node.mine()
    run.wait_until(lambda: front.subscriptions == 2, "another subscription")
    front.tell = lambda head: [head]
    pipeline.node.mine()
    expect_the_chain(pipeline, run)
    assert "warning" not in run.stderr


def test_it_answers_pings(pipeline):
    front = front_for(pipeline, ping_interval=0.1, ping_timeout=3)
    run = follow(pipeline, front, ONLY_ON_NEWS)
    time.sleep(4)
    pipeline.node.mine()
    expect_the_chain(pipeline, run)
    assert front.subscriptions == 1


def test_a_stray_reply_is_not_taken_for_the_next(pipeline):
    front, replies = front_for(pipeline), [b"[]"]

    def with_an_old_one(reply):
        replies.append(reply)
        return replies[-2:] if len(replies) % 5 == 0 else [reply]

    front.replies_to = with_an_old_one
    pipeline.run_job(OUT, sources={"chain": dataset(fetch_batch_size=2)})
    assert pipeline.database.transfers("transfers") == pipeline.all_transfers()


def test_a_request_that_gets_no_reply_times_out(pipeline):
    front = front_for(pipeline)
    run = follow(pipeline, front, {"chain": dataset(request_timeout="300ms")})
    front.replies_to = lambda _: []
    run.wait_for_log("no complete reply within 300 ms")
    front.replies_to = lambda reply: [reply]
    pipeline.node.mine()
    expect_the_chain(pipeline, run)


def test_wss_needs_a_trusted_certificate_and_sends_the_login(pipeline, penstock, authority):
    folder, context = authority
    front = front_for(pipeline, tls=context)
    penstock.endpoints["matic"] = front.url.replace("//", "//joe:s3cret@") + "/s3cretkey"
    file = pipeline.write(OUT, job=True)
    refused = penstock("run", file)
    assert refused.returncode == 1 and "certificate is not trusted" in refused.stderr
    env = {"SSL_CERT_FILE": str(folder / "ca.pem"), "PENSTOCK_HEADERS_MATIC": "X-Key: s3cret"}
    done = penstock("run", file, env=env)
    assert done.returncode == 0 and "s3cret" not in refused.stderr + done.stderr
    assert pipeline.database.transfers("transfers") == pipeline.all_transfers()
    asked = front.handshakes[-1]
    assert (asked.path, asked.headers["X-Key"]) == ("/s3cretkey", "s3cret")
    assert asked.headers["Authorization"] == "Basic " + base64.b64encode(b"joe:s3cret").decode()


def test_a_refused_handshake_is_explained(pipeline, penstock):
    front = front_for(pipeline)
    front.refusal = HTTPStatus.UNAUTHORIZED
    message = pipeline.run_job(OUT, expect=1).stderr
    assert "denies access" in message and "s3cret" not in message
    penstock.endpoints["matic"] = pipeline.node.url.replace("http", "ws")
    result = penstock("validate", pipeline.write(OUT))
    assert result.returncode != 0 and "where it should open a WebSocket" in result.stderr


def test_anvil_announces_its_blocks(pipeline, penstock, anvil):
    assert penstock("chain", "add", "anvil", anvil.socket_url).returncode == 0
    sources = {"chain": dataset("anvil.raw_blocks", poll_interval="1h")}
    run = pipeline.start({"out": table("blocks")}, sources=sources)

    def has_followed():
        anvil.call("evm_mine")
        return pipeline.database.value("SELECT count(*) FROM blocks") > 20

    run.wait_until(has_followed)
