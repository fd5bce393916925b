"""From a block's being visible at the node to the notification of its commit."""

import random
import time

import psycopg

from bench.rig import Rig
from devtools.node import Devnet
from devtools.waiting import PATIENCE_SECONDS

POLL_INTERVAL_MS = 250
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
