"""The part that runs inside the namespace: suite RUNS SCALE FILE writes the figures to FILE."""

import json
import sys
from dataclasses import asdict
from functools import partial
from pathlib import Path

from bench.measure import Figure, Options, interleave, say
from bench.peers import isolation, workloads
from bench.peers.backfill import Testbed
from bench.peers.figures import Comparison, figures_of
from bench.peers.indexers import INDEXERS
from devtools.node import Devnet
from devtools.penstock import Penstock
from devtools.postgres import LocalPostgres
from devtools.signals import exit_on_stop_signals

# Dense blocks suit Ponder, which pays for each block with events. Ten of them, which Subsquid asks
# for at once, still fit in the node's limit of 10,000 logs.
TRANSFERS_PER_BLOCK = 500
BLOCKS = {workloads.token: 700, workloads.factory: 800}
# Every indexer takes the whole range as final, so none does the work of following the head.
BLOCKS_AFTER_THE_RANGE = 100
DELAY_SECONDS = 0.05


def compare(testbed: Testbed, workload: workloads.Workload, delay: float, runs: int) -> Comparison:
    say(f"  {workload.name}, {len(workload.rows):,} rows, {delay * 1000:g} ms added:")
    sides = {
        name: partial(testbed.backfill, indexer, workload, delay)
        for name, indexer in INDEXERS.items()
    }
    return Comparison(workload, delay, interleave(sides, runs))


def measure_here(options: Options) -> list[Figure]:
    head = options.scaled(max(BLOCKS.values())) + BLOCKS_AFTER_THE_RANGE
    figures: list[Figure] = []
    with Penstock() as penstock, LocalPostgres() as postgres:
        node = Devnet(penstock, f"--blocks={head}", f"--transfers-per-block={TRANSFERS_PER_BLOCK}")
        testbed = Testbed(node, postgres)
        for model, blocks in BLOCKS.items():
            workload = model(node, options.scaled(blocks))
            near = compare(testbed, workload, 0, options.runs)
            far = compare(testbed, workload, DELAY_SECONDS, options.runs)
            figures += figures_of(near, far)
    return figures


def main() -> None:
    runs, scale, file = sys.argv[1:]
    exit_on_stop_signals()
    isolation.bring_up_loopback()
    figures = measure_here(Options(int(runs), float(scale)))
    Path(file).write_text(json.dumps([asdict(figure) for figure in figures]))


if __name__ == "__main__":
    main()
