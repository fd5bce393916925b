"""Half an hour at the head, with reorgs and watchlist edits, in which nothing may grow."""

import random
import statistics
import time
from pathlib import Path

from bench.measure import Figure, Options, Outcome, memory_of
from bench.rig import CHAIN, WATCHED, WATCHLIST, Node, Rig, sink
from devtools.penstock import Penstock
from devtools.postgres import LocalPostgres
from devtools.receiver import Receiver

MINUTES = 30
STEP_SECONDS = 0.25  # Each step mines a block.
MOST_GROWTH = 1.05
TOGGLE = """WITH gone AS (DELETE FROM streamling.wallets WHERE value = %s RETURNING 1)
            INSERT INTO streamling.wallets SELECT %s WHERE NOT EXISTS (SELECT FROM gone)"""


def standing_rows(receiver: Receiver) -> set[str]:
    last = {row["id"]: row["_gs_op"] for row in receiver.rows}
    return {row_id for row_id, operation in last.items() if operation != "d"}


def measure(options: Options) -> Outcome:
    seconds, dice = 60 * MINUTES * options.scale, random.Random(1)
    with LocalPostgres() as server, Penstock() as penstock, Receiver() as receiver:
        rig = Rig(penstock, server.url)
        chain = rig.start_chain(1000)
        wallets = sorted({each.sender for each in chain.transfers(1, 10)})[:200]
        rig.watch(wallets[:100])
        sinks: dict[str, Node] = {
            "everything": sink(primary_key="id"),
            "watched_only": sink("watched", "watched"),
            "hook": {"type": "webhook", "from": "watched", "url": receiver.url},
        }
        transforms = {"wallets": WATCHLIST | {"cache": True}, "watched": WATCHED}
        run = penstock.start_pipeline(rig.write(sinks, CHAIN, transforms, job=False))

        def sample() -> dict[str, float]:
            process = Path(f"/proc/{run.pid}")
            journal = "SELECT count(*) FROM timed._penstock_journal"
            return {
                "MB of memory": memory_of(run.pid, "VmRSS") / 1e6,
                "Threads": len(list((process / "task").iterdir())),
                "Open files": len(list((process / "fd").iterdir())),
                "Journal rows": rig.database.value(journal),
                "MB of local state": sum(
                    f.stat().st_size for f in penstock.home.glob("**/*.sqlite*")
                )
                / 1e6,
            }

        samples, steps, end = [], 0, time.monotonic() + seconds
        while time.monotonic() < end:
            steps += 1
            if steps % 20 == 0:
                chain.reorg(dice.randint(1, 5))
            if steps % 4 == 0:
                rig.database.execute(TOGGLE, *[dice.choice(wallets)] * 2)
                samples.append(sample())
            chain.mine()
            time.sleep(STEP_SECONDS)
        rig.database.wait_for_block(chain.head(), run, "bench", "rows", "timed")
        if rig.database.transfers("timed.transfers") != chain.transfers(0, chain.head()):
            raise RuntimeError("the table differs from the chain's transfers")
        watched = {row_id for (row_id,) in rig.database.rows("SELECT id FROM timed.watched")}
        run.wait_until(lambda: watched and standing_rows(receiver) == watched, "equal outputs")

    # The first sixth is for warming up.
    sixth = max(len(samples) // 6, 1)
    length = f"a {seconds / 60:g}-minute run of {steps:,} blocks"
    figures = []
    for name in samples[0]:
        early = statistics.median(each[name] for each in samples[sixth : 2 * sixth])
        late = statistics.median(each[name] for each in samples[-sixth:])
        basis = f"{late:,.4g} against {early:,.4g}; {length}"
        figures.append(
            Figure(
                f"{name}, last sixth",
                "the second sixth",
                late / early,
                at_most=MOST_GROWTH,
                basis=basis,
                series="soak",
            )
        )
    return Outcome(figures)
