"""What every benchmark shares: interleaved runs, medians, and figures that know their target."""

import os
import re
import resource
import statistics
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from devtools.penstock import ROOT
from devtools.process import Process

# Each is a module with `measure(options) -> Outcome`.
HEADLINE_SUITES = ["peers", "sink", "decoding", "latency"]
SUITES = [*HEADLINE_SUITES, "kernels", "totals", "backfill", "cache", "scripts", "scale", "soak"]
RESULTS = ROOT / "build" / "bench"
LEAST_SECONDS = 5  # Of a turn, so that a moment's noise does not decide it.


@dataclass(frozen=True)
class Options:
    runs: int  # Of each side.
    scale: float  # 1 is the size that the docs state.

    def scaled(self, size: int, multiple: int = 1) -> int:
        return max(round(size * self.scale / multiple), 1) * multiple

    def mean_seconds(self, timed: Callable[[], float]) -> float:
        """Repeats the work until it has taken LEAST_SECONDS, on however fast a machine."""
        seconds = [timed()]
        while sum(seconds) < LEAST_SECONDS * self.scale:
            seconds.append(timed())
        return statistics.mean(seconds)


@dataclass(frozen=True)
class Figure:
    """A measured value and its target. Most are ratios of Penstock to something else."""

    work: str
    beside: str
    value: float
    unit: str = "x"
    at_least: float | None = None
    at_most: float | None = None
    basis: str = ""  # The medians behind the value, separated by "; ".
    series: str = ""  # Set where figures of different work share medians.

    def result(self) -> str:
        if self.value >= 1000:
            return self._with_unit(f"{self.value:,.0f}")
        # A near miss must not look like its target.
        forms = (f"{self.value:.{digits}g}" for digits in count(3))
        targets = () if self.is_met() else (self.at_least, self.at_most)
        return self._with_unit(next(form for form in forms if float(form) not in targets))

    def target(self) -> str:
        bounds = [("at least", self.at_least), ("at most", self.at_most)]
        return ", ".join(
            f"{word} {self._with_unit(f'{n:g}')}" for word, n in bounds if n is not None
        )

    def _with_unit(self, number: str) -> str:
        return number + ("" if self.unit[:1] in "x%" else " ") + self.unit

    def is_met(self) -> bool:
        return (self.at_least is None or self.value >= self.at_least) and (
            self.at_most is None or self.value <= self.at_most
        )


@dataclass
class Outcome:
    figures: list[Figure]
    versions: dict[str, str] = field(default_factory=dict)  # Of the peers.


@dataclass(frozen=True)
class Usage:
    seconds: float
    cpu_seconds: float
    peak_bytes: int


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def interleave[T](
    sides: Mapping[str, Callable[[], T]], runs: int, show: Callable[[T], str] = str
) -> dict[str, list[T]]:
    """Calls each side in turn, `runs` times over. Each side checks its own output."""
    results: dict[str, list[T]] = {name: [] for name in sides}
    for number in range(1, runs + 1):
        for name, side in sides.items():
            results[name].append(side())
            say(f"  run {number}, {name}: {show(results[name][-1])}")
    return results


def medians(sides: Mapping[str, Callable[[], float]], runs: int) -> dict[str, float]:
    return {name: statistics.median(values) for name, values in interleave(sides, runs).items()}


def cpu_seconds_of(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def memory_of(pid: int, kind: str = "VmHWM") -> int:
    """Read while the program runs: getrusage would count the memory of this script, its parent."""
    found = re.search(rf"{kind}:\s+(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) * 1024 if found else 0


def _cpu_seconds_of_ended_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run_to_end(start: Callable[[], Process]) -> Usage:
    """Times a whole process, which must succeed."""
    cpu, began = _cpu_seconds_of_ended_children(), time.perf_counter()
    process = start()
    peak_bytes = 0
    while process.returncode is None:
        peak_bytes = max(peak_bytes, memory_of(process.pid))
        time.sleep(0.005)
    seconds = time.perf_counter() - began
    if process.returncode != 0:
        raise RuntimeError(f"exit status {process.returncode}:\n{process.stderr}")
    return Usage(round(seconds, 3), round(_cpu_seconds_of_ended_children() - cpu, 2), peak_bytes)
