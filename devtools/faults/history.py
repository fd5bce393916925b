"""Judges history as an application would: once its keys are done, the tables must be right."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

import psycopg

from devtools.faults.chain import Block
from devtools.faults.tables import Row, Table
from devtools.faults.verdict import differences
from devtools.process import Process
from devtools.waiting import wait_until


def await_done(run: Process, url: str, pipeline: str, first_blocks: Mapping[str, int]) -> None:
    """Until `_penstock_backfills` has just these keys, each done from its first block."""
    query = """SELECT key, from_block, state, error FROM streamling._penstock_backfills
               WHERE pipeline = %s"""
    wanted = [(key, first, "done", None) for key, first in first_blocks.items()]
    with psycopg.connect(url, autocommit=True) as connection:

        def problem() -> str:
            return differences(connection.execute(query, [pipeline]).fetchall(), wanted)

        try:
            run.wait_until(lambda: not problem(), "the wallets to be done")
        except TimeoutError as error:
            raise TimeoutError(f"{error}\n_penstock_backfills: {problem()}") from None


def compare_history(
    tables: Mapping[str, Table],
    blocks: Sequence[Block],
    read: Callable[[str], list[Row]],
    is_patient: bool,
) -> dict[str, str]:
    """What is wrong with each table that gets history. With `is_patient`, what stays wrong."""
    wanted = {
        name: list(table.model(blocks))
        for name, table in tables.items()
        if table.gets_history and table.model
    }

    def problem(name: str) -> str:
        return differences(read(tables[name].query.format(name=name)), wanted[name])

    problems = {name: problem(name) for name in wanted}
    if not is_patient or not any(problems.values()):
        return problems
    with suppress(TimeoutError):
        wait_until(lambda: not any(map(problem, wanted)))
    return {name: problem(name) for name in wanted}
