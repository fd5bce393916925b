"""Measures how often a backfill for one rare wallet notices a hole in a node's logs."""

import argparse
import json
import random

from devtools.node import Devnet
from devtools.penstock import Penstock
from devtools.process import Process
from devtools.signals import exit_on_stop_signals

BLOCKS = 2000
RECENT_BLOCKS = 64
WARNING = "leaves out logs"
SHARES = [0.01, 0.02, 0.05, 0.1, 0.2]
# It has no transfer, so nothing but a sample can show the hole.
WALLET = "0x" + "12" * 20
PIPELINE = {
    "name": "holes",
    "job": True,
    "sources": {
        "transfers": {
            "type": "dataset",
            "dataset_name": "ethereum.erc20_transfers",
            "filter": f"sender = '{WALLET}' OR recipient = '{WALLET}'",
        }
    },
    "sinks": {"nowhere": {"type": "blackhole", "from": "transfers"}},
}


def notices(run: Process) -> bool:
    run.wait_until(lambda: WARNING in run.stderr or run.returncode == 0, "its end, or a warning")
    run.kill()
    return WARNING in run.stderr


def share_noticed(transfers: int, size: int, trials: int) -> float:
    chance = random.Random(size)
    noticed = 0
    with Penstock() as penstock:
        flags = f"--blocks={BLOCKS}", f"--transfers-per-block={transfers}", "--habit=full-blooms"
        chain = Devnet(penstock, *flags)
        penstock.endpoints["ethereum"] = chain.url
        file = penstock.home / "pipeline.yaml"
        file.write_text(json.dumps(PIPELINE))
        for _ in range(trials):
            first = chance.randint(1, BLOCKS - RECENT_BLOCKS - size)
            chain.set_habits(f"log-hole={first}-{first + size - 1}")
            penstock("cache", "clear")
            noticed += notices(penstock.start("run", file, "--clear-state"))
    return noticed / trials


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.holes", description=__doc__)
    parser.add_argument("--trials", type=int, default=40)
    trials = parser.parse_args().trials
    exit_on_stop_signals()
    print("| Transfers a block |", " | ".join(f"{share:.0%}" for share in SHARES), "|")
    for transfers in [10, 300]:
        shares = [share_noticed(transfers, int(share * BLOCKS), trials) for share in SHARES]
        print(f"| {transfers} |", " | ".join(f"{share:.0%}" for share in shares), "|", flush=True)


if __name__ == "__main__":
    main()
