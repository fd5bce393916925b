"""A Postgres server, a simulated chain and the pipelines that several suites time."""

import json
import shutil
from collections.abc import Mapping
from pathlib import Path

from bench.measure import Usage, run_to_end
from devtools.database import Database
from devtools.node import Devnet
from devtools.penstock import Penstock

type Node = dict[str, object]

TRANSFERS_PER_BLOCK = 100
CHAIN: Node = {
    "type": "dataset",
    "dataset_name": "ethereum.erc20_transfers",
    "start_at": "earliest",
}
WATCHLIST: Node = {
    "type": "dynamic_table",
    "backend_type": "Postgres",
    "backend_entity_name": "wallets",
    "secret_name": "DATABASE",
}
WATCHED: Node = {
    "type": "sql",
    "primary_key": "id",
    "sql": """SELECT *, CASE WHEN dynamic_table_check('wallets', sender) THEN 'out' ELSE 'in' END
                        AS direction
              FROM rows WHERE dynamic_table_check('wallets', sender)
                           OR dynamic_table_check('wallets', recipient)""",
}


def sink(source: str = "rows", table: str = "transfers", **keys: object) -> Node:
    place = {"secret_name": "DATABASE", "schema": "timed", "table": table}
    return {"type": "postgres", "from": source, **place, **keys}


class Rig:
    """Everything that is timed goes into the schema `timed`. Every setting is the default."""

    def __init__(self, penstock: Penstock, url: str) -> None:
        self.penstock = penstock
        self.database = Database(url)
        penstock.secrets["DATABASE"] = url

    def start_chain(self, transfers: int, *flags: str) -> Devnet:
        blocks = transfers // TRANSFERS_PER_BLOCK
        density = f"--transfers-per-block={TRANSFERS_PER_BLOCK}"
        chain = Devnet(self.penstock, f"--blocks={blocks}", density, *flags)
        self.penstock.endpoints["ethereum"] = chain.url
        return chain

    def write(
        self,
        sinks: Mapping[str, Node],
        source: Node = CHAIN,
        transforms: Mapping[str, Node] | None = None,
        job: bool = True,
    ) -> Path:
        nodes = {"sources": {"rows": source}, "transforms": transforms or {}, "sinks": sinks}
        file = self.penstock.home / "pipeline.yaml"
        file.write_text(json.dumps({"name": "bench", "job": job, **nodes}))
        return file

    def reset(self, *statements: str) -> None:
        """Each run starts alike: no state or cache, an empty schema, these statements."""
        for folder in ("state", "cache"):
            shutil.rmtree(self.penstock.home / folder, ignore_errors=True)
        fresh = ("DROP SCHEMA IF EXISTS timed CASCADE", "CREATE SCHEMA timed")
        for statement in (*fresh, *statements, "CHECKPOINT"):
            self.database.execute(statement)

    def run(self, file: Path) -> Usage:
        """From an empty chain cache."""
        shutil.rmtree(self.penstock.home / "cache", ignore_errors=True)
        return run_to_end(lambda: self.penstock.start("run", file))

    def watch(self, wallets: list[str]) -> None:
        self.database.execute("CREATE SCHEMA streamling")
        self.database.execute(
            "CREATE TABLE streamling.wallets (value text PRIMARY KEY, updated_at timestamptz)"
        )
        self.database.execute("INSERT INTO streamling.wallets SELECT unnest(%s::text[])", wallets)

    def digest(self, table: str = "timed.transfers") -> tuple[object, ...]:
        query = f"SELECT count(*), sum(hashtextextended(t::text, 0)) FROM {table} t"
        return self.database.rows(query)[0]
