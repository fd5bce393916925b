"""Time and memory at ten times the rows, and the cost of doing nothing."""

import statistics
import time
from collections.abc import Callable
from pathlib import Path

from bench.measure import Figure, Options, Outcome, Usage, interleave
from bench.rig import CHAIN, TRANSFERS_PER_BLOCK, WATCHED, WATCHLIST, Rig, sink
from devtools.penstock import Penstock
from devtools.postgres import LocalPostgres

WALLETS = 500
TRACKER = {"wallets": WATCHLIST, "watched": WATCHED}
TRACKER_SINKS = {"archive": sink("watched", primary_key="id")}
TRACKED_TRANSFERS = "(SELECT id, amount FROM timed.transfers)"
WATCHED_TRANSFERS = """(SELECT id, amount FROM timed.transfers
                        WHERE sender IN (SELECT value FROM streamling.wallets)
                           OR recipient IN (SELECT value FROM streamling.wallets))"""
# Memory counts as flat while ten times the rows take at most this much more.
FLAT = 1.25


def median_usages(sides: dict[str, Callable[[], Usage]], runs: int) -> list[tuple[float, float]]:
    """Seconds and megabytes."""
    median = statistics.median
    return [
        (median(run.seconds for run in usages), median(run.peak_bytes / 1e6 for run in usages))
        for usages in interleave(sides, runs).values()
    ]


def growth(rig: Rig, rows: int, wallets: int, runs: int) -> list[Figure]:
    expected: dict[int, tuple[object, ...]] = {}

    def source(count: int) -> dict[str, object]:
        return {**CHAIN, "end_block": count // TRANSFERS_PER_BLOCK}

    def keyless(count: int) -> Usage:
        rig.reset()
        usage = rig.run(rig.write({"archive": sink()}, source(count)))
        if rig.database.value("SELECT count(*) FROM timed.transfers") != count:
            raise RuntimeError("the table has not one row for each transfer")
        if count not in expected:
            expected[count] = rig.digest(WATCHED_TRANSFERS)
        return usage

    def tracker(count: int) -> Usage:
        rig.reset()
        usage = rig.run(rig.write(TRACKER_SINKS, source(count), TRACKER))
        if rig.digest(TRACKED_TRANSFERS) != expected[count]:
            raise RuntimeError("the tracker's rows are not the watched ones")
        return usage

    sides = {
        "keyless": lambda: keyless(rows),
        "keyless, ten times": lambda: keyless(10 * rows),
        "tracker": lambda: tracker(rows),
        "tracker, ten times": lambda: tracker(10 * rows),
    }
    (short, small), (long, large), (_, few), (_, many) = median_usages(sides, runs)
    size, beside = f"{10 * rows:,} transfers", "a tenth of them"
    return [
        Figure(
            f"Time, keyless table, {size}",
            beside,
            long / short,
            at_most=11,
            basis=f"{long:.1f} against {short:.2f} s",
        ),
        Figure(
            f"Peak memory, keyless table, {size}",
            beside,
            large / small,
            at_most=FLAT,
            basis=f"{large:.0f} against {small:.0f} MB",
        ),
        Figure(
            f"Peak memory, wallet tracker, {size}",
            beside,
            many / few,
            at_most=FLAT,
            basis=f"{many:.0f} against {few:.0f} MB",
        ),
        Figure(
            f"Peak memory, wallet tracker, {size}",
            "",
            many,
            "MB",
            at_most=200,
            basis=f"{wallets} wallets, {expected[10 * rows][0]:,} rows",
        ),
    ]


def idleness(rig: Rig, seconds: float, runs: int) -> Figure:
    def cpu_seconds() -> float:
        threads = Path(f"/proc/{run.pid}/task").glob("*/schedstat")
        return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9

    rig.reset()
    source = {**CHAIN, "start_at": "latest"}
    run = rig.penstock.start_pipeline(rig.write(TRACKER_SINKS, source, TRACKER, job=False))
    shares = []
    for _ in range(runs):
        before = cpu_seconds()
        time.sleep(seconds)
        shares.append(100 * (cpu_seconds() - before) / seconds)
    if run.terminate() != 0:
        raise RuntimeError(run.stderr)
    basis = f"no new block for {seconds:g} s"
    return Figure(
        "An idle wallet tracker",
        "",
        statistics.median(shares),
        "% of a core",
        at_most=1,
        basis=basis,
    )


def measure(options: Options) -> Outcome:
    rows = options.scaled(400_000, TRANSFERS_PER_BLOCK)
    with LocalPostgres() as server, Penstock() as penstock:
        rig = Rig(penstock, server.url)
        chain = rig.start_chain(10 * rows)
        senders = dict.fromkeys(each.sender for each in chain.transfers(1, 10))
        wallets = list(senders)[:WALLETS]
        rig.watch(wallets)
        figures = growth(rig, rows, len(wallets), options.runs)
        return Outcome([*figures, idleness(rig, 4 * options.scale, options.runs)])
