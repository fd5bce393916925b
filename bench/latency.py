"""From a block's being visible at the node to its rows' being committed."""

import random
import statistics
import time

import psycopg

from bench.measure import Figure, Options, Outcome
from bench.rig import CHAIN, TRANSFERS_PER_BLOCK, Rig, sink
from devtools.node import Devnet
from devtools.penstock import Penstock
from devtools.postgres import LocalPostgres
from devtools.waiting import PATIENCE_SECONDS

POLL_INTERVAL_MS = 250  # The default.
# A notification is sent only once its transaction has committed.
ANNOUNCE = """
    CREATE FUNCTION announce() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        PERFORM pg_notify('block', NEW.checkpoint -> 'rows' ->> 'unit'); RETURN NULL; END $$;
    CREATE TRIGGER announce AFTER UPDATE ON timed._penstock_positions
        FOR EACH ROW EXECUTE FUNCTION announce()"""


def block_delays(rig: Rig, chain: Devnet, blocks: int) -> list[float]:
    """Mines one block at a time for a pipeline that is at the head. In milliseconds."""
    dice, delays = random.Random(1), []
    rig.database.execute(ANNOUNCE)
    with psycopg.connect(rig.database.url, autocommit=True) as listener:
        listener.execute("LISTEN block")
        for _ in range(blocks):
            time.sleep(dice.uniform(0, POLL_INTERVAL_MS / 1000))  # Any moment between two polls.
            start = time.perf_counter()
            block = chain.mine()
            news = listener.notifies(timeout=PATIENCE_SECONDS)
            next(each for each in news if int(each.payload) == block)
            delays.append((time.perf_counter() - start) * 1000)
            news.close()
    return delays


def p99_of(delays: list[float]) -> float:
    return statistics.quantiles(delays, n=100, method="inclusive")[98]


def measure(options: Options) -> Outcome:
    blocks = options.scaled(100, 2) * options.runs
    with LocalPostgres() as server, Penstock() as penstock:
        rig = Rig(penstock, server.url)
        chain = rig.start_chain(100 * TRANSFERS_PER_BLOCK)
        run = penstock.start_pipeline(
            rig.write({"archive": sink(primary_key="id")}, CHAIN, job=False)
        )
        rig.database.wait_for_block(chain.head(), run, "bench", "rows", "timed")
        delays = block_delays(rig, chain, blocks)
        if rig.database.transfers("timed.transfers") != chain.transfers(0, chain.head()):
            raise RuntimeError("the table differs from the chain's transfers")

    p99 = p99_of(delays)
    basis = (
        f"{blocks} blocks; median {statistics.median(delays):.0f} ms, slowest {max(delays):.0f} ms"
    )
    work, beside = "Block visible to rows committed, p99", f"a poll every {POLL_INTERVAL_MS} ms"
    return Outcome([Figure(work, beside, p99, "ms", at_most=POLL_INTERVAL_MS + 50, basis=basis)])
