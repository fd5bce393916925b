"""The part that runs inside the namespace: suite RUNS SCALE FILE writes the figures to FILE."""

import json
import sys
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from statistics import median

from bench.measure import Figure, Options, interleave, say
from bench.peers import isolation
from bench.peers.backfill import Backfill, Run
from bench.peers.indexers import OURS
from bench.peers.workloads import WITHOUT_TIMESTAMPS, WORKLOADS, Workload
from devtools.node import Devnet
from devtools.penstock import Penstock
from devtools.postgres import LocalPostgres
from devtools.signals import exit_on_stop_signals

SPEED_TARGETS = {"Envio": 5, "Subsquid": 20, "Ponder": 50}
MEMORY_TARGET = 0.25
# Every indexer takes its whole range as final, so none does the work of following the head.
BLOCKS_AFTER_THE_RANGE = 1_000
# The devnet has no index, and makes every block of a range anew. So it has little other traffic.
CHAIN = ["--transfers-per-block=2", "--seconds-per-block=12"]


def run_sides(
    workload: Workload, options: Options, postgres: LocalPostgres
) -> dict[str, list[Run]]:
    say(f"  {workload.title}, in {workload.unit}:")
    blocks = {name: options.scaled(count) for name, count in workload.blocks.items()}
    head = max(blocks.values()) + BLOCKS_AFTER_THE_RANGE
    with Penstock() as penstock:
        node = Devnet(penstock, f"--blocks={head}", *CHAIN, *workload.traffic)
        sides = {name: Backfill(name, workload, n, node, postgres) for name, n in blocks.items()}
        return interleave(sides, options.runs)


def speeds(workload: Workload, runs: dict[str, list[Run]]) -> Iterator[Figure]:
    rates, bases = {}, {}
    for name, its in runs.items():
        seconds = median(run.seconds for run in its)
        rates[name] = its[0].work / seconds
        bases[name] = f"{name} {rates[name]:,.0f} {workload.unit}/s for {seconds:.1f} s"
    for peer in [name for name in runs if name != OURS]:
        target = SPEED_TARGETS[peer] if workload in WORKLOADS else None
        basis = f"{bases[OURS]}; {bases[peer]}"
        yield Figure(workload.title, peer, rates[OURS] / rates[peer], at_least=target, basis=basis)


def memory(runs: dict[str, list[Run]]) -> Figure:
    peaks = {name: median(run.peak_bytes for run in its) for name, its in runs.items()}
    basis = "; ".join(
        f"{name} {peak / 1e6:,.0f} MB for {runs[name][0].work:,} events"
        for name, peak in peaks.items()
    )
    ratio = peaks[OURS] / peaks["Subsquid"]
    return Figure("Peak memory, transfers", "Subsquid", ratio, at_most=MEMORY_TARGET, basis=basis)


def measure_here(options: Options) -> list[Figure]:
    workloads = WORKLOADS + WITHOUT_TIMESTAMPS
    with LocalPostgres() as postgres:
        runs = {each.title: run_sides(each, options, postgres) for each in workloads}
    figures = [figure for each in workloads for figure in speeds(each, runs[each.title])]
    return [*figures, memory(runs["Transfers"])]


def main() -> None:
    runs, scale, file = sys.argv[1:]
    exit_on_stop_signals()
    isolation.bring_up_loopback()
    figures = measure_here(Options(int(runs), float(scale)))
    Path(file).write_text(json.dumps([asdict(figure) for figure in figures]))


if __name__ == "__main__":
    main()
