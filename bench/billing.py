"""Counts what the wallet, token and factory examples ask of a node, with pushdown and without."""

import argparse
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from devtools.database import Database
from devtools.node import Devnet
from devtools.penstock import PROGRAM, ROOT, Penstock
from devtools.postgres import LocalPostgres
from devtools.provider import Provider
from devtools.signals import exit_on_stop_signals

HISTORY_BLOCKS = 5000
LIVE_BLOCKS = 50
WALLETS = 100


@dataclass(frozen=True)
class Setup:
    program: Path  # Runs the pipeline. The devnet is always PROGRAM's.
    blocks: int
    devnet_flags: list[str]


def measure(example: str, pushdown: bool, database: Database, setup: Setup) -> tuple[str, int]:
    """A line of the table, and the number of rows written."""
    text = (ROOT / "examples" / f"{example}.yaml").read_text()
    start = f"start_at: earliest\n    pushdown: {str(pushdown).lower()}"
    with Penstock() as host, Penstock(setup.program) as penstock:
        chain = Devnet(host, f"--blocks={setup.blocks}", *setup.devnet_flags)
        provider = penstock.enter(Provider(chain))
        penstock.secrets["DATABASE"] = database.url
        penstock.endpoints = {"ethereum": provider.url, "base": provider.url}
        file = penstock.home / "pipeline.yaml"
        file.write_text(re.sub(r"start_at: (latest|earliest)\n", start + "\n", text))

        sample = chain.transfers(1, min(100, setup.blocks))
        fifth_busiest_token, _ = Counter(each.address for each in sample).most_common()[4]
        wallets = list(dict.fromkeys(each.sender for each in sample))[:WALLETS]
        if example == "wallet-tracker":
            penstock("table", "add", file, "watchlist", *wallets)
        elif example == "token-tracker":
            penstock("table", "add", file, "tokens", fifth_busiest_token)

        run = penstock.start_pipeline(file)
        source = "logs" if example == "factory-pools" else "transfers"
        database.wait_for_block(chain.head(), run, example, source)
        requests, calls, size = provider.requests, provider.calls.copy(), provider.reply_bytes
        polls = provider.head_polls
        for _ in range(LIVE_BLOCKS):
            database.wait_for_block(chain.mine(), run, example, source)
        run.terminate()

    live_calls = provider.calls - calls
    live = [
        (provider.requests - requests) / LIVE_BLOCKS,
        (live_calls.total() - (provider.head_polls - polls)) / LIVE_BLOCKS,
        live_calls["eth_getLogs"] / LIVE_BLOCKS,
        (provider.reply_bytes - size) / LIVE_BLOCKS / 1e3,
    ]
    [table] = re.findall(r"^    table: (\w+)", text, re.MULTILINE)
    cells = [example, str(pushdown).lower(), requests, calls.total(), f"{size / 1e6:.1f}"]
    cells += [f"{each:.1f}" for each in live]
    return f"| {' | '.join(map(str, cells))} |", int(
        database.value(f"SELECT count(*) FROM {table}")
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.billing", description=__doc__)
    parser.add_argument("--program", type=Path, default=PROGRAM, help="runs the pipelines only")
    parser.add_argument("--blocks", type=int, default=HISTORY_BLOCKS, help="of history")
    parser.add_argument("flags", nargs="*", help="for the devnet, as in -- --habit=full-blooms")
    arguments = parser.parse_args()
    setup = Setup(arguments.program.absolute(), arguments.blocks, arguments.flags)

    exit_on_stop_signals()
    print(
        "| Example | pushdown | Requests | Calls | MB "
        "| Live: requests | calls without polls | eth_getLogs | kB |"
    )
    with LocalPostgres(fsync=False) as server:
        for example in ["wallet-tracker", "token-tracker", "factory-pools"]:
            rows = set()
            for pushdown in [True, False]:
                line, count = measure(example, pushdown, Database(server.create_database()), setup)
                print(line, flush=True)
                rows.add(count)
            if len(rows) > 1 or 0 in rows:
                raise SystemExit(f"{example} wrote {rows} rows")


if __name__ == "__main__":
    main()
