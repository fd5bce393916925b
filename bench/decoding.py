"""Parsing logs beside simdjson, decoding them beside viem, and two cores beside one."""

import hashlib
import json
import os
import re
from collections.abc import Callable
from itertools import batched

from bench.kernels import SWAP, SWAP_FIELDS, measure_decoding, measure_parsing, measure_parts
from bench.kernels.logs import SWAP_TOPIC
from bench.measure import Figure, Options, Outcome, medians, run_to_end
from devtools.node import Devnet
from devtools.penstock import PROGRAM, Penstock
from devtools.process import Process

TEXTS = ", ".join(f"swap.event_params[{n}] AS {name}" for n, name in enumerate(SWAP_FIELDS, 1))
DECODED = f"""
    SELECT id, block_number, address, {TEXTS},
           swap.params.amount0 + swap.params.amount1 AS net
    FROM (SELECT *, evm_log_decode('{SWAP}', topics, data) AS swap FROM logs)
    WHERE swap.event_signature = 'Swap'"""
SWAPS_PER_BLOCK = 100
UNFINAL_BLOCKS = 100  # These are never served from the cache.
COMPARED_BLOCKS = 2000


def start(penstock: Penstock, sink: str, last_block: int, size: str, cores: int) -> Process:
    source = {"type": "dataset", "dataset_name": "ethereum.raw_logs", "start_at": "earliest"}
    pipeline = {
        "name": "bench",
        "job": True,
        "resource_size": size,
        "sources": {"logs": source | {"end_block": last_block}},
        "transforms": {"decoded": {"type": "sql", "primary_key": "id", "sql": DECODED}},
        "sinks": {"out": {"type": sink, "from": "decoded"}},
    }
    file = penstock.home / "pipeline.yaml"
    file.write_text(json.dumps(pipeline))
    allowed = ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores]))
    command = ["taskset", "--cpu-list", allowed, PROGRAM, "run", file, "--clear-state"]
    return penstock.enter(Process(command, penstock.variables()))


def swaps_in(node: Devnet, last_block: int) -> int:
    def count(blocks: tuple[int, ...]) -> int:
        ends = {"fromBlock": hex(blocks[0]), "toBlock": hex(blocks[-1])}
        return len(node.call("eth_getLogs", ends | {"topics": [SWAP_TOPIC]}))

    return sum(map(count, batched(range(last_block + 1), 50)))


def two_cores(options: Options) -> list[Figure]:
    blocks = options.scaled(7_000_000 // SWAPS_PER_BLOCK)
    ways = {"one core": ("s", 1), "two cores, size s": ("s", 2), "two cores, size m": ("m", 2)}
    counts = set()
    with Penstock() as penstock:
        flags = "--transfers-per-block=1", f"--extra-swaps={SWAPS_PER_BLOCK}"
        node = Devnet(penstock, f"--blocks={blocks + UNFINAL_BLOCKS}", *flags)
        penstock.endpoints["ethereum"] = node.url
        compared = min(blocks, COMPARED_BLOCKS)
        swaps = swaps_in(node, compared)

        def side(size: str, cores: int) -> Callable[[], float]:
            def seconds() -> float:
                started = []

                def begin() -> Process:
                    started.append(start(penstock, "blackhole", blocks, size, cores))
                    return started[0]

                usage = run_to_end(begin)
                counts.add(int(re.findall(r"(\d+) rows written", started[0].stderr)[-1]))
                return usage.seconds

            return lambda: options.mean_seconds(seconds)

        def printed(size: str, cores: int) -> str:
            run = start(penstock, "print", compared, size, cores)
            run_to_end(lambda: run)
            if len(run.stdout.splitlines()) != swaps:
                raise RuntimeError(f"it did not print the node's {swaps} swaps")
            return hashlib.sha256(run.stdout.encode()).hexdigest()

        run_to_end(lambda: start(penstock, "blackhole", blocks, "m", 2))  # It fills the cache.
        queries = node.call("devnet_logQueries")
        found = medians({name: side(*way) for name, way in ways.items()}, options.runs)
        if node.call("devnet_logQueries") != queries:
            raise RuntimeError("not all logs came from the cache")
        if len(counts) != 1 or len({printed(*way) for way in ways.values()}) != 1:
            raise RuntimeError("the rows or their order differ")
    work = f"Decoding {counts.pop():,} swaps from the chain cache to `blackhole`, on two cores"
    basis = "; ".join(f"{name}: {seconds:.2f} s" for name, seconds in found.items())
    ours = found["two cores, size m"]
    return [
        Figure(work, "one core", found["one core"] / ours, at_least=1.7, basis=basis),
        Figure(work, "`resource_size: s`", found["two cores, size s"] / ours, basis=basis),
    ]


def measure(options: Options) -> Outcome:
    outcome = measure_parts(options, measure_parsing, measure_decoding)
    outcome.figures += two_cores(options)
    return outcome
