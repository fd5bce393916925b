"""What filling the chain cache costs, what it saves, and how well `estimate` foresees the time."""

import json
import shutil
from collections.abc import Callable
from pathlib import Path

from bench.measure import Figure, Options, Outcome, medians, run_to_end
from bench.rig import CHAIN, TRANSFERS_PER_BLOCK, Node, Rig, sink
from devtools.penstock import Penstock
from devtools.postgres import LocalPostgres

# The newest blocks are never served from the cache, so the jobs end before them.
UNFINAL_TRANSFERS = 100 * TRANSFERS_PER_BLOCK


def compare(rig: Rig, work: str, file: Path, has_table: bool, runs: int) -> list[Figure]:
    digests = set()
    cache, kept = rig.penstock.home / "cache", rig.penstock.home / "kept"

    def side(size: str, is_warm: bool = False) -> Callable[[], float]:
        def seconds() -> float:
            if is_warm:
                cache.rename(kept)  # As the side before has left it.
            rig.reset()
            if is_warm:
                shutil.move(kept, cache)
            env = {"PENSTOCK_CACHE_SIZE": size}
            usage = run_to_end(lambda: rig.penstock.start("run", file, env=env))
            digests.add(rig.digest() if has_table else ())
            return usage.seconds

        return seconds

    def foreseen() -> float:
        rig.reset()
        return float(json.loads(rig.penstock("estimate", file, "--json").stdout)["seconds"])

    sides = {"off": side("0"), "empty": side("10GiB"), "full": side("10GiB", is_warm=True)}
    found = medians(sides | {"estimated": foreseen}, runs)
    if len(digests) != 1:
        raise RuntimeError("the tables differ")

    def figure(
        name: str, what: str, beside: str, least: float | None, most: float | None
    ) -> Figure:
        basis = f"{name}: {found[name]:.2f} s; {beside}: {found[beside]:.2f} s"
        other = "the cache off" if beside == "off" else "that run"
        value = found[name] / found[beside]
        return Figure(f"{work}: {what}", other, value, "x", least, most, basis, work)

    return [
        figure("empty", "time of a first run", "off", None, 1.1),
        figure("full", "time of a second run", "off", None, None),
        figure("estimated", "`estimate` of a first run's time", "empty", 0.5, 2),
    ]


def measure(options: Options) -> Outcome:
    nowhere: Node = {"type": "blackhole", "from": "rows"}
    works = [
        ("Transfers to Postgres", "erc20_transfers", 1_000_000, sink(primary_key="id")),
        ("Transfers to `blackhole`", "erc20_transfers", 3_000_000, nowhere),
        ("Transactions to `blackhole`", "raw_transactions", 300_000, nowhere),
    ]
    figures = []
    with LocalPostgres() as server:
        for work, name, count, out in works:
            with Penstock() as penstock:
                rig = Rig(penstock, server.create_database())
                transfers = options.scaled(count, TRANSFERS_PER_BLOCK)
                rig.start_chain(transfers + UNFINAL_TRANSFERS)
                last = transfers // TRANSFERS_PER_BLOCK
                source = CHAIN | {"dataset_name": f"ethereum.{name}", "end_block": last}
                file = rig.write({"out": out}, source)
                figures += compare(rig, work, file, out is not nowhere, options.runs)
    return Outcome(figures)
