"""One timed backfill into a fresh database, checked against the expected rows."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import psycopg
from psycopg import sql

from bench.peers import process_tree
from bench.peers.indexers import Indexer, Job
from bench.peers.workloads import Workload
from devtools.node import Devnet, Node
from devtools.postgres import LocalPostgres
from devtools.process import Process
from devtools.provider import Provider, Reply

PATIENCE_SECONDS = 600

type Connection = psycopg.Connection[tuple[Any, ...]]


@dataclass(frozen=True)
class Run:
    seconds: float  # From the start of the process until every row is visible.
    peak_bytes: int
    indexer_cpu: float  # In seconds, as are the next three.
    node_cpu: float
    database_cpu: float
    harness_cpu: float  # This script: the proxy, if there is one, and the polling.
    # Known only behind the proxy.
    startup_seconds: float = 0  # Until the first eth_getLogs.
    requests: int = 0
    calls: int = 0
    reply_bytes: int = 0

    def share_of_cpu(self, part: float) -> float:
        return part / (self.indexer_cpu + self.node_cpu + self.database_cpu + self.harness_cpu)


class DistantNode(Provider):
    def __init__(self, upstream: Node, delay: float) -> None:
        super().__init__(upstream)
        self.delay = delay
        self.first_asked_for_logs = 0.0

    def answer(self, body: bytes) -> Reply:
        if self.log_filters and not self.first_asked_for_logs:
            self.first_asked_for_logs = time.perf_counter()
        return super().answer(body)


@dataclass(frozen=True)
class Testbed:
    node: Devnet
    postgres: LocalPostgres

    def backfill(self, indexer: Indexer, workload: Workload, delay: float) -> Run:
        """Without a delay, nothing stands between the indexer and the node."""
        if not delay:
            return self._time(indexer, workload, self.node)[1]
        with DistantNode(self.node, delay) as proxy:
            began, run = self._time(indexer, workload, proxy)
        return replace(
            run,
            startup_seconds=round(proxy.first_asked_for_logs - began, 3),
            requests=proxy.requests,
            calls=proxy.calls.total(),
            reply_bytes=proxy.reply_bytes,
        )

    def _time(self, indexer: Indexer, workload: Workload, node: Node) -> tuple[float, Run]:
        with (
            self._fresh_database() as url,
            psycopg.connect(url, autocommit=True) as connection,
            indexer(Job(workload, node.url, url)) as start,
        ):
            before, began = self._cpu_seconds(), time.perf_counter()
            with start() as process:
                ended, peak_bytes, indexer_cpu = _watch(process, connection, workload)
                used = [round(b - a, 2) for a, b in zip(before, self._cpu_seconds(), strict=True)]
            _check(connection, workload)
        node_cpu, database_cpu, harness_cpu = used
        seconds = round(ended - began, 3)
        return began, Run(seconds, peak_bytes, indexer_cpu, node_cpu, database_cpu, harness_cpu)

    def _cpu_seconds(self) -> list[float]:
        pid_file = self.postgres.folder.path / "data" / "postmaster.pid"
        servers = self.node.process.pid, int(pid_file.read_text().split()[0])
        return [*map(process_tree.cpu_seconds, servers), time.process_time()]

    @contextmanager
    def _fresh_database(self) -> Iterator[str]:
        url = self.postgres.create_database()
        with psycopg.connect(self.postgres.url, autocommit=True) as server:
            # No run may pay for the writes or the vacuuming of another.
            server.execute("CHECKPOINT")
            yield url
            name = sql.Identifier(url.rpartition("/")[2])
            server.execute(sql.SQL("DROP DATABASE {} WITH (FORCE)").format(name))


def _watch(
    process: Process, connection: Connection, workload: Workload
) -> tuple[float, int, float]:
    """Waits for the last row. Returns when it was seen, the peak memory and the CPU time."""
    began = time.perf_counter()
    peak_bytes, cpu_seconds = 0, 0.0
    while True:
        peak_bytes = max(peak_bytes, process_tree.peak_bytes(process.pid))
        cpu_seconds = max(cpu_seconds, process_tree.cpu_seconds(process.pid))
        status, now = process.returncode, time.perf_counter()
        if _has_all_rows(connection, workload):
            return now, peak_bytes, cpu_seconds
        if status is not None or now - began > PATIENCE_SECONDS:
            log = process.stdout + process.stderr
            raise RuntimeError(f"rows are missing (exit status {status}):\n{log}")
        # Polling takes CPU from the indexer, so it is only as fine as the result needs.
        time.sleep(max(0.01, (now - began) / 100))


def _has_all_rows(connection: Connection, workload: Workload) -> bool:
    # The count runs only once the key's index has the last row.
    query = sql.SQL("SELECT (SELECT count(*) FROM {0}) FROM {0} WHERE id = %s")
    try:
        found = connection.execute(
            query.format(sql.Identifier(workload.table)), [workload.rows[-1][0]], prepare=False
        ).fetchone()
    except psycopg.errors.UndefinedTable:
        return False
    return found is not None and found[0] >= len(workload.rows)


def _check(connection: Connection, workload: Workload) -> None:
    columns = connection.execute(
        "SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute"
        " WHERE attrelid = %s::regclass AND attnum > 0 ORDER BY attnum",
        [workload.table],
    ).fetchall()
    if columns != list(workload.columns.items()):
        raise RuntimeError(f"{workload.table} has other columns than expected: {columns}")
    indexes = connection.execute(
        "SELECT indisunique, indkey::text FROM pg_index WHERE indrelid = %s::regclass",
        [workload.table],
    ).fetchall()
    if indexes != [(True, "1")]:
        raise RuntimeError(f"{workload.table} must have one index, a unique one on id: {indexes}")
    rows = connection.execute(sql.SQL("TABLE {}").format(sql.Identifier(workload.table))).fetchall()
    expected = {row[0]: row for row in workload.rows}
    for row in rows:
        if row != (wanted := expected.pop(row[0], None)):
            raise RuntimeError(f"{workload.table} has {row} where {wanted} is expected")
    if expected:
        raise RuntimeError(f"{workload.table} lacks {len(expected)} rows")
