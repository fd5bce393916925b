"""Latency on anvil, from the moment at which a subscriber beside it hears of a block."""

import json
import statistics
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from itertools import chain
from urllib.parse import urlsplit

from websockets.sync.client import connect

from bench.latency.bare_client import request
from bench.latency.commits import delays_of, p99_of
from bench.measure import Figure, Options, interleave
from bench.rig import CHAIN, Rig, sink
from devtools.anvil import Anvil
from devtools.node import TRANSFER_TOPIC
from devtools.penstock import Penstock
from devtools.postgres import LocalPostgres
from devtools.process import Process
from devtools.waiting import PATIENCE_SECONDS

TOKEN = "0x" + "70" * 20
TRANSFERS_PER_BLOCK = 20
# Each piece stores n, and logs a transfer of n from the caller to the address n.
TOKEN_CODE = "0x" + "".join(
    f"60{n:02x}600052" + f"60{n:02x}337f{TRANSFER_TOPIC[2:]}60206000a3"
    for n in range(1, TRANSFERS_PER_BLOCK + 1)
)
ONE_WAY_MS = 75
FLOOR_MS = 3 * ONE_WAY_MS  # An announcement, and one request.
WARM_UP_BLOCKS = 20  # For the connections, and for learning the block time.


def publish(anvil: Anvil, blocks: int, seconds_apart: float) -> dict[int, float]:
    transaction = {"from": anvil.call("eth_accounts")[0], "to": TOKEN, "gas": hex(200_000)}
    published = {}
    with connect(anvil.socket_url, compression=None, proxy=None) as node:
        node.send(request("eth_subscribe", "newHeads"))
        node.recv()
        began = time.monotonic()
        for index in range(blocks):
            time.sleep(max(began + index * seconds_apart - time.monotonic(), 0))
            node.send(request("eth_sendTransaction", transaction))
            for _ in ("its reply", "its block"):
                message, now = node.recv(PATIENCE_SECONDS), time.time()
                if news := json.loads(message).get("params"):
                    published[int(news["result"]["number"], 16)] = now
        time.sleep(0.5)  # The last block too is read in peace.
    return published


def side(
    server: LocalPostgres, options: Options, client: str, is_distant: bool
) -> Callable[[], list[float]]:
    """`client` is "bare", or the scheme by which Penstock reads."""
    seconds_apart, blocks = (
        (0.2, options.scaled(60, 2)) if is_distant else (0.1, options.scaled(100, 2))
    )
    warm_up = options.scaled(WARM_UP_BLOCKS)

    def delays() -> list[float]:
        with Penstock() as penstock, ExitStack() as stack:
            rig = Rig(penstock, server.create_database())
            rig.reset()
            anvil = stack.enter_context(Anvil())
            anvil.call("anvil_setCode", TOKEN, TOKEN_CODE)
            anvil.call("anvil_mine", 100)
            port: object = urlsplit(anvil.url).port
            if is_distant:
                proxy = stack.enter_context(module("distance", port, ONE_WAY_MS / 1000))
                port = proxy.wait_until(lambda: proxy.stdout.strip(), "its port")
            if client == "bare":
                run = penstock.enter(
                    module("bare_client", f"ws://127.0.0.1:{port}", rig.database.url)
                )
                run.wait_for_log("is running")
            else:
                penstock.endpoints["ethereum"] = f"{client}://127.0.0.1:{port}"
                source = CHAIN | {"start_at": "latest"}
                file = rig.write({"archive": sink(primary_key="id")}, source, job=False)
                run = penstock.start_pipeline(file)
            published = list(publish(anvil, warm_up + blocks, seconds_apart).items())
            return delays_of(rig, anvil, run, dict(published[warm_up:]))

    return delays


def module(name: str, *arguments: object) -> Process:
    return Process([sys.executable, "-m", f"bench.latency.{name}", *arguments])


def statistics_of(
    sides: dict[str, Callable[[], list[float]]], runs: int
) -> dict[str, dict[str, float]]:
    """Of all runs' blocks together."""
    found = interleave(sides, runs, lambda delays: f"{statistics.median(delays):.1f} ms")
    pooled = {name: list(chain.from_iterable(delays)) for name, delays in found.items()}
    return {
        "median": {name: statistics.median(delays) for name, delays in pooled.items()},
        "p99": {name: p99_of(delays) for name, delays in pooled.items()},
    }


def nearby_node(server: LocalPostgres, options: Options) -> list[Figure]:
    sides = {client: side(server, options, client, False) for client in ("ws", "bare")}
    found = statistics_of(sides, options.runs)
    return [
        Figure(
            f"Block announced to rows committed, WebSocket: {name}",
            "a bare client",
            found[name]["ws"] / found[name]["bare"],
            at_most=target,
            basis=f"Penstock {found[name]['ws']:.1f} ms; the client {found[name]['bare']:.1f} ms",
        )
        for name, target in (("median", 1.5), ("p99", 2))
    ]


def distant_node(server: LocalPostgres, options: Options) -> list[Figure]:
    sides = {client: side(server, options, client, True) for client in ("ws", "http", "bare")}
    found = statistics_of(sides, options.runs)
    rows = [("WebSocket", "ws", "median", 1.03), ("WebSocket", "ws", "p99", 1.12)]
    return [
        Figure(
            f"The same with a {2 * ONE_WAY_MS} ms round trip, {way}: {name}",
            f"the floor of {FLOOR_MS} ms",
            found[name][client] / FLOOR_MS,
            at_most=target,
            basis=f"Penstock {found[name][client]:.1f} ms; "
            f"the bare client {found[name]['bare']:.1f} ms",
        )
        for way, client, name, target in [*rows, ("HTTP", "http", "median", 1.7)]
    ]
