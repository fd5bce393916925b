"""Measures the memory and load time of a large cached dynamic table."""

import argparse
import json
import time

from bench.measure import memory_of
from devtools.database import Database
from devtools.node import Devnet
from devtools.penstock import Penstock
from devtools.postgres import LocalPostgres
from devtools.process import Process
from devtools.signals import exit_on_stop_signals
from devtools.waiting import wait_until

PATIENCE_SECONDS = 900
PIPELINE = {
    "name": "cached",
    "sources": {"chain": {"type": "dataset", "dataset_name": "matic.erc20_transfers"}},
    "transforms": {
        "list": {
            "type": "dynamic_table",
            "backend_type": "Postgres",
            "backend_entity_name": "list",
            "schema": "public",
            "secret_name": "DB",
            "cache": True,
            "cache_sync": "triggers",
            "cache_refresh_debounce_ms": 0,
        },
        "kept": {
            "type": "sql",
            "primary_key": "id",
            "sql": "SELECT id FROM chain WHERE dynamic_table_check('list', address)",
        },
    },
    "sinks": {"out": {"type": "print", "from": "kept"}},
}


def report(what: str, start: float, run: Process) -> None:
    seconds = time.perf_counter() - start
    print(f"  {what:<8} {seconds:>5.1f} s, peak RSS so far {memory_of(run.pid) / 1e6:.0f} MB")


def wait_for_row_of(block: int, chain: Devnet, run: Process) -> None:
    ids = [transfer.id for transfer in chain.transfers(block, block)]
    wait_until(lambda: any(each in run.stdout for each in ids), "a row", PATIENCE_SECONDS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keys", type=int, default=10_000_000, help="default: %(default)s")
    keys = parser.parse_args().keys

    exit_on_stop_signals()
    with LocalPostgres(fsync=False) as postgres, Penstock() as penstock:
        database = Database(postgres.url)
        database.execute(
            f"""CREATE TABLE list AS SELECT '0x' || md5(n::text) || '00000000' COLLATE "C" AS value
                FROM generate_series(1, {keys}) n;
                ALTER TABLE list ADD PRIMARY KEY (value)"""
        )
        database.execute("VACUUM ANALYZE list")
        chain = Devnet(penstock, "--blocks=1")
        penstock.secrets["DB"], penstock.endpoints["matic"] = database.url, chain.url
        (file := penstock.home / "cached.yaml").write_text(json.dumps(PIPELINE))

        print(f"{keys:,} addresses")
        start = time.perf_counter()
        run = penstock.start("run", file)
        wait_until(lambda: f"{keys} keys in memory" in run.stderr, "the load", PATIENCE_SECONDS)
        report("start", start, run)
        tokens = sorted({transfer.address for transfer in chain.transfers(1, 1)})
        for _ in range(3):
            # So large a statement causes a reload, during which two sets are in memory.
            database.execute("DELETE FROM list WHERE value = ANY (%s)", tokens)
            database.execute(
                """WITH old AS (DELETE FROM list WHERE ctid IN (SELECT ctid FROM list LIMIT 60000)
                                RETURNING value)
                   INSERT INTO list SELECT '0x00000000' || md5(value) FROM old
                   UNION ALL SELECT unnest(%s::text[])""",
                tokens,
            )
            start = time.perf_counter()
            wait_for_row_of(chain.mine(), chain, run)
            report("reload", start, run)


if __name__ == "__main__":
    main()
