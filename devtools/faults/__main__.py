"""./dev faults: runs rounds with consecutive seeds, and prints the figures."""

import argparse
import random
import sys
import time

from devtools.faults.rounds import FAULTS_PER_ROUND, Figures, RoundFailed, run_round
from devtools.signals import exit_on_stop_signals


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev faults")
    parser.add_argument("--count", type=int, default=100, help="faults to inject")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="the first seed")
    parser.add_argument("--pooler", action="store_true", help="write through PgBouncer")
    options = parser.parse_args()
    exit_on_stop_signals()

    figures, began = Figures(), time.monotonic()
    for seed, done in enumerate(range(0, options.count, FAULTS_PER_ROUND), options.seed):
        print(f"seed {seed}, after {done} faults", file=sys.stderr)
        try:
            run_round(seed, min(FAULTS_PER_ROUND, options.count - done), figures, options.pooler)
        except RoundFailed as failure:
            print(failure, file=sys.stderr)
            return 1

    print(f"{figures.faults.total()} faults in {time.monotonic() - began:.0f} s; no differences")
    for heading, counts in vars(figures).items():
        print(f"\n{heading.capitalize()}")
        for kind, count in counts.most_common():
            print(f"{count:>12,}  {kind}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
