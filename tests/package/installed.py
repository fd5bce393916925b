"""Drives an installed tree as a user would, on a machine that never built it."""

import functools
import os
import re
import shlex
import subprocess
from pathlib import Path

from devtools.database import Database
from devtools.node import Devnet
from devtools.penstock import ROOT, Penstock
from devtools.process import Process

ENVIRONMENT = Path(os.environ["PENSTOCK_ENV"]).resolve()
AS_THIS_USER = [] if os.geteuid() == 0 else ["--map-current-user", "--keep-caps"]
UNSHARE = ["unshare", "--mount", *AS_THIS_USER]


@functools.cache
def can_mount():
    """Whether a process may have mounts of its own. Most containers forbid it."""
    trial = [*UNSHARE, "mount", "-t", "tmpfs", "hidden", ROOT]
    return subprocess.run(trial, capture_output=True).returncode == 0


class Installed(Penstock):
    """Where it may, runs each command with empty folders over the checkout and its tools."""

    def __init__(self, prefix):
        super().__init__()
        self.prefix = prefix
        self.mounts = [["-t", "tmpfs", "hidden", str(folder)] for folder in (ROOT, ENVIRONMENT)]

    def start(self, *arguments, env=None, program="bin/penstock"):
        command = ["env", "--chdir=/", self.prefix / program, *arguments]
        if can_mount():
            steps = [shlex.join(["mount", *mount]) for mount in self.mounts]
            command = [*UNSHARE, "sh", "-c", " && ".join([*steps, 'exec "$@"']), "sh", *command]
        return self.enter(Process(command, self.variables() | dict(env or {})))

    def variables(self):
        ours = {k: v for k, v in super().variables().items() if k.startswith("PENSTOCK_")}
        return ours | {"PATH": os.defpath, "HOME": str(self.home)}

    def output(self, *arguments, **options):
        process = self.start(*arguments, **options)
        assert process.wait() == 0, process.stderr
        return process.stdout.strip()

    def sql(self, statement):
        return self.output("db", "psql", "--", "-XAtq", "-c", statement)

    def assert_self_contained(self, pid):
        """Beside the tree, the process has loaded only glibc."""
        maps = Path(f"/proc/{pid}/maps").read_text()
        code = {Path(path) for path in re.findall(r" r-xp \S+ \S+ \d+ +(/.*)", maps)}
        foreign = {path for path in code if not path.is_relative_to(self.prefix)}
        glibc = re.compile(r"(ld|lib(c|m|dl|rt|pthread|resolv|nss_\w+))[-.].*")
        assert code - foreign
        assert [path for path in foreign if not glibc.fullmatch(path.name)] == []
        assert str(ENVIRONMENT) not in maps
        assert str(ROOT) not in maps


def track_a_wallet(penstock):
    """Runs the bundled example on the bundled Postgres and devnet, and checks its rows."""
    try:
        penstock.output("db", "start")
        _track_a_wallet(penstock, Database(penstock.output("db", "url")))
    finally:
        penstock("db", "stop")


def _track_a_wallet(penstock, database):
    chain = Devnet(penstock, "--blocks=50", "--transfers-per-block=15")
    penstock.endpoints["ethereum"] = chain.url
    run = penstock.start_pipeline(
        penstock.prefix / "share/doc/penstock/examples/wallet-tracker.yaml"
    )

    def follow(blocks):
        head = chain.mine(blocks)
        database.wait_for_block(head, run, "wallet-tracker", "transfers")
        return chain.transfers(head - blocks + 1, head)

    senders = [transfer.sender for transfer in follow(5)]
    wallet = max(senders, key=senders.count)
    penstock.sql(f"INSERT INTO streamling.watched_wallets (value) VALUES ('{wallet}')")
    follow(20)
    watched = [t for t in chain.transfers(0, chain.head()) if wallet in (t.sender, t.recipient)]
    run.wait_until(lambda: database.transfers("wallet_transfers") == watched, "the wallet's past")
    penstock.sql("DELETE FROM streamling.watched_wallets")
    follow(20)
    assert watched
    assert database.transfers("wallet_transfers") == watched

    _check_the_server(penstock)
    penstock.assert_self_contained(
        database.value("SELECT pg_read_file('postmaster.pid')").split()[0]
    )
    penstock.assert_self_contained(run.pid)
    assert run.terminate() == 0


def _check_the_server(penstock):
    """Each of these reads a file that conda's build would look for in its own folder."""
    for statement, expected in {
        "DO $$ BEGIN PERFORM 1; END $$; SELECT 'plpgsql'": "plpgsql",
        "SELECT timestamptz '2024-07-01 12:00Z' AT TIME ZONE 'Asia/Tokyo'": "2024-07-01 21:00:00",
        """SELECT 'ä' < 'b' COLLATE "de-x-icu", 'ä' < 'b' COLLATE "sv-x-icu" """: "t|f",
        "SELECT to_tsvector('english', 'the wallets')": "'wallet':2",
        "SELECT convert_to('é', 'LATIN9')": r"\xe9",
        "CREATE EXTENSION pgcrypto; SELECT length(digest('', 'sha256'))": "32",
    }.items():
        assert penstock.sql(statement) == expected
