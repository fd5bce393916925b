"""Following a chain with slots of 12 s over HTTP, beside a fixed `poll_interval`."""

import random
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass

from bench.latency.commits import delays_of
from bench.measure import Figure, Options
from bench.rig import CHAIN, Rig, sink
from devtools.node import Devnet
from devtools.penstock import Penstock
from devtools.postgres import LocalPostgres
from devtools.provider import Provider

SLOT_SECONDS = 12
MOST_LATE = 1 / 6  # Of a slot.
LEARNING_BLOCKS, BLOCKS = 6, 16
SIDES: list[dict[str, object]] = [{}, {"poll_interval": "250ms"}]


@dataclass
class Following:
    calls: int
    delays: list[float]


def follow(server: LocalPostgres, seed: int, slot: float) -> list[Following]:
    """Both sides follow one chain at once, since they mostly wait."""
    dice = random.Random(seed)
    with ExitStack() as stack:
        node = Devnet(stack.enter_context(Penstock()), "--blocks=100", "--transfers-per-block=20")
        sides = []
        for keys in SIDES:
            rig = Rig(stack.enter_context(Penstock()), server.create_database())
            provider = rig.penstock.enter(Provider(node))
            rig.penstock.endpoints["ethereum"] = provider.url
            file = rig.write({"archive": sink(primary_key="id")}, CHAIN | keys, job=False)
            sides.append((rig, provider, rig.penstock.start_pipeline(file)))
        began, published = time.monotonic() + dice.uniform(0, slot), {}
        for index in range(LEARNING_BLOCKS + BLOCKS + 1):
            due = began + slot * (index + dice.uniform(0, MOST_LATE))
            time.sleep(max(due - time.monotonic(), 0))
            if index == LEARNING_BLOCKS:
                for _, provider, _ in sides:
                    provider.calls.clear()
            if index < LEARNING_BLOCKS + BLOCKS:
                now = time.time()
                published[node.mine()] = now
        counted = dict(list(published.items())[LEARNING_BLOCKS:])
        calls = [provider.calls.total() for _, provider, _ in sides]
        return [
            Following(count, delays_of(rig, node, run, counted))
            for count, (rig, _, run) in zip(calls, sides, strict=True)
        ]


def slow_chain(server: LocalPostgres, options: Options) -> list[Figure]:
    chains, slot = 2 * options.runs, SLOT_SECONDS * options.scale
    with ThreadPoolExecutor(chains) as threads:
        sides = zip(
            *threads.map(lambda seed: follow(server, seed, slot), range(chains)), strict=True
        )
    (calls, delay), (fixed_calls, fixed_delay) = (
        (
            sum(each.calls for each in side) / (chains * BLOCKS),
            statistics.median(delay for each in side for delay in each.delays),
        )
        for side in sides
    )
    work, fixed = f"Following a {slot:g} s chain over HTTP", "a poll every 250 ms"
    return [
        Figure(f"{work}: calls", "", calls, "a block", None, 15, f"{fixed}: {fixed_calls:.1f}"),
        Figure(
            f"{work}: median latency",
            fixed,
            delay / fixed_delay,
            at_most=1.25,
            basis=f"{delay:.0f} ms and {fixed_delay:.0f} ms",
        ),
    ]
