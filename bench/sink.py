"""The keyed Postgres sink beside bare COPY, Turbo's upsert and psql's \\copy."""

import os
import time
from collections.abc import Callable
from itertools import batched, chain

import psycopg
from psycopg import pq

from bench.measure import Figure, Options, Outcome, medians, run_to_end, say
from bench.rig import CHAIN, TRANSFERS_PER_BLOCK, Node, Rig, sink
from devtools.database import Database
from devtools.node import Transfer
from devtools.penstock import Penstock
from devtools.postgres import LocalPostgres
from devtools.process import Process

TURBO_BATCH_ROWS = 1000
COLUMNS = Transfer._fields
SAME_TABLE = "CREATE TABLE timed.transfers (LIKE model INCLUDING ALL)"
# Turbo leaves the key in the database's collation.
TURBOS_TABLE = f'{SAME_TABLE}; ALTER TABLE timed.transfers ALTER id TYPE text COLLATE "default"'
KEYED = {"archive": sink(primary_key="id")}


class Workload:
    """The transfers of a chain, which each side must put into `timed.transfers`."""

    def __init__(self, rig: Rig, rows: int, options: Options) -> None:
        rows = options.scaled(rows, TRANSFERS_PER_BLOCK)
        self.rig, self.rows, self._options = rig, rows, options
        self.url = rig.database.url
        node = rig.start_chain(rows)
        # This run also warms the caches. Its table is what the other sides imitate.
        rig.reset("DROP TABLE IF EXISTS model")
        rig.run(rig.write(KEYED))
        rig.database.execute("CREATE TABLE model (LIKE timed.transfers INCLUDING ALL)")
        rig.database.execute("INSERT INTO model SELECT * FROM timed.transfers")
        rig.database.execute("VACUUM ANALYZE model")
        self._expected = rig.digest("model")
        sample = rig.database.transfers(
            f"(SELECT * FROM model WHERE block_number > {node.head() - 200})"
        )
        if self._expected[0] != rows or sample != node.transfers(
            max(node.head() - 199, 0), node.head()
        ):
            raise RuntimeError("the table differs from the chain's transfers")

        self._binary = self.export("binary")

    def encode_upserts(self) -> None:
        lines = self.export("text").splitlines()
        self._parameters = [
            list(chain.from_iterable(line.split(b"\t") for line in batch))
            for batch in batched(lines, TURBO_BATCH_ROWS)
        ]

    def export(self, options: str) -> bytes:
        ordered = f"SELECT {', '.join(COLUMNS)} FROM model ORDER BY block_number, log_index"
        statement = f"COPY ({ordered}) TO STDOUT (FORMAT {options})"
        with psycopg.connect(self.url) as connection, connection.cursor().copy(statement) as out:
            return b"".join(bytes(chunk) for chunk in out)

    def side(self, load: Callable[[], object], *setup: str) -> Callable[[], float]:
        """Rows a second."""

        def run() -> float:
            self.rig.reset(*setup)
            start = time.perf_counter()
            load()
            seconds = time.perf_counter() - start
            if self.rig.digest() != self._expected:
                raise RuntimeError("the outputs differ")
            return seconds

        return lambda: round(self.rows / self._options.mean_seconds(run))

    def copy(self) -> None:
        """One COPY of rows that are encoded already."""
        statement = f"COPY timed.transfers ({', '.join(COLUMNS)}) FROM STDIN (FORMAT binary)"
        data, piece = memoryview(self._binary), 1 << 17
        with psycopg.connect(self.url) as connection, connection.cursor().copy(statement) as to:
            for start in range(0, len(data), piece):
                to.write(data[start : start + piece])

    def upsert(self) -> None:
        """A prepared statement with text parameters that are encoded already; each commits."""
        with psycopg.connect(self.url, autocommit=True) as connection:
            server, prepared = connection.pgconn, 0
            for parameters in self._parameters:
                if len(parameters) != prepared:
                    prepared = len(parameters)
                    server.prepare(b"", upsert_statement(prepared).encode())
                result = server.exec_prepared(b"", parameters)
                if result.status != pq.ExecStatus.COMMAND_OK:
                    raise RuntimeError(result.error_message)


def upsert_statement(parameters: int) -> str:
    numbers = batched(range(1, parameters + 1), len(COLUMNS))
    values = ", ".join("(" + ", ".join(f"${n}" for n in row) + ")" for row in numbers)
    updates = ", ".join(f"{name} = excluded.{name}" for name in COLUMNS if name != "id")
    return f"""INSERT INTO timed.transfers ({", ".join(COLUMNS)}) VALUES {values}
               ON CONFLICT (id) DO UPDATE SET {updates}"""


