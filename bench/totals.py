"""Balances beside Turbo's method and a keyed sink, and a cached join beside a cached check."""

import tempfile
import time
from collections.abc import Callable
from itertools import batched, chain

import psycopg
from psycopg import pq

from bench.kernels import PROGRAM, build_program
from bench.kernels.worker import start_worker
from bench.measure import Figure, Options, Outcome, medians, say
from bench.rig import CHAIN, TRANSFERS_PER_BLOCK, WATCHLIST, Node, Rig, sink
from bench.sink import TURBO_BATCH_ROWS
from devtools.penstock import Penstock
from devtools.postgres import LocalPostgres

COLUMNS = ["id", "wallet", "token", "change"]
CHANGES: dict[str, Node] = {
    "changes": {
        "type": "sql",
        "primary_key": "id",
        "sql": """SELECT id || '+' AS id, recipient AS wallet, address AS token, amount AS change
                  FROM rows UNION ALL SELECT id || '-', sender, address, -amount FROM rows""",
    }
}
TURBOS_TABLES = """
    CREATE TABLE timed.landing (id text COLLATE "C", wallet text, token text, change numeric(78,0),
                                _gs_op text DEFAULT 'i', _gs_checkpoint_epoch bigint DEFAULT 0,
                                PRIMARY KEY (id, _gs_op));
    CREATE TABLE timed.balances ({typed}, balance numeric, PRIMARY KEY ({groups}));
    CREATE FUNCTION timed.add_up() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
      INSERT INTO timed.balances AS b
      SELECT {groups}, sum(CASE _gs_op WHEN 'd' THEN -change ELSE change END) FROM new_rows
      GROUP BY {groups} ON CONFLICT ({groups}) DO UPDATE SET balance = b.balance + excluded.balance;
      RETURN NULL;
    END $$;
    CREATE TRIGGER add_up AFTER INSERT ON timed.landing REFERENCING NEW TABLE AS new_rows
    FOR EACH STATEMENT EXECUTE FUNCTION timed.add_up()"""


def landing_statement(parameters: int) -> bytes:
    numbers = batched(range(1, parameters + 1), len(COLUMNS))
    values = ", ".join("(" + ", ".join(f"${n}" for n in row) + ")" for row in numbers)
    updates = ", ".join(f"{name} = excluded.{name}" for name in COLUMNS[1:])
    return f"""INSERT INTO timed.landing ({", ".join(COLUMNS)}) VALUES {values}
               ON CONFLICT (id, _gs_op) DO UPDATE SET {updates}""".encode()


