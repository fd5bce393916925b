"""Tracks a wallet and its past on a simulated chain into Postgres, and checks what it shows."""

import sys
import time
from collections import Counter

from devtools.database import Database
from devtools.node import Devnet, Transfer
from devtools.penstock import ROOT, Penstock
from devtools.postgres import LocalPostgres
from devtools.process import Process
from devtools.signals import exit_on_stop_signals

PIPELINE = "examples/wallet-tracker.yaml"
WATCHLIST = "streamling.watched_wallets"
BACKFILLS = "streamling._penstock_backfills"
TABLE = "public.wallet_transfers"
SECONDS_PER_BLOCK = 1.0
PAST_ROWS_SHOWN = 3

NEXT_STEPS = f"""\
    export PENSTOCK_RPC_ETHEREUM=https://your-node.example
    export PENSTOCK_SECRET_DATABASE=postgresql://user:password@localhost/mydb
    build/penstock run {PIPELINE}

  and, from any Postgres client:

    INSERT INTO {WATCHLIST} (value) VALUES ('0x...');
    SELECT * FROM {TABLE};"""


def heading(text: str) -> None:
    print(f"\n\033[1m{text}\033[0m" if sys.stdout.isatty() else f"\n{text}")


def short(address: str) -> str:
    return f"{address[:6]}..{address[-4:]}"


class Demo:
    def __init__(self, chain: Devnet, database: Database, run: Process) -> None:
        self._chain = chain
        self._database = database
        self._run = run
        self._expected: list[Transfer] = []
        self._wait_for(chain.head())
        senders = Counter(transfer.sender for transfer in chain.transfers(1, chain.head()))
        [(self.wallet, _)] = senders.most_common(1)

    def execute(self, statement: str) -> None:
        print(f"  sql> {statement};\n")
        self._database.execute(statement)

    def add_wallet(self) -> int:
        """Adds the wallet and shows its past arrive. Returns how many transfers were missing."""
        head = self._chain.head()
        had = set(self._expected)
        self._expected = self._own(self._chain.transfers(1, head))
        missing = [each for each in self._expected if each not in had]
        if not missing:
            raise RuntimeError("the wallet has no past to show")

        self.execute(f"INSERT INTO {WATCHLIST} (value) VALUES ('{self.wallet}')")
        began = time.monotonic()
        done = f"SELECT 1 FROM {BACKFILLS} WHERE key = %s AND state = 'done' AND to_block = %s"
        self._run.wait_until(
            lambda: self._database.rows(done, self.wallet, head), "the wallet's history"
        )
        print(f"  {BACKFILLS} says 'done' after {time.monotonic() - began:.1f} s")
        self._check(self._database.transfers(TABLE), "after the wallet's history")
        print(
            f"  blocks {missing[0].block_number} to {missing[-1].block_number}:"
            f" {len(missing)} past transfers arrived, and the table has {len(self._expected)} rows"
        )
        for transfer in missing[:PAST_ROWS_SHOWN]:
            print(f"      block {transfer.block_number}: {self._describe(transfer)}")
        if len(missing) > PAST_ROWS_SHOWN:
            print(f"      and {len(missing) - PAST_ROWS_SHOWN} more")
        return len(missing)

    def follow(self, blocks: int, *, watched: bool) -> int:
        """Mines and shows blocks. Returns how many transfers the wallet had in them."""
        count = 0
        for _ in range(blocks):
            next_block_at = time.monotonic() + SECONDS_PER_BLOCK
            count += self._follow_block(watched)
            time.sleep(max(0, next_block_at - time.monotonic()))
        if count == 0:
            raise RuntimeError("the wallet made no transfers, so these blocks show nothing")
        return count

    def _follow_block(self, watched: bool) -> int:
        block = self._chain.mine()
        self._wait_for(block)
        on_chain = self._chain.transfers(block, block)
        own = self._own(on_chain)
        if watched:
            self._expected += own
        stored = self._database.transfers(TABLE)
        arrived = [each for each in stored if each.block_number == block]
        print(
            f"  block {block}: {len(on_chain)} transfers, {len(own)} of this wallet,"
            f" {len(arrived)} written to Postgres"
        )
        for transfer in arrived:
            print(f"      {self._describe(transfer)}")
        self._check(stored, f"after block {block}")
        return len(own)

    def _own(self, transfers: list[Transfer]) -> list[Transfer]:
        return [each for each in transfers if self.wallet in (each.sender, each.recipient)]

    def _check(self, stored: list[Transfer], when: str) -> None:
        if stored != self._expected:
            raise RuntimeError(
                f"{when}, the {len(stored)} rows of {TABLE} are not"
                f" the {len(self._expected)} that the chain calls for"
            )

    def _describe(self, transfer: Transfer) -> str:
        if transfer.sender == self.wallet:
            party = f"sent to       {short(transfer.recipient)}"
        else:
            party = f"received from {short(transfer.sender)}"
        return f"{party}  token {short(transfer.address)}  amount {transfer.amount}"

    def _wait_for(self, block: int) -> None:
        self._database.wait_for_block(block, self._run, "wallet-tracker", "transfers")


def perform(postgres: LocalPostgres, penstock: Penstock) -> None:
    chain = Devnet(penstock, "--blocks=100", "--transfers-per-block=15")
    database = Database(postgres.url)
    print(f"  Postgres         127.0.0.1:{postgres.port}")
    print(f"  simulated chain  {chain.url}")
    penstock.secrets["DATABASE"] = database.url
    penstock.endpoints["ethereum"] = chain.url
    run = penstock.start_pipeline(ROOT / PIPELINE)
    print(f"  pipeline         penstock run {PIPELINE}")
    chain.mine()
    demo = Demo(chain, database, run)

    heading(f"2. The watchlist is empty, so wallet {short(demo.wallet)} goes unnoticed")
    demo.follow(3, watched=False)

    heading("3. Add the wallet with plain SQL, and its past arrives by itself")
    past = demo.add_wallet()

    heading("4. Its new transfers arrive as they are mined")
    live = demo.follow(9, watched=True)

    heading("5. Remove it, and its transfers stop arriving")
    demo.execute(f"DELETE FROM {WATCHLIST} WHERE value = '{demo.wallet}'")
    demo.follow(5, watched=False)

    heading("6. Add it again, and only the gap is filled")
    gap = demo.add_wallet()

    if (status := run.terminate()) != 0:
        raise RuntimeError(f"penstock exited {status}:\n{run.stderr}")
    print(f"\n  Checked against the chain: each of the wallet's {past + live + gap} transfers is")
    print(f"  there exactly once: {past} from its past, {live} live and {gap} from the gap.")


def main() -> int:
    exit_on_stop_signals()
    heading("1. Start a throwaway Postgres, a simulated chain and the pipeline")
    try:
        with LocalPostgres() as postgres, Penstock() as penstock:
            perform(postgres, penstock)
    except (RuntimeError, TimeoutError) as error:
        print(f"\nThe demo failed: {error}", file=sys.stderr)
        return 1
    heading("7. All cleaned up. To run the same file against a real chain:")
    print(f"\n{NEXT_STEPS}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
