"""Times `penstock run` from a simulated node to a keyed table, beside bare binary COPY."""

import argparse
import os
import re
import resource
import statistics
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import psycopg

from devtools.database import Database
from devtools.node import Devnet, Transfer
from devtools.penstock import Penstock
from devtools.postgres import LocalPostgres
from devtools.signals import exit_on_stop_signals

PIPELINE = Path(__file__).with_name("transfers.yaml")
TRANSFERS_PER_BLOCK = 100
COLUMNS = ", ".join(Transfer._fields)


@dataclass
class PipelineRun:
    seconds: float
    peak_bytes: int
    cpu_seconds: float
    devnet_cpu_seconds: float


def cpu_seconds_of(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def cpu_seconds_of_ended_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def peak_bytes_of(pid: int) -> int:
    """Read while the program runs: getrusage would count the memory of this script, its parent."""
    found = re.search(r"VmHWM:\s+(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) * 1024 if found else 0


class Benchmark:
    """Each run fills a fresh table, whose contents must equal the Python model's."""

    def __init__(self, penstock: Penstock, database: Database, rows: int) -> None:
        self._penstock = penstock
        self._database = database
        self._chain = Devnet(
            penstock,
            f"--blocks={rows // TRANSFERS_PER_BLOCK}",
            f"--transfers-per-block={TRANSFERS_PER_BLOCK}",
        )
        penstock.secrets["DATABASE"] = database.url
        penstock.endpoints["ethereum"] = self._chain.url
        self._copy_data = penstock.home / "transfers.copy"

        # A first run warms the caches and supplies the table that the COPY side imitates.
        self._time_pipeline()
        database.execute("CREATE TABLE model (LIKE piped.transfers INCLUDING ALL)")
        self._load_model()
        self._expected = self._digest("model")
        if self._expected[0] != rows:
            raise RuntimeError(f"the chain holds {self._expected[0]} transfers, not {rows}")
        database.execute("TRUNCATE model")
        self._check_and_drop("piped")

    def run_pipeline(self) -> PipelineRun:
        run = self._time_pipeline()
        self._check_and_drop("piped")
        return run

    def run_copy(self) -> float:
        """One COPY of rows that are encoded already, in one transaction."""
        self._database.execute("CREATE SCHEMA copied")
        self._database.execute("CREATE TABLE copied.transfers (LIKE model INCLUDING ALL)")
        self._database.execute("CHECKPOINT")
        with psycopg.connect(self._database.url) as connection, self._copy_data.open("rb") as data:
            start = time.perf_counter()
            with connection.cursor().copy("COPY copied.transfers FROM STDIN (FORMAT binary)") as to:
                while chunk := data.read(1 << 17):
                    to.write(chunk)
            connection.commit()
            seconds = time.perf_counter() - start
        self._check_and_drop("copied")
        return seconds

    def _time_pipeline(self) -> PipelineRun:
        self._database.execute("CHECKPOINT")
        devnet_cpu = cpu_seconds_of(self._chain.process.pid)
        cpu = cpu_seconds_of_ended_children()
        start = time.perf_counter()
        run = self._penstock.start("run", PIPELINE)
        peak_bytes = 0
        while run.returncode is None:
            peak_bytes = max(peak_bytes, peak_bytes_of(run.pid))
            time.sleep(0.01)
        seconds = time.perf_counter() - start
        if run.returncode != 0:
            raise RuntimeError(f"penstock exited {run.returncode}:\n{run.stderr}")
        return PipelineRun(
            seconds,
            peak_bytes,
            cpu_seconds=cpu_seconds_of_ended_children() - cpu,
            devnet_cpu_seconds=cpu_seconds_of(self._chain.process.pid) - devnet_cpu,
        )

    def _load_model(self) -> None:
        head = self._chain.head()
        step = 50
        in_chain_order = "SELECT * FROM model ORDER BY block_number, log_index"
        with psycopg.connect(self._database.url) as connection, self._copy_data.open("wb") as data:
            with connection.cursor().copy(f"COPY model ({COLUMNS}) FROM STDIN") as to:
                for first in range(1, head + 1, step):
                    for transfer in self._chain.transfers(first, min(first + step - 1, head)):
                        to.write_row(transfer)
            export = f"COPY ({in_chain_order}) TO STDOUT (FORMAT binary)"
            with connection.cursor().copy(export) as chunks:
                data.writelines(chunks)

    def _digest(self, table: str) -> tuple[object, ...]:
        query = f"SELECT count(*), sum(hashtextextended(t::text, 0)) FROM {table} t"
        return self._database.rows(query)[0]

    def _check_and_drop(self, schema: str) -> None:
        if self._digest(f"{schema}.transfers") != self._expected:
            raise RuntimeError(f"{schema}.transfers differs from the chain's transfers")
        self._database.execute(f"DROP SCHEMA {schema} CASCADE")


def report(rows: int, runs: list[PipelineRun], copies: list[float]) -> None:
    median = statistics.median
    pipeline_rate = rows / median(run.seconds for run in runs)
    copy_rate = rows / median(copies)
    print(f"{rows:,} simulated transfers into a keyed table, median of {len(runs)}, outputs equal")
    print(f"  penstock run       {pipeline_rate:>9,.0f} rows/s")
    print(f"  bare binary COPY   {copy_rate:>9,.0f} rows/s")
    print(f"  ratio              {pipeline_rate / copy_rate:>9.2f}")
    print(f"  penstock peak RSS  {median(run.peak_bytes for run in runs) / 1e6:>9.0f} MB")
    print(f"  penstock CPU       {median(run.cpu_seconds for run in runs):>9.2f} s")
    print(f"  devnet CPU         {median(run.devnet_cpu_seconds for run in runs):>9.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000, help="default: %(default)s")
    parser.add_argument("--runs", type=int, default=5, help="of each side; default: %(default)s")
    options = parser.parse_args()
    if options.runs < 1 or options.rows < 1 or options.rows % TRANSFERS_PER_BLOCK:
        parser.error(f"both must be positive, and --rows a multiple of {TRANSFERS_PER_BLOCK}")

    exit_on_stop_signals()
    runs, copies = [], []
    with LocalPostgres() as postgres, Penstock() as penstock:
        print("warming up and preparing the rows for COPY", file=sys.stderr)
        benchmark = Benchmark(penstock, Database(postgres.url), options.rows)
        for number in range(1, options.runs + 1):
            runs.append(benchmark.run_pipeline())
            copies.append(benchmark.run_copy())
            times = f"penstock {runs[-1].seconds:.2f} s, COPY {copies[-1]:.2f} s"
            print(f"run {number}: {times}", file=sys.stderr)
    report(options.rows, runs, copies)


if __name__ == "__main__":
    main()
