"""Turns the runs of one workload into ratios of medians."""

import statistics
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from bench.measure import Figure
from bench.peers.backfill import Run
from bench.peers.workloads import Workload

OURS = "Penstock"
SPEED_TARGETS = {"Ponder": 10, "Subsquid": 3}
DELAYED_SPEED_TARGET = 3
MEMORY_TARGET = 0.25


@dataclass(frozen=True)
class Comparison:
    workload: Workload
    delay: float
    runs: dict[str, list[Run]]  # By indexer.

    @property
    def title(self) -> str:
        delay = f", {self.delay * 1000:g} ms a request" if self.delay else ""
        return f"{self.workload.name.capitalize()} backfill{delay}"

    def medians(self, value: Callable[[Run], float]) -> dict[str, float]:
        return {name: statistics.median(map(value, runs)) for name, runs in self.runs.items()}


def figures_of(near: Comparison, far: Comparison) -> Iterator[Figure]:
    """`far` ran behind the proxy, which delays and counts requests."""
    startups = far.medians(lambda run: run.startup_seconds)
    for peer, target in SPEED_TARGETS.items():
        yield _speed(near, peer, target)
        yield _speed_once_started(near, peer, target, startups[peer])
    seconds = far.medians(lambda run: run.seconds)
    yield _speed(far, min(SPEED_TARGETS, key=seconds.__getitem__), DELAYED_SPEED_TARGET)
    yield from _costs(near, "peak memory in MB", lambda run: run.peak_bytes / 1e6, MEMORY_TARGET)
    yield from _costs(far, "HTTP requests", lambda run: run.requests, 1)
    yield from _costs(far, "JSON-RPC calls", lambda run: run.calls, 1)
    yield _ours(far, "start-up until the first eth_getLogs", "s", lambda run: run.startup_seconds)
    yield _ours(near, "the node's CPU share", "%", lambda run: 100 * run.share_of_cpu(run.node_cpu))
    yield _ours(
        far,
        "the CPU share of the proxy and the polling",
        "%",
        lambda run: 100 * run.share_of_cpu(run.harness_cpu),
    )


def _speed(comparison: Comparison, peer: str, target: float) -> Figure:
    rows, blocks = len(comparison.workload.rows), comparison.workload.last_block
    seconds = comparison.medians(lambda run: run.seconds)
    speeds = {name: f"{name} {s:.2f} s, {rows / s:,.0f} rows/s" for name, s in seconds.items()}
    if comparison.delay:  # Only the faster peer gets a figure, so it gives both peers' medians.
        basis = "; ".join(speeds.values())
    else:
        basis = f"{rows:,} rows of {blocks:,} blocks; {speeds[OURS]}; {speeds[peer]}"
    ratio = seconds[peer] / seconds[OURS]
    return Figure(f"{comparison.title}: rows/s", peer, ratio, at_least=target, basis=basis)


def _speed_once_started(near: Comparison, peer: str, target: float, startup: float) -> Figure:
    """A lower bound, since Penstock's own start-up stays on its clock."""
    seconds = near.medians(lambda run: run.seconds)
    theirs, ours = seconds[peer] - startup, seconds[OURS]
    basis = f"{peer} {theirs:.2f} s"
    beside = f"{peer} without its start-up"
    return Figure(f"{near.title}: rows/s", beside, theirs / ours, at_least=target, basis=basis)


def _costs(
    comparison: Comparison, what: str, value: Callable[[Run], float], target: float
) -> Iterator[Figure]:
    costs = comparison.medians(value)
    for peer in SPEED_TARGETS:
        basis = f"{OURS} {costs[OURS]:,.0f}; {peer} {costs[peer]:,.0f}"
        ratio = costs[OURS] / costs[peer]
        yield Figure(f"{comparison.title}: {what}", peer, ratio, at_most=target, basis=basis)


def _ours(comparison: Comparison, what: str, unit: str, value: Callable[[Run], float]) -> Figure:
    """Penstock's own value, which has no target. The basis has the peers'."""
    values = comparison.medians(value)
    ours = values.pop(OURS)
    basis = "; ".join(f"{name} {each:.2g} {unit}" for name, each in values.items())
    return Figure(f"{comparison.title}: {what}", "", ours, unit, basis=basis)
