"""The demo and the benchmark run to their end, and the demo leaves nothing running."""

import os
import re
import signal
import socket
import sys
from contextlib import contextmanager

import pytest

from devtools.penstock import ROOT
from devtools.process import Process


@contextmanager
def start_module(*arguments):
    variables = os.environ | {"PYTHONPATH": str(ROOT)}
    with Process([sys.executable, "-u", "-m", *arguments], variables) as process:
        try:
            yield process
        finally:
            process.terminate()  # Unlike a kill, lets it stop its own servers.


@pytest.fixture
def demo():
    with start_module("devtools.demo") as process:
        yield process


def assert_servers_are_gone(output):
    postgres, devnet = re.findall(r"127\.0\.0\.1:(\d+)", output)
    for port in (postgres, devnet):
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.1", int(port)))


def test_demo_shows_a_wallets_past_and_its_new_transfers(demo):
    assert demo.wait(timeout=120) == 0, demo.stderr

    before, _, rest = demo.stdout.partition("sql> INSERT")
    watched, _, after = rest.partition("sql> DELETE")
    written = r"(\d+) written to Postgres"
    assert set(re.findall(written, before)) == set(re.findall(written, after)) == {"0"}
    assert sum(map(int, re.findall(written, watched))) >= 5

    history = r"blocks (\d+) to \d+: (\d+) past transfers arrived, and the table has (\d+) rows"
    [(first_block, past, rows)] = re.findall(history, watched)
    assert int(first_block) < 20
    assert int(past) == int(rows) >= 50
    [(_, gap, rows)] = re.findall(history, after)
    assert int(gap) == sum(map(int, re.findall(r"(\d+) of this wallet", after)))
    assert int(rows) == int(past) + sum(map(int, re.findall(written, watched))) + int(gap)
    assert "PENSTOCK_RPC_ETHEREUM" in after
    assert_servers_are_gone(demo.stdout)


def test_interrupted_demo_cleans_up(demo):
    demo.wait_until(lambda: "written to Postgres" in demo.stdout, "the first block")

    os.kill(demo.pid, signal.SIGINT)

    assert demo.wait() == 130
    assert demo.stderr == ""
    assert_servers_are_gone(demo.stdout)


@pytest.mark.parametrize("suite", ["latency", "scale", "soak"])
def test_a_benchmark_finds_its_outputs_equal(suite):
    with start_module("bench", suite, "--scale=0.002", "--runs=1") as bench:
        assert bench.wait() == 0, bench.stderr
        assert re.search(r": [\d.]+.*\(at most", bench.stdout)
