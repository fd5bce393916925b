"""The faults. Each strikes while rows are on their way, most at a chosen protocol message."""

import random
import time
from collections.abc import Callable
from contextlib import suppress

from devtools.faults.habits import HIDING, name_of, passing_habits
from devtools.faults.rig import Rig
from devtools.postgres import LocalPostgres
from devtools.proxy import Link, Message, Proxy
from devtools.receiver import Answer, Request
from devtools.waiting import wait_until

# Any change of the chain makes every sink commit, so this many commits are sure to come.
MOST_COMMITS_SKIPPED = 6
# A new wallet is taken up in one commit, and then each of three sinks commits its history.
MOST_HISTORY_COMMITS_SKIPPED = 4


class Injector:
    def __init__(self, rig: Rig, proxy: Proxy, server: LocalPostgres, chance: random.Random):
        self._rig, self._proxy, self._server, self._chance = rig, proxy, server, chance
        self.changes: list[str] = []  # What was changed besides, for the figures.

    def inject(self) -> str:
        """Returns the kind of fault."""
        faults: list[tuple[int, str, Callable[[], None]]] = [
            (3, "kill -9 at a random time", self._kill_at_random),
            (3, "kill -9 at COMMIT", self._kill_at_commit),
            (1, "SIGTERM", self._terminate),
            (1, "second copy takes over", self._take_over),
            (3, "server crash", self._crash_server),
            (3, "cut before COMMIT arrives", lambda: self._hold().cut()),
            (3, "cut before COMMIT's reply", lambda: self._finish(self._hold(), commits=True)),
            (2, "COMMIT arrives after the cut", self._commit_late),
            (3, "cut at another statement", lambda: self._hold(Message.is_statement).cut()),
            (1, "every connection cut", self._cut_all),
            (3, "reorg", self._reorg_after_writes),
            (4, "reorg during a rollback", self._reorg_during_rollback),
            (5, "bad habits of the node", self._show_habits),
            (2, "TRUNCATE while it runs", self._truncate),
            (2, "--clear-state", self._start_over),
            (2, "a job over another range", self._run_another_range),
            (2, "kill -9 during a webhook's request", self._kill_during_request),
        ]
        [(_, kind, fault)] = self._chance.choices(faults, [weight for weight, *_ in faults])
        # Otherwise most faults would meet a pipeline that is still starting after the last one.
        if (readiness := self._chance.random()) < 0.3:
            self._rig.catch_up()
        elif readiness < 0.8:
            self._rig.run.wait_for_log("is running")
        self._sometimes(0.3, "watchlist edit", self._rig.edit_watchlist)
        self._sometimes(0.2, "webhooks fail", lambda: self._rig.hooks.misbehave(self._chance))
        for _ in range(self._chance.choice([0, 0, 1, 2])):
            self._edit_wallets()
        fault()
        return kind

    def _kill_at_random(self) -> None:
        self._mine()
        self._kill_after_a_pause()

    def _kill_at_commit(self) -> None:
        link = self._hold()
        self._rig.run.kill()
        self._finish(link)
        self._restart()

    def _kill_during_request(self) -> None:
        hooks, run = self._rig.hooks, self._rig.run
        answer = self._chance.choice([Answer(), Answer(503)])

        def kill(_: Request) -> Answer:
            run.kill()
            return answer

        run.wait_for_log("is running")
        usual, hooks.answer = hooks.answer, kill
        self._mine()
        run.wait_until(lambda: run.returncode is not None, "a request")
        hooks.answer = usual
        self._restart()

    def _terminate(self) -> None:
        self._rig.run.wait_for_log("is running")
        self._finish(self._hold())
        if status := self._rig.run.terminate():
            raise RuntimeError(f"SIGTERM made it exit {status}:\n{self._rig.run.stderr}")
        self._restart()

    def _take_over(self) -> None:
        """The older copy's COMMIT lands while the newer one starts, and both then run on."""
        older = self._rig.run
        older.wait_for_log("is running")
        link = self._hold()
        self._rig.change_parallelism()
        self._rig.start()
        self._pause()
        self._finish(link, commits=True)
        self._rig.run.wait_for_log("is running")
        self._mine()
        if older.wait() != 1 or "taken over" not in older.stderr:
            raise RuntimeError(f"the older copy did not give way:\n{older.stderr}")

    def _crash_server(self) -> None:
        self._rig.secure_first_start()
        link = self._hold()
        self._finish(link)
        self._server.stop(immediate=True)
        self._sometimes(0.3, "reorg while the server is down", self._reorg)
        self._server.start()
        # Lost commits come to light at the next one.
        self._rig.chain.mine(1)

    def _commit_late(self) -> None:
        link = self._hold()
        link.cut_client()
        self._pause()
        self._finish(link, commits=True)

    def _cut_all(self) -> None:
        self._hold(Message.is_statement)
        self._proxy.cut_all()

    def _reorg_after_writes(self) -> None:
        self._finish(self._hold(), commits=True)
        self._reorg()

    def _reorg_during_rollback(self) -> None:
        for _ in range(self._chance.randint(1, 3)):
            link = self._hold(change=self._reorg)
            self._reorg()
            self._finish(link)

    def _show_habits(self) -> None:
        habits = passing_habits(self._chance, len(self._rig.chain.blocks) - 1)
        if hides_logs := bool(HIDING.intersection(map(name_of, habits))):
            self._rig.await_history()
        self._rig.set_passing_habits(habits)
        # Of a longer run of new blocks, the first are read as history.
        self._mine(most=8 if hides_logs else 25)
        self._sometimes(0.3, "reorg under bad habits", self._reorg_after_a_pause)
        self._sometimes(0.2, "kill -9 under bad habits", self._kill_after_a_pause)
        # They end here, because a hole that sank into history would only be sampled.
        self._rig.catch_up()
        if "silent-range" in map(name_of, habits):
            self._rig.await_history()  # A limit that ends before it is tested leaves no trace.
        self._rig.set_passing_habits([])

    def _truncate(self) -> None:
        self._mine()
        self._pause()
        self._rig.truncate_table()
        # It comes to light at the next commit.
        self._rig.chain.mine(1)

    def _start_over(self) -> None:
        self._stop_at_head()
        self._rig.empty_keyless_tables()
        if self._chance.random() < 0.5:
            self._rig.start("--clear-state")
            self._rig.run.wait_for_log("is running")
            return
        self.changes.append("--clear-state with an earlier end")
        last = self._chance.randrange(len(self._rig.chain.blocks))
        self._rig.run_job("--clear-state", first=0, last=last)
        self._restart()

    def _run_another_range(self) -> None:
        self._stop_at_head()
        head = len(self._rig.chain.blocks) - 1
        first, last = sorted(self._chance.randint(max(0, head - 80), head) for _ in range(2))
        self._rig.run_job(first=first, last=last)
        self._restart()

    def _stop_at_head(self) -> None:
        self._rig.catch_up()
        self._rig.run.terminate()
        self._sometimes(0.5, "reorg while stopped", self._reorg)
        self._mine()

    def _reorg_after_a_pause(self) -> None:
        self._pause()
        self._reorg()

    def _kill_after_a_pause(self) -> None:
        self._pause()
        self._rig.run.kill()
        self._restart()

    def _restart(self) -> None:
        self._sometimes(
            0.4 if self._rig.has_state_in_postgres else 0.08, "disk wiped", self._rig.wipe_disk
        )
        self._sometimes(0.5, "parallelism change", self._rig.change_parallelism)
        self._sometimes(0.4, "reorg while stopped", self._reorg)
        self._sometimes(0.1, "sink added", self._rig.add_sink)
        self._sometimes(0.1, "table dropped", self._rig.drop_table)
        self._sometimes(0.1, "table truncated while stopped", self._rig.truncate_table)
        self._sometimes(0.2, "sinks renamed", self._rig.rename_sinks)
        self._sometimes(0.2, "source renamed", self._rig.rename_source)
        self._sometimes(0.2, "pipeline renamed", self._rig.rename_pipeline)
        self._rig.start()

    def _hold(
        self,
        moment: Callable[[Message], bool] = Message.is_commit,
        change: Callable[[], None] | None = None,
    ) -> Link:
        """Changes the chain, and holds one of the messages that follow."""
        if change is None and self._chance.random() < 0.3:
            return self._hold_history(moment)
        trap = self._proxy.trap(moment, self._chance.randint(0, MOST_COMMITS_SKIPPED))
        (change or self._mine)()
        return self._rig.run.wait_until(lambda: trap.link, "a message to hold")

    def _hold_history(self, moment: Callable[[Message], bool]) -> Link:
        """Adds wallets while the chain stands still, so that the messages are their history's."""
        self.changes.append("fault aimed at history")
        self._rig.catch_up()
        trap = self._proxy.trap(moment, self._chance.randint(0, MOST_HISTORY_COMMITS_SKIPPED))
        self._rig.add_wallets()
        with suppress(TimeoutError):
            wait_until(lambda: trap.link, timeout=2)
        # Too few commits come if the sinks have no block yet that the wallets could lack.
        if not trap.link:
            self._mine()
        link = self._rig.run.wait_until(lambda: trap.link, "a message to hold")
        if self._chance.random() < 0.5:
            self._edit_wallets()
        return link

    def _edit_wallets(self) -> None:
        self.changes.append(self._rig.edit_wallets())

    def _finish(self, link: Link, commits: bool = False) -> None:
        if commits or self._chance.random() < 0.5:
            link.deliver()
        link.cut()

    def _mine(self, most: int = 25) -> None:
        self._rig.chain.mine(self._chance.choice([1, 1, 2, 3, 5, 8, most]))

    def _reorg(self) -> None:
        self._rig.chain.reorg(self._chance.randint(1, self._rig.deepest_reorg))

    def _pause(self) -> None:
        time.sleep(self._chance.uniform(0, 0.3))

    def _sometimes(self, probability: float, kind: str, change: Callable[[], None]) -> None:
        if self._chance.random() < probability:
            self.changes.append(kind)
            change()
