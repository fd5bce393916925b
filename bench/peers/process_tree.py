"""The CPU time and memory of a process together with its descendants."""

import os
from contextlib import suppress
from pathlib import Path

from bench.measure import memory_of

ENDED = (FileNotFoundError, ProcessLookupError)


def members(pid: int) -> list[int]:
    found = [pid]
    with suppress(*ENDED):
        for thread in os.listdir(f"/proc/{pid}/task"):
            with suppress(*ENDED):
                for child in Path(f"/proc/{pid}/task/{thread}/children").read_text().split():
                    found += members(int(child))
    return found


def cpu_seconds(pid: int) -> float:
    """Includes the children that have ended, such as Postgres's backends."""
    ticks = 0
    for member in members(pid):
        with suppress(*ENDED):
            fields = Path(f"/proc/{member}/stat").read_text().rpartition(")")[2].split()
            ticks += sum(map(int, fields[11:15]))
    return ticks / os.sysconf("SC_CLK_TCK")


def peak_bytes(pid: int) -> int:
    """The sum of the peaks of those that are running."""
    total = 0
    for member in members(pid):
        with suppress(*ENDED):
            total += memory_of(member)
    return total