def compare(work: str, rates: dict[str, float], targets: dict[str, float]) -> list[Figure]:
    ours = rates["Penstock"]
    return [
        Figure(
            work,
            other,
            ours / rates[other],
            at_least=target,
            basis=f"Penstock {ours:,.0f} rows/s; {other} {rates[other]:,.0f} rows/s",
        )
        for other, target in targets.items()
    ]


def new_rows(load: Workload, runs: int) -> list[Figure]:
    file = load.rig.write(KEYED, CHAIN)
    sides = {
        "Penstock": load.side(lambda: load.rig.run(file), SAME_TABLE),
        "bare binary COPY": load.side(load.copy, SAME_TABLE),
        "Turbo's upsert, en_US key": load.side(load.upsert, TURBOS_TABLE),
        "Turbo's upsert, equal collation": load.side(load.upsert, SAME_TABLE),
    }
    targets = dict(zip(list(sides)[1:], [0.95, 5, 2], strict=True))
    return compare(f"Keyed sink, {load.rows:,} transfers", medians(sides, runs), targets)


def first_fill(load: Workload, runs: int) -> list[Figure]:
    file = load.rig.write(KEYED, CHAIN)

    def fill() -> None:
        load.rig.run(file)
        load.rig.database.value("SELECT 'timed.transfers_pkey'::regclass")

    sides = {"Penstock": load.side(fill), "bare binary COPY": load.side(load.copy, SAME_TABLE)}
    work = f"First fill of a table that Penstock creates, {load.rows:,} transfers"
    return compare(work, medians(sides, runs), {"bare binary COPY": 1.3})


def changed_rows(load: Workload, runs: int) -> list[Figure]:
    file = load.rig.write(KEYED, CHAIN)
    others = ", ".join("block_timestamp + 1" if c == "block_timestamp" else c for c in COLUMNS)
    stale = f"INSERT INTO timed.transfers ({', '.join(COLUMNS)}) SELECT {others} FROM model"
    setup = (SAME_TABLE, stale, "VACUUM ANALYZE timed.transfers")
    sides = {
        "Penstock": load.side(lambda: load.rig.run(file), *setup),
        "Turbo's upsert, equal collation": load.side(load.upsert, *setup),
    }
    work = f"{load.rows:,} rows that all conflict and change"
    return compare(work, medians(sides, runs), {"Turbo's upsert, equal collation": 1.3})


def csv_file(load: Workload, runs: int) -> list[Figure]:
    rig = load.rig
    path = rig.penstock.home / "transfers.csv"
    path.write_bytes(load.export("csv, HEADER"))
    source: Node = {"type": "file", "path": str(path), "format": "csv", "mode": {"type": "bounded"}}
    file = rig.write(KEYED, source)
    address = psycopg.conninfo.conninfo_to_dict(load.url)
    variables = {f"PG{key.upper()}": str(value) for key, value in address.items()}
    variables |= {"PGDATABASE": variables.pop("PGDBNAME"), "PATH": os.environ["PATH"]}
    copy = f"\\copy timed.transfers ({', '.join(COLUMNS)}) FROM '{path}' (FORMAT csv, HEADER)"
    command = ["psql", "-X", "-c", copy]
    sides = {
        "Penstock": load.side(lambda: rig.run(file), SAME_TABLE),
        "psql's \\copy": load.side(
            lambda: run_to_end(lambda: Process(command, variables)), SAME_TABLE
        ),
    }
    work = f"CSV file of {load.rows:,} rows to a keyed table"
    return compare(work, medians(sides, runs), {"psql's \\copy": 0.95})


def create_english_database(server: LocalPostgres) -> str:
    try:
        Database(server.url).execute(
            "CREATE DATABASE english TEMPLATE template0 LOCALE 'en_US.UTF-8'"
        )
    except psycopg.errors.WrongObjectType:
        remedy = "as root: localedef -i en_US -f UTF-8 en_US.UTF-8 (Debian's package is `locales`)"
        raise SystemExit(f"this suite needs the locale en_US.UTF-8; {remedy}") from None
    return server.url.rpartition("/")[0] + "/english"


def measure(options: Options) -> Outcome:
    with LocalPostgres() as server, Penstock() as penstock:
        rig = Rig(penstock, create_english_database(server))
        say("  preparing the rows")
        load = Workload(rig, 1_000_000, options)
        load.encode_upserts()
        figures = [
            figure
            for part in (new_rows, csv_file, changed_rows)
            for figure in part(load, options.runs)
        ]
        load = Workload(rig, 5_000_000, options)
        figures += first_fill(load, options.runs)
        return Outcome(figures, {"PostgreSQL": rig.database.value("SHOW server_version")})
