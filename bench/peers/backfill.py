"""One timed backfill into a fresh database, checked against the model."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import psycopg
from psycopg import sql

from bench.peers import model, process_tree
from bench.peers.indexers import INDEXERS, OURS, Job
from bench.peers.slow_calls import slow_calls
from bench.peers.workloads import Workload
from devtools.node import Devnet
from devtools.postgres import LocalPostgres
from devtools.process import Process

PATIENCE_SECONDS = 300
KEYLESS = """
    SELECT relname FROM pg_class c
    WHERE relkind = 'r' AND relnamespace = to_regnamespace('public') AND relname = ANY (%s)
      AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisunique)"""

type Connection = psycopg.Connection[tuple[Any, ...]]


@dataclass(frozen=True)
class Run:
    work: int  # In the workload's unit.
    seconds: float
    peak_bytes: int
    node_cpu_seconds: float

    def __str__(self) -> str:
        return (
            f"{self.work:,} in {self.seconds:.2f} s, {self.work / self.seconds:,.0f} a second,"
            f" {self.peak_bytes / 1e6:.0f} MB, {self.node_cpu_seconds:.1f} s of the node's CPU"
        )


class Backfill:
    """Of blocks 0 to `last_block`. It runs the model once, and the indexer at each call."""

    def __init__(
        self,
        indexer: str,
        workload: Workload,
        last_block: int,
        node: Devnet,
        postgres: LocalPostgres,
    ) -> None:
        self._indexer, self._workload, self._last_block = indexer, workload, last_block
        self._node, self._postgres = node, postgres
        tables = model.Tables()
        self._work = workload.model(node, last_block, tables)
        if not tables.last[1]:
            raise SystemExit(f"bench: {workload.name} has no rows at this --scale; raise it")
        self._digests = {table: tables.digest(table) for table in workload.tables}
        self._last_table, self._last_row = tables.last

    def __call__(self) -> Run:
        url, held = self._node.url, self._workload.call_seconds
        with (
            slow_calls(url, held) if held else nullcontext(url) as node_url,
            self._fresh_database() as database_url,
            psycopg.connect(database_url, autocommit=True) as connection,
        ):
            job = Job(self._workload, self._last_block, node_url, database_url)
            with INDEXERS[self._indexer](job) as start:
                run = self._time(start, connection)
            self._check(connection)
        return run

    def _time(self, start: Callable[[], Process], connection: Connection) -> Run:
        """Penstock's clock covers its whole process. A peer's has neither its start nor its end."""
        queries = self._node.call("devnet_logQueries")
        node_cpu = process_tree.cpu_seconds(self._node.process.pid)
        began = time.perf_counter()
        with start() as process:
            if self._indexer == OURS:
                peak_bytes = _watch(process, lambda: process.returncode == 0)
            else:
                _watch(process, lambda: self._node.call("devnet_logQueries") != queries)
                began = time.perf_counter()
                peak_bytes = _watch(process, self._finder_of_last_row(connection))
            seconds = time.perf_counter() - began
        node_cpu = process_tree.cpu_seconds(self._node.process.pid) - node_cpu
        return Run(self._work, seconds, peak_bytes, node_cpu)

    def _finder_of_last_row(self, connection: Connection) -> Callable[[], bool]:
        source = None

        def has_last_row() -> bool:
            nonlocal source
            if not (source := source or self._rows_of(connection, self._last_table)):
                return False
            query = sql.SQL("SELECT text FROM ({}) rows WHERE id = %s").format(source)
            found = connection.execute(query, self._last_row[:1], prepare=False).fetchone()
            return found == ("|".join(map(str, self._last_row)),)

        return has_last_row

    def _check(self, connection: Connection) -> None:
        query = sql.SQL(
            "SELECT count(*), coalesce(sum(('x' || left(md5(text), 15))::bit(60)::bigint), 0)"
            " FROM ({}) rows"
        )
        for table, expected in self._digests.items():
            source = self._rows_of(connection, table)
            found = connection.execute(query.format(source)).fetchone() if source else None
            if found != expected:
                raise RuntimeError(f"{self._indexer}'s {table} has {found}, not {expected}")
        # Penstock may put off building a key, but not past the end of its time.
        if keyless := connection.execute(KEYLESS, [list(self._digests)]).fetchall():
            raise RuntimeError(f"{self._indexer} has left {keyless} without a key")

    def _rows_of(self, connection: Connection, table: str) -> sql.Composed | None:
        """A query of each row's id and text, if the table exists. Envio capitalises its name."""
        found = connection.execute(
            "SELECT relname FROM pg_class"
            " WHERE relname IN (%s, %s) AND relnamespace = to_regnamespace('public')",
            [table, table.capitalize()],
        ).fetchone()
        if not found:
            return None
        columns = sql.SQL(", ").join(map(sql.Identifier, self._workload.tables[table]))
        query = sql.SQL("SELECT id, concat_ws('|', id, {}) AS text FROM {}")
        return query.format(columns, sql.Identifier(found[0]))

    @contextmanager
    def _fresh_database(self) -> Iterator[str]:
        url = self._postgres.create_database()
        with psycopg.connect(self._postgres.url, autocommit=True) as server:
            # No run may pay for the writes or the vacuuming of another.
            server.execute("CHECKPOINT")
            yield url
            name = sql.Identifier(url.rpartition("/")[2])
            server.execute(sql.SQL("DROP DATABASE {} WITH (FORCE)").format(name))


def _watch(process: Process, is_done: Callable[[], bool]) -> int:
    """Waits for the condition, and returns the peak memory until then."""
    began, peak_bytes = time.perf_counter(), 0
    while True:
        peak_bytes = max(peak_bytes, process_tree.peak_bytes(process.pid))
        status, seconds = process.returncode, time.perf_counter() - began
        if is_done():
            return peak_bytes
        if status is not None or seconds > PATIENCE_SECONDS:
            log = process.stdout + process.stderr
            raise RuntimeError(f"the indexer did not finish (exit status {status}):\n{log}")
        # Polling takes CPU from the indexer, so it is only as fine as the result needs.
        time.sleep(max(0.02, seconds / 200))