class Balances:
    """Two rows for each of a chain's transfers, which each side must add up or store."""

    def __init__(self, rig: Rig, transfers: int) -> None:
        self._rig, self._transfers = rig, transfers
        rig.start_chain(transfers)
        rig.reset()
        self._store_rows()
        rig.database.execute("CREATE TABLE model AS TABLE timed.changes")
        with (
            psycopg.connect(rig.database.url) as connection,
            connection.cursor().copy("COPY model TO STDOUT") as out,
        ):
            lines = b"".join(bytes(chunk) for chunk in out).splitlines()
        if len(lines) != 2 * transfers:
            raise RuntimeError("the table differs from the chain's transfers")
        self._parameters = [
            list(chain.from_iterable(line.split(b"\t") for line in batch))
            for batch in batched(lines, TURBO_BATCH_ROWS)
        ]

    def measure(self, groups: list[str], runs: int) -> list[Figure]:
        rig, listed = self._rig, ", ".join(groups)
        expected = f"(SELECT {listed}, sum(change) FROM model GROUP BY {listed})"
        typed = ", ".join(f'{name} text COLLATE "C"' for name in groups)
        turbos = TURBOS_TABLES.format(typed=typed, groups=listed)
        sides = {
            "Penstock": self._side(lambda: self._add_up(groups), "timed.balances", expected),
            "Turbo's method": self._side(self._land, "timed.balances", expected, turbos),
            "the keyed sink": self._side(self._store_rows, "timed.changes", "model"),
        }
        rates = medians(sides, runs)
        work = f"Balances of {self._transfers:,} transfers, {rig.digest(expected)[0]:,} groups"
        return [
            Figure(
                work,
                other,
                rates["Penstock"] / rates[other],
                at_least=target,
                basis=f"Penstock {rates['Penstock']:,.0f} transfers/s; {other} {rates[other]:,.0f}",
            )
            for other, target in [("Turbo's method", 5), ("the keyed sink", 1)]
        ]

    def join(self, runs: int) -> Figure:
        rig = self._rig
        rig.reset(
            """CREATE SCHEMA streamling; CREATE TABLE streamling.wallets AS
               SELECT wallet AS value, count(*) AS customer_id FROM model GROUP BY 1"""
        )
        wallets = WATCHLIST | {"cache": True, "columns": {"customer_id": "bigint"}}

        def side(query: str) -> Callable[[], float]:
            transforms: dict[str, Node] = {
                "wallets": wallets,
                "kept": {"type": "sql", "primary_key": "id", "sql": query},
            }
            out: Node = {"type": "blackhole", "from": "kept"}
            source = CHAIN | {"pushdown": "static"}
            return lambda: rig.run(rig.write({"out": out}, source, transforms)).seconds

        join = "SELECT id, customer_id FROM rows JOIN wallets ON value = recipient"
        check = "SELECT id FROM rows WHERE dynamic_table_check('wallets', recipient)"
        seconds = medians({"join": side(join), "check": side(check)}, runs)
        return Figure(
            f"Time of a job with a cached join, {self._transfers:,} transfers that all match",
            "a cached check",
            seconds["join"] / seconds["check"],
            at_most=2,
            basis="; ".join(f"{name}: {each:.2f} s" for name, each in seconds.items()),
        )

    def _side(
        self, load: Callable[[], None], table: str, expected: str, *setup: str
    ) -> Callable[[], float]:
        digest = self._rig.digest(expected)

        def run() -> float:
            self._rig.reset(*setup)
            start = time.perf_counter()
            load()
            seconds = time.perf_counter() - start
            if self._rig.digest(table) != digest:
                raise RuntimeError("the outputs differ")
            return round(self._transfers / seconds)

        return run

    def _store_rows(self) -> None:
        rows = sink("changes", "changes", primary_key="id")
        self._rig.run(self._rig.write({"out": rows}, transforms=CHANGES))

    def _add_up(self, groups: list[str]) -> None:
        totals = sink("changes") | {"type": "postgres_aggregate", "agg_table": "balances"}
        del totals["table"]
        totals["group_by"] = {name: {} for name in groups}
        totals["aggregate"] = {"balance": {"fn": "sum", "from": "change"}}
        self._rig.run(self._rig.write({"out": totals}, transforms=CHANGES))

    def _land(self) -> None:
        """The parameters are encoded already, and the landing table is never purged."""
        with psycopg.connect(self._rig.database.url, autocommit=True) as connection:
            server, prepared = connection.pgconn, 0
            for parameters in self._parameters:
                if len(parameters) != prepared:
                    prepared = len(parameters)
                    server.prepare(b"", landing_statement(prepared))
                result = server.exec_prepared(b"", parameters)
                if result.status != pq.ExecStatus.COMMAND_OK:
                    raise RuntimeError(result.error_message)


def cached_join(options: Options, period: int) -> Figure:
    keys, probes = options.scaled(1_000_000), options.scaled(2_000_000)
    check = "SELECT address FROM logs WHERE dynamic_table_check('pools', address)"
    join = "SELECT address, customer_id FROM logs JOIN pools ON value = address"
    with (
        tempfile.TemporaryDirectory(prefix="penstock-joins-") as folder,
        start_worker(PROGRAM, "join", folder, str(keys), str(probes), str(period)) as worker,
    ):
        digest = worker.ask(check)["digest"]
        sides = {"join": worker.side(join, digest), "check": worker.side(check, digest)}
        seconds = medians(sides, options.runs)
    return Figure(
        f"Cost of a cached join, {keys:,} keys, {1 / period:.0%} of rows match",
        "a cached check",
        seconds["join"] / seconds["check"],
        at_most=2,
        basis="; ".join(
            f"{side}: {each / probes * 1e9:.1f} ns a row" for side, each in seconds.items()
        ),
    )


def measure(options: Options) -> Outcome:
    build_program()
    joins = [cached_join(options, period) for period in (100, 10, 1)]
    with LocalPostgres() as server, Penstock() as penstock:
        say("  preparing the rows")
        rig = Rig(penstock, server.url)
        balances = Balances(rig, options.scaled(1_000_000, TRANSFERS_PER_BLOCK))
        figures = balances.measure(["wallet"], options.runs)
        figures += balances.measure(["wallet", "token"], options.runs)
        return Outcome([*figures, *joins, balances.join(options.runs)])
