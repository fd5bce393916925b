"""`penstock devnet` as a program: its flags, its port and its end."""

import json
import os
import signal
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

from devtools.node import Node, RpcError


def test_mines_by_the_clock(devnet, wait_until):
    node = devnet("--blocks=0", "--block-time=5ms")
    wait_until(lambda: node.head() >= 3)
    assert "simulated" in node.process.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_exits_cleanly_with_a_connection_open(devnet, number):
    node = devnet()
    with closing(HTTPConnection(urlsplit(node.url).netloc)) as http:
        http.request("POST", "/v2/any-key", '{"id": 1, "method": "eth_chainId"}')
        response = http.getresponse()
        assert json.load(response)["result"] == hex(31337)
        assert not response.will_close

        os.kill(node.process.pid, number)

        assert node.process.wait() == 0


def test_refuses_an_oversized_request(devnet):
    with closing(HTTPConnection(urlsplit(devnet().url).netloc)) as http:
        http.request("POST", "/", b" " * (6 << 20), {"Content-Type": "application/json"})
        assert http.getresponse().status == 413


def test_habits_spare_the_true_path_and_can_be_replaced(devnet):
    node = devnet("--blocks=9", "--habit=no-get-logs", "--habit=skip-heights=4")
    client = Node(node.url)
    with pytest.raises(RpcError, match="does not exist"):
        client.transfers(0, 9)
    whole = node.transfers(0, 9)
    assert {each.block_number for each in whole} == {1, 2, 3, 5, 6, 7, 9}

    node.set_habits("log-hole=0-6")
    assert client.transfers(0, 9) == [each for each in whole if each.block_number > 6]


def test_does_not_share_a_port(devnet, penstock):
    second = penstock("devnet", "--port", urlsplit(devnet().url).port)
    assert second.returncode == 1
    assert "cannot listen" in second.stderr and "--port" in second.stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--block-time=soon"], "not a duration"),
        (["--blocks=-1"], "--blocks"),
        (["--recorded=no-such-folder"], "cannot read no-such-folder"),
        (["--recorded=.", "--seed=2"], "excludes"),
        (["--habit=sulk"], "cut-logs=N, stream-status=N"),
        (["--habit", "no-batches", "--habit", "log-hole=9"], "'log-hole=9' does not fit"),
        (["--recorded=.", "--habit=full-blooms"], "needs a simulated chain"),
    ],
)
def test_refuses_bad_flags(penstock, flags, message):
    result = penstock("devnet", "--port=0", *flags)
    assert result.returncode == 2
    assert message in result.stderr
