"""The clock stops at Postgres's commit timestamp, so measuring adds no work."""

import statistics
from collections.abc import Mapping

from bench.rig import Rig
from devtools.node import Node
from devtools.process import Process

COMMITS = """SELECT block_number, extract(epoch FROM max(pg_xact_commit_timestamp(xmin)))::float8
             FROM timed.transfers GROUP BY 1"""


def delays_of(rig: Rig, node: Node, run: Process, published: Mapping[int, float]) -> list[float]:
    """In milliseconds, once the table has exactly the node's transfers for those blocks."""
    first = min(published)
    expected = node.transfers(first, node.head())
    stored = f"(SELECT * FROM timed.transfers WHERE block_number >= {first})"
    run.wait_until(lambda: rig.database.transfers(stored) == expected, "the node's transfers")
    committed = dict(rig.database.rows(COMMITS))
    return [1000 * (committed[block] - time) for block, time in published.items()]


def p99_of(delays: list[float]) -> float:
    return statistics.quantiles(delays, n=100, method="inclusive")[98]
