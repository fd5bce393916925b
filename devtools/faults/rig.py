"""One pipeline between a devnet and a database, with the model that says what it must write."""

import functools
import json
import random
import shutil
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import psycopg

from devtools.database import Database
from devtools.faults import tables
from devtools.faults.chain import FINALITY, Chain
from devtools.faults.habits import SHAPING, lasting_habits, name_of
from devtools.faults.history import await_done, compare_history
from devtools.faults.hooks import Emit, Hooks
from devtools.faults.verdict import WatchedRows, differences
from devtools.faults.wallets import Wallets, draw_backfilling
from devtools.node import Devnet
from devtools.penstock import Penstock
from devtools.process import Process
from devtools.provider import Provider
from devtools.socket_front import SocketFront, erratic
from devtools.waiting import PATIENCE_SECONDS

TRANSFERS_PER_BLOCK = 6


class Rig:
    """`url` reaches the database directly; the pipeline's secret must be set in `penstock`."""

    def __init__(
        self, penstock: Penstock, url: str, chance: random.Random, modelled: Sequence[str]
    ) -> None:
        self._penstock, self._url, self._chance = penstock, url, chance
        finality = chance.choice([0, 8, 8, 40, 40])
        # A node that calls its head final has reorgs all the same.
        self.deepest_reorg = finality or 40
        self._lasting_habits = lasting_habits(chance)
        self.habits = list(self._lasting_habits)  # All that the node has had.
        if finality == 0:
            self.habits.append("finalized is the head")
        # On the longer chain, a sink that starts late gets a reader of its own.
        flags = {"blocks": chance.choice([50, 50, 1100]), "seed": chance.randrange(2**31)}
        flags |= {"finality-depth": finality, "transfers-per-block": TRANSFERS_PER_BLOCK}
        self._node = Devnet(
            penstock,
            *(f"--{name}={value}" for name, value in flags.items()),
            *(f"--habit={habit}" for habit in self._lasting_habits),
        )
        penstock.endpoints["base"] = self._node.url
        if chance.random() < 0.3:
            self.habits.append("WebSocket")
            front = penstock.enter(SocketFront(penstock.enter(Provider(self._node))))
            front.tell = erratic(random.Random(chance.random()))
            penstock.endpoints["base"] = front.url
        self.chain = Chain(self._node)

        self._tracked = tables.TRACKED | (tables.JOINED if chance.random() < 0.6 else {})
        self.tables = {name: tables.MODELLED[name] for name in modelled} | tables.WATCHED
        self.tables |= dict(chance.sample(list(tables.AGGREGATED.items()), 3))
        self.tables |= self._tracked
        for kinds in (tables.OVERWRITTEN, tables.SCRIPTED, tables.HANDLED):
            self.tables |= dict([chance.choice(list(kinds.items()))])
        self._tuning = {name: self._tune() for name in self.tables}
        # The tables of watchlists stay at the head, since their models go by the time of an edit.
        is_stuck = "stuck-finality" in map(name_of, self._lasting_habits)
        delays: list[Emit] = [chance.choice([1, 3, 20]), *([] if is_stuck else ["finalized"])]
        fixed = [
            name for name, table in self.tables.items() if table.model and not table.gets_history
        ]
        self._emits = {
            name: chance.choice(delays) for name in chance.sample(fixed, chance.choice([0, 2, 4]))
        }
        self.hooks = penstock.enter(Hooks({"hook": 0, "delayed_hook": delays[-1]}))
        self.has_state_in_postgres = chance.random() < 0.4
        self._caching = chance.choice([False, True]), chance.choice(["triggers", "poll"])
        self._keys = set(chance.sample(tables.WATCHLIST_KEYS, 8))
        self._flag = False
        head = len(self.chain.blocks) - 1
        self._backfilling = replace(
            draw_backfilling(chance, head, self.deepest_reorg), has_owners="owned" in self._tracked
        )
        self._wallets = Wallets(chance, self.chain.blocks, self._backfilling.first_block)
        self._has_emptied_history = False  # Since the last comparison.
        self._names = tables.Names()
        self._watched = {name: WatchedRows(self._keys) for name in tables.WATCHED}
        self.compared: Counter[str] = Counter()
        self._runs: list[Process] = []
        self._first_start_is_secure = False
        self._execute(
            f"""CREATE SCHEMA streamling;
                CREATE TABLE {tables.WATCHLIST} (value text PRIMARY KEY,
                                                 updated_at timestamptz NOT NULL DEFAULT now());
                {_inserting(self._keys)};
                {Wallets.CREATION}; {self._wallets.add()}; {self._wallets.add()}"""
        )
        self.start()

    def start(self, *flags: str, blocks: Mapping[str, int] | None = None) -> None:
        """Does not wait for it, so the next fault may strike while it starts."""
        sinks = {
            name: (table, self._tuning[name] | {"emit": self._emits.get(name, 0)})
            for name, table in self.tables.items()
        }
        document = tables.pipeline_file(
            sinks,
            self._names,
            blocks or {},
            self._backfilling,
            *self._caching,
            self.hooks.handler_url,
        )
        hooks = self.hooks.sinks(self._names["transfers"])
        document["sinks"] |= {self._names[name]: sink for name, sink in hooks.items()}
        if self.has_state_in_postgres:
            document["state_secret_name"] = "DB"
        file = self._penstock.home / f"{self._chance.randrange(2**64)}.yaml"
        file.write_text(json.dumps(document))
        self.run: Process = self._penstock.start("run", file, *flags)
        self._runs.append(self.run)

    def secure_first_start(self) -> None:
        """Keeps a crash from taking back the dynamic tables, whose loss rightly stops a run."""
        if not self._first_start_is_secure:
            self.run.wait_for_log("is running")
            self._execute("CHECKPOINT")
            self._first_start_is_secure = True

    def wipe_disk(self) -> None:
        """Local state must first have moved to the database, which a start does."""
        if not self.has_state_in_postgres:
            self.has_state_in_postgres = True
            self.start()
            self.run.wait_for_log("is running")
            self.run.kill()
        for folder in self._penstock.home.iterdir():
            if folder.is_dir():
                shutil.rmtree(folder)

    def times_logged(self, text: str) -> int:
        return sum(run.stderr.count(text) for run in self._runs)

    def set_passing_habits(self, habits: Sequence[str]) -> None:
        self.habits += habits
        lasting = [habit for habit in self._lasting_habits if name_of(habit) not in SHAPING]
        self._node.set_habits(*lasting, *habits)

    def change_parallelism(self) -> None:
        for name in self._chance.sample(list(self.tables), 4):
            self._tuning[name] = self._tune()

    def add_sink(self) -> None:
        name = f"late_{len(self.tables)}"
        kinds = tables.MODELLED | tables.AGGREGATED | self._tracked | tables.OVERWRITTEN
        self.tables[name] = self._chance.choice(list(kinds.values()))
        self._tuning[name] = self._tune()
        self._note_emptied(name)

    def drop_table(self) -> None:
        name = self._chance.choice([name for name, table in self.tables.items() if table.model])
        self._execute(f"DROP TABLE IF EXISTS {name}")
        self._note_emptied(name)

    def rename_pipeline(self) -> None:
        self._rename(tables.PIPELINE)

    def rename_source(self) -> None:
        self._rename(self._chance.choice(list(tables.SOURCES)))

    def rename_sinks(self) -> None:
        for name in self._chance.sample([*self.tables, *self.hooks.emits], 3):
            self._rename(name)

    def truncate_table(self) -> None:
        self._truncate(self._chance.choice(list(self.tables)))

    def empty_keyless_tables(self) -> None:
        """After a start with --clear-state has been refused for them, with nothing changed."""
        database = Database(self._url)
        before = database.everything()
        self.start("--clear-state")
        status = self.run.wait()
        if status != 1 or "TRUNCATE" not in self.run.stderr or database.everything() != before:
            raise RuntimeError(f"--clear-state was not refused cleanly:\n{self.run.stderr}")
        for name in ["pool_witness", *self.tables]:
            table = self.tables.get(name)
            if (
                not table
                or table.adds_up
                or table.is_made_by_code
                or "primary_key" not in table.keys
            ):
                self._truncate(name)

    def run_job(self, *flags: str, first: int, last: int) -> None:
        """Whatever its range, a table of ids must keep each row that is still on the chain."""
        database = Database(self._url)
        canonical = {(log.id,) for block in self.chain.blocks for log in block.logs}
        before = {
            name: canonical.intersection(database.rows(f"SELECT id FROM {name}"))
            for name, table in self.tables.items()
            if table.keys.get("primary_key", "id") == "id" and not table.adds_up
        }
        self._backfilling = self._backfilling.for_a_job()
        self.start(*flags, blocks={"start_at": first, "end_block": last})
        self.run.wait_for_log("is running")
        if last >= len(self.chain.due("finalized")):
            self.chain.mine(FINALITY)  # The job waits until its delayed sinks may have that block.
        if self.run.wait():
            raise RuntimeError(f"the job failed:\n{self.run.stderr}")
        for name, rows in before.items():
            if lost := rows.difference(database.rows(f"SELECT id FROM {name}")):
                raise AssertionError(f"the job took {len(lost)} canonical rows from {name}")

    def edit_watchlist(self) -> None:
        listed = sorted(self._keys)
        old = self._chance.choice(listed)
        new = self._chance.choice([key for key in tables.WATCHLIST_KEYS if key not in listed])
        name, others = tables.WATCHLIST, self._keys - {old}
        edits = [(f"UPDATE {name} SET value = '{new}' WHERE value = '{old}'", others | {new})]
        if len(listed) < 12:
            edits.append((_inserting({new}), self._keys | {new}))
        if len(listed) > 4:
            edits.append((f"DELETE FROM {name} WHERE value = '{old}'", others))
            flag = {tables.FLAG} if self._flag else set()
            edits.append((f"TRUNCATE {name}; {_inserting(others | flag)}", others))
        statement, self._keys = self._chance.choice(edits)
        self._execute(statement)
        for rows in self._watched.values():
            rows.list_became(self._keys)

    def add_wallets(self) -> None:
        self._execute(self._wallets.add())

    def edit_wallets(self) -> str:
        """Returns the kind of edit."""
        kind, statement = self._wallets.edit()
        self._execute(statement)
        return kind

    def compare(self) -> list[str]:
        """Waits for the pipeline to reach the head, and returns what is wrong with each table."""
        self._execute(self._wallets.restore())
        self.await_history()
        tracked = self._wallets.tracked_blocks()
        blocks = self.chain.blocks
        with psycopg.connect(self._url, autocommit=True) as connection:

            def read(query: str) -> list[tables.Row]:
                found = connection.execute(query).fetchall()
                self.compared.update(rows=len(found), tables=1)
                return found

            # These come first, since they must be right as soon as the keys are done.
            problems = compare_history(self.tables, tracked, read, self._may_be_done_early())
            self._has_emptied_history = False
            self.chain.forks.clear()
            for name, model in tables.FILLED.items():
                self._await_keys(name, len(list(model(blocks))))
                problems[name] = differences(read(f"SELECT value FROM {name}"), model(blocks))
            for name, table in self.tables.items():
                if table.model and not table.gets_history:
                    found = read(table.query.format(name=name))
                    due = self.chain.due(self._emits.get(name, 0))
                    problems[name] = differences(found, table.model(due))
            for name in self.hooks.emits:
                problems[name] = self._problem_of_hook(name)
            # New blocks can hide a wrong undo, so those tables came first.
            self._await_cache()
            for name, rows in self._watched.items():
                found = read(self.tables[name].query.format(name=name))
                problems[name] = rows.settle(found, blocks, self._keys)
        return [f"{name}: {problem}" for name, problem in problems.items() if problem]

    def catch_up(self) -> None:
        self.run.wait_for_log("is running")
        if self._backfilling.starts_at_latest:
            # After a reorg below its start, such a stream moves only with its first block.
            self.chain.mine(1)
        query = """SELECT sink, checkpoint FROM _penstock_positions
                   WHERE pipeline = %s AND sink = ANY (%s)"""
        emits: dict[str, Emit] = {"witness": 0, "pool_witness": 0}
        emits |= {self._names[name]: self._emits.get(name, 0) for name in self.tables}
        sinks = list(emits)
        hashes = {
            emit: self.chain.hash_at(len(self.chain.due(emit)) - 1) for emit in set(emits.values())
        }
        behind: dict[str, object] = {}
        with psycopg.connect(self._url, autocommit=True) as connection:

            def are_level() -> bool:
                found = connection.execute(query, [self._names[tables.PIPELINE], sinks]).fetchall()
                behind.clear()
                behind.update(dict.fromkeys(set(sinks) - {sink for sink, _ in found}))
                behind.update(
                    {sink: at for sink, at in found if not self._is_at(at, hashes[emits[sink]])}
                )
                return not behind

            try:
                self.run.wait_until(are_level, f"block {len(self.chain.blocks) - 1}")
            except TimeoutError as error:
                raise TimeoutError(f"{error}\nThese sinks are behind: {behind}") from None

    def await_history(self) -> None:
        """As a user would: until the sinks are at the head, and each listed wallet is done."""
        self.catch_up()
        await_done(self.run, self._url, self._names[tables.PIPELINE], self._wallets.first_blocks())

    def _problem_of_hook(self, name: str) -> str:
        """Only the requests show how far a webhook has come."""
        due = self.chain.due(self.hooks.emits[name])
        with suppress(TimeoutError):
            self.run.wait_until(lambda: not self.hooks.problem(name, due))
        self.compared.update(rows=sum(len(block.transfers) for block in due), tables=1)
        return self.hooks.problem(name, due)

    def _may_be_done_early(self) -> bool:
        """Keys stay done for a moment after a table loses rows from before the source's start."""
        if not self._backfilling.starts_late:
            return False
        query = "SELECT max((origin -> %s::text ->> 'unit')::bigint) FROM _penstock_positions"
        before_start = Database(self._url).value(query, self._names["of_wallets"])
        return self._has_emptied_history or any(at <= before_start for at in self.chain.forks)

    def _note_emptied(self, name: str) -> None:
        if name in self._watched:
            self._watched[name].table_was_emptied()
        self._has_emptied_history |= name in self.tables and self.tables[name].gets_history

    def _is_at(self, checkpoint: Mapping[str, Mapping[str, Any]], block_hash: str) -> bool:
        """The blocks from before a clearing only have to be on the chain."""
        cleared = [cursor for stream, cursor in checkpoint.items() if "(before clearing" in stream]
        current = [cursor for stream, cursor in checkpoint.items() if "(" not in stream]
        return {cursor.get("anchor") for cursor in current} == {block_hash} and all(
            self.chain.has_block(cursor["anchor"]) for cursor in cleared if cursor.get("anchor")
        )

    def _rename(self, first: str) -> None:
        self._names[first] = f"{first}{self._chance.choice('xyz')}"

    def _truncate(self, name: str) -> None:
        self._execute(
            f"DO $$ BEGIN TRUNCATE {name}; EXCEPTION WHEN undefined_table THEN NULL; END $$"
        )
        self._note_emptied(name)

    def _await_keys(self, name: str, count: int) -> None:
        """No sink waits for a table that none checks, as it reads a renamed source again."""
        stored = functools.partial(Database(self._url).value, f"SELECT count(*) FROM {name}")
        self.run.wait_until(lambda: stored() >= count, f"{count} keys in {name}")

    def _await_cache(self) -> None:
        """Flips a key after all edits so far, and mines until a new row shows it."""
        self._flag = not self._flag
        removal = f"DELETE FROM {tables.WATCHLIST} WHERE value = '{tables.FLAG}'"
        self._execute(_inserting({tables.FLAG}) if self._flag else removal)

        def shows_the_flag() -> bool:
            self.chain.mine(1)
            self.catch_up()
            with psycopg.connect(self._url) as connection:
                return connection.execute("SELECT flag FROM witness").fetchall() == [(self._flag,)]

        self.run.wait_until(shows_the_flag, "the cache to show the last edit")
        # No later crash may take back what is about to be judged.
        self._execute("CHECKPOINT")

    def _execute(self, statements: str) -> None:
        with psycopg.connect(self._url) as connection:
            connection.execute(
                f"""SET LOCAL synchronous_commit = on;
                    SET LOCAL lock_timeout = '{PATIENCE_SECONDS}s'; {statements}"""
            )

    def _tune(self) -> dict[str, object]:
        batch_size = 20_000 if len(self.chain.blocks) > 1000 else self._chance.choice([15, 20_000])
        return {"parallelism": self._chance.choice([1, 1, 2, 3]), "batch_size": batch_size}


def _inserting(keys: set[str]) -> str:
    values = ", ".join(f"('{key}')" for key in sorted(keys))
    return f"INSERT INTO {tables.WATCHLIST} (value) VALUES {values}"
