"""A round is a new database, chain and pipeline, and some faults, all chosen by one seed."""

import random
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, field

from devtools.database import Database
from devtools.faults.habits import name_of
from devtools.faults.injector import Injector
from devtools.faults.rig import Rig
from devtools.faults.tables import MODELLED
from devtools.penstock import Penstock
from devtools.pooler import LocalPooler
from devtools.postgres import LocalPostgres
from devtools.proxy import Proxy

FAULTS_PER_ROUND = 25
# Half of them, since the cost of a fault follows the number of connections.
TABLES_PER_ROUND = 6
# Often, because later writes to a key hide an earlier mistake.
FAULTS_PER_COMPARISON = 5
LOG_LINES_SHOWN = 40
# Signs that the faults had an effect.
LOG_PHRASES = (
    "trying again",
    "reorganisation; going back",
    "resumes from what is stored",
    "adopts the position",
    "was truncated",
    "fetching the history",
)


@dataclass
class Figures:
    faults: Counter[str] = field(default_factory=Counter)
    changes: Counter[str] = field(default_factory=Counter)
    habits: Counter[str] = field(default_factory=Counter)
    logged: Counter[str] = field(default_factory=Counter)
    compared: Counter[str] = field(default_factory=Counter)


class RoundFailed(AssertionError):
    """Says what went wrong, and how to run the round again."""


def run_round(seed: int, count: int, figures: Figures, pooled: bool = False) -> None:
    history: list[str] = []
    habits: list[str] = []
    try:
        _run_round(random.Random(seed), count, figures, pooled, history, habits)
    except Exception as error:
        replay = f"./dev faults --seed {seed} --count {count}" + (" --pooler" if pooled else "")
        raise RoundFailed(
            f"{error}\nThe faults so far: {'; '.join(history)}\n"
            f"The node's habits so far: {'; '.join(habits) or 'none'}\n"
            f"Seed {seed} failed. To replay its choices (timing will differ): {replay}"
        ) from error


def _run_round(
    chance: random.Random,
    count: int,
    figures: Figures,
    pooled: bool,
    history: list[str],
    habits: list[str],
) -> None:
    settings: dict[str, object] = {"max_connections": 200, "shared_buffers": "32MB"}
    # An ANALYZE just after a TRUNCATE can hide it, and the sink then waits for its user to decide.
    settings["autovacuum"] = "off"
    if chance.random() < 0.5:
        # A crash then takes back confirmed commits, as a failover to a lagging standby does.
        settings |= {"synchronous_commit": "off", "wal_writer_delay": "10s"}
    with ExitStack() as stack:
        server = stack.enter_context(LocalPostgres(fsync=False, settings=settings))
        _make_logins_cheap(server)
        port = stack.enter_context(LocalPooler(server)).port if pooled else server.port
        proxy = stack.enter_context(Proxy(port))
        penstock = stack.enter_context(Penstock())
        penstock.secrets["DB"] = proxy.url_for(server.url)
        rig = Rig(penstock, server.url, chance, chance.sample(list(MODELLED), TABLES_PER_ROUND))
        stack.callback(lambda: habits.extend(rig.habits))
        injector = Injector(rig, proxy, server, chance)
        for done in range(1, count + 1):
            history.append(injector.inject())
            if done % FAULTS_PER_COMPARISON and done < count:
                continue
            if problems := rig.compare():
                log = rig.run.stderr.splitlines()[-LOG_LINES_SHOWN:]
                raise AssertionError("\n".join([*log, "Tables differ from the model:", *problems]))
        figures.faults.update(history)
        figures.changes.update(injector.changes)
        figures.habits.update(map(name_of, rig.habits))
        figures.logged.update({text: rig.times_logged(text) for text in LOG_PHRASES})
        figures.compared.update(rig.compared)


def _make_logins_cheap(server: LocalPostgres) -> None:
    """Each start makes dozens of connections. Postgres 16 and later can hash passwords less."""
    Database(server.url).execute(
        f"""SELECT set_config(name, '1', false) FROM pg_settings WHERE name = 'scram_iterations';
            ALTER ROLE CURRENT_USER PASSWORD '{server.password}'"""
    )
