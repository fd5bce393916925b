"""What the history of a new key costs: in requests, in the live stream's latency and in memory."""

import json
import random
import statistics
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from bench.block_delays import block_delays
from bench.latency.commits import p99_of
from bench.measure import Figure, Options, Outcome, medians, memory_of, say
from bench.rig import CHAIN, WATCHED, WATCHLIST, Rig, sink
from devtools.node import TRANSFER_TOPIC, Devnet
from devtools.penstock import Penstock
from devtools.postgres import LocalPostgres
from devtools.process import Process
from devtools.provider import Provider, Reply
from devtools.waiting import wait_until

LONG_PATIENCE_SECONDS = 900
CALLS_PER_SECOND = 50
BLOCKS_PER_RANGE = 2000


class LimitedProvider(Provider):
    """Refuses wide ranges and, if `rate` is set, the calls beyond it in each second."""

    rate: int | None = None
    blocks: int | None = None

    def __init__(self, upstream: Devnet) -> None:
        super().__init__(upstream)
        self._calls_by_second: Counter[int] = Counter()
        self._counting = threading.Lock()

    def answer(self, body: bytes) -> Reply:
        request = json.loads(body)
        calls = request if isinstance(request, list) else [request]
        with self._counting:
            second = int(time.monotonic())
            if self.rate and self._calls_by_second[second] + len(calls) > self.rate:
                return Reply(b"too many requests", 429)
            self._calls_by_second[second] += len(calls)
        asked = (call["params"][0] for call in calls if call["method"] == "eth_getLogs")
        spans = [int(a["toBlock"], 16) - int(a["fromBlock"], 16) for a in asked if "toBlock" in a]
        if self.blocks and max(spans, default=0) >= self.blocks:
            error = {"code": -32000, "message": f"exceed maximum block range: {self.blocks}"}
            return Reply(json.dumps({"id": None, "error": error}).encode())
        return super().answer(body)


@dataclass
class Stream:
    """A wallet tracker that follows the head, and gives each new key all its history."""

    rig: Rig
    chain: Devnet
    provider: LimitedProvider
    run: Process

    def add(self, keys: list[str], from_block: int = 0) -> None:
        statement = (
            "INSERT INTO streamling.wallets (value, from_block) SELECT unnest(%s::text[]), %s"
        )
        self.rig.database.execute(statement, keys, from_block)

    def count(self, keys: list[str], state: str) -> int:
        query = """SELECT count(*) FROM streamling._penstock_backfills
                   WHERE key = ANY (%s) AND state = %s"""
        return int(self.rig.database.value(query, keys, state))

    def seconds_for(self, keys: list[str]) -> float:
        began = time.perf_counter()
        self.add(keys)
        wait_until(lambda: self.count(keys, "done") == len(keys), "done", LONG_PATIENCE_SECONDS)
        return time.perf_counter() - began

    def wallets(self, count: int) -> list[str]:
        """The busiest first."""
        senders = Counter(each.sender for each in self.chain.transfers(1, 2000))
        return [wallet for wallet, _ in senders.most_common(count)]

    def check(self, wallet: str) -> int:
        """Of its rows, which must be those that the node has."""
        topic, expected = "0x" + wallet[2:].rjust(64, "0"), set()
        for first in range(0, self.chain.head() + 1, 250_000):
            blocks = {
                "fromBlock": hex(first),
                "toBlock": hex(min(first + 249_999, self.chain.head())),
            }
            for topics in ([TRANSFER_TOPIC, topic], [TRANSFER_TOPIC, None, topic]):
                logs = self.chain.call("eth_getLogs", blocks | {"topics": topics})
                expected |= {
                    (f"log_{log['blockHash']}_{int(log['logIndex'], 16)}",)
                    for log in logs
                    if len(log["topics"]) == 3
                }
        query = "SELECT id FROM timed.transfers WHERE %s IN (sender, recipient)"
        if sorted(self.rig.database.rows(query, wallet)) != sorted(expected):
            raise RuntimeError("the table differs from the wallet's transfers")
        return len(expected)


@contextmanager
def streaming(
    server: LocalPostgres, blocks: int, density: int = 1, **source: object
) -> Iterator[Stream]:
    with Penstock() as penstock:
        rig = Rig(penstock, server.create_database())
        chain = Devnet(penstock, f"--blocks={blocks}", f"--transfers-per-block={density}")
        provider = penstock.enter(LimitedProvider(chain))
        penstock.endpoints["ethereum"] = provider.url
        wallets = WATCHLIST | {"backfill": True, "backfill_from_column": "from_block"}
        file = rig.write(
            {"archive": sink("watched", primary_key="id")},
            CHAIN | {"start_at": "latest"} | source,
            {"wallets": wallets, "watched": WATCHED},
            job=False,
        )
        yield Stream(rig, chain, provider, penstock.start_pipeline(file))


def idle_keys(count: int) -> list[str]:
    return [f"0x{random.getrandbits(160):040x}" for _ in range(count)]


