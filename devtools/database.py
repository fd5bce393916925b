"""Plain SQL against one database, and the queries that follow a pipeline's progress."""

from typing import Any

import psycopg

from devtools.node import Transfer
from devtools.process import Process


class Database:
    """Connects for each statement, so it outlives a restart of the server. Parameters are %s."""

    def __init__(self, url: str) -> None:
        self.url = url

    def execute(self, statement: str, *parameters: object) -> None:
        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute(statement, parameters or None)

    def rows(self, query: str, *parameters: object) -> list[tuple[Any, ...]]:
        with psycopg.connect(self.url, autocommit=True) as connection:
            return connection.execute(query, parameters or None).fetchall()

    def value(self, query: str, *parameters: object) -> Any:
        [(value,)] = self.rows(query, *parameters)
        return value

    def transfers(self, table: str) -> list[Transfer]:
        """A table of `erc20_transfers` rows in chain order, to compare with Node.transfers."""
        columns = ", ".join(Transfer._fields)
        query = f"SELECT {columns} FROM {table} ORDER BY block_number, log_index"
        return [Transfer(*row) for row in self.rows(query)]

    def everything(self) -> dict[str, list[tuple[Any, ...]]]:
        """The rows of every table, Penstock's own included."""
        tables = self.rows("SELECT relid::regclass::text FROM pg_stat_user_tables")
        return {name: self.rows(f"SELECT t::text FROM {name} t ORDER BY 1") for (name,) in tables}

    def position(self, pipeline: str, source: str, schema: str = "public") -> int:
        """The last block that every writer of the pipeline has committed, or -1."""
        query = f"""SELECT coalesce(min((checkpoint -> %s::text ->> 'unit')::bigint), -1)
                    FROM {schema}._penstock_positions WHERE pipeline = %s"""
        return int(self.value(query, source, pipeline))

    def wait_for_block(
        self, block: int, run: Process, pipeline: str, source: str, schema: str = "public"
    ) -> None:
        run.wait_until(lambda: self.position(pipeline, source, schema) >= block, f"block {block}")