def requests(server: LocalPostgres, options: Options) -> list[Figure]:
    """Counts do not vary, so each side runs once."""
    blocks, found = options.scaled(20_000_000), {}
    for keys in (1, 1000):
        # Or the polls of the live stream would count too.
        with streaming(server, blocks, poll_interval="10m") as stream:
            wallet = stream.wallets(2000)[-1]
            before, calls = stream.provider.requests, stream.provider.calls.total()
            stream.seconds_for([wallet, *idle_keys(keys - 1)])
            found[keys] = stream.provider.requests - before
            calls = stream.provider.calls.total() - calls
            basis = f"{stream.check(wallet):,} rows" if keys == 1 else ""
            say(f"  {keys} keys: {found[keys]} requests, {calls} calls, {basis}")
            if keys == 1:
                one = f"{calls} calls; {basis}"
    return [
        Figure(
            f"One wallet over {blocks:,} blocks", "", found[1], "requests", at_most=59, basis=one
        ),
        Figure(
            "Requests for 1,000 keys in one statement",
            "one key",
            found[1000] / found[1],
            at_most=2,
            basis=f"{found[1000]} and {found[1]} requests",
        ),
    ]


def latency(server: LocalPostgres, options: Options, limit: str) -> Figure:
    def side(has_history: bool) -> list[float]:
        source = {"requests_per_second": CALLS_PER_SECOND} if "set" in limit else {}
        with streaming(server, 20_000_000, 10, poll_interval="250ms", **source) as stream:
            stream.provider.blocks = BLOCKS_PER_RANGE
            stream.provider.rate = CALLS_PER_SECOND if "calls/s" in limit else None
            wallets = stream.wallets(20)
            if has_history:
                stream.add(wallets)
            else:
                stream.add(wallets, from_block=stream.chain.head() + 1)
            time.sleep(1)
            delays = block_delays(stream.rig, stream.chain, options.scaled(20, 2) * options.runs)
            if has_history and stream.count(wallets, "running") != len(wallets):
                raise RuntimeError("the backfill did not last")
            return delays

    idle, busy = p99_of(side(False)), p99_of(side(True))
    basis = f"{busy:.0f} ms and {idle:.0f} ms"
    return Figure(
        "Live p99 during a backfill", f"none, {limit}", busy / idle, at_most=2, basis=basis
    )


def memory(server: LocalPostgres, options: Options) -> Figure:
    rows = {}

    def peak(blocks: int) -> float:
        with streaming(server, blocks, 20) as stream:
            stream.seconds_for(stream.wallets(50))
            rows[blocks] = stream.rig.digest()[0]
            return memory_of(stream.run.pid) / 2**20

    short, long = options.scaled(20_000), options.scaled(200_000)
    peaks = medians(
        {"short": lambda: peak(short), "long": lambda: peak(long)}, min(options.runs, 3)
    )
    basis = (
        f"{peaks['long']:.0f} MB for {rows[long]:,} rows; "
        f"{peaks['short']:.0f} MB for {rows[short]:,}"
    )
    work = "Peak memory for a history ten times as long"
    return Figure(work, "the shorter", peaks["long"] / peaks["short"], at_most=1.25, basis=basis)


def many_keys(server: LocalPostgres, options: Options) -> list[Figure]:
    count = options.scaled(1_000_000)
    with streaming(server, 200_000) as stream:
        stream.provider.delay = 0.05
        alone, *late = stream.wallets(1 + options.runs)
        quiet = stream.seconds_for([alone])
        began = time.perf_counter()
        stream.add(idle_keys(count))
        known = "SELECT newest FROM streamling._penstock_backfill_lists"
        wait_until(
            lambda: stream.rig.database.value(known) > count, "the keys", LONG_PATIENCE_SECONDS
        )
        taken_up = time.perf_counter() - began
        behind = statistics.median(stream.seconds_for([wallet]) for wallet in late)
        stream.check(late[0])
        waiting = stream.rig.database.value(
            "SELECT count(*) FROM streamling._penstock_backfills WHERE state <> 'done'"
        )
        peak = memory_of(stream.run.pid) / 2**20
    work = f"With {count:,} keys added at once"
    return [
        Figure(work, "all are listed after", taken_up, "s"),
        Figure(
            work,
            "a later key is done after",
            behind,
            "s",
            basis=f"{quiet:.1f} s with none waiting; {waiting:,} were still waiting",
        ),
        Figure(work, "peak memory", peak, "MB"),
    ]


def measure(options: Options) -> Outcome:
    limits = ["no limit", f"{CALLS_PER_SECOND} calls/s set", f"{CALLS_PER_SECOND} calls/s unknown"]
    with LocalPostgres() as server:
        return Outcome(
            [
                *requests(server, options),
                *(latency(server, options, limit) for limit in limits),
                memory(server, options),
                *many_keys(server, options),
            ]
        )
