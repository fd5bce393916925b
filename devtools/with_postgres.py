"""Runs a command with PENSTOCK_TEST_POSTGRES set to the address of a throwaway Postgres."""

import os
import subprocess
import sys

from devtools.postgres import LocalPostgres
from devtools.signals import exit_on_stop_signals


def main(command: list[str]) -> int:
    if not command:
        print("usage: python -m devtools.with_postgres COMMAND...", file=sys.stderr)
        return 2
    exit_on_stop_signals()
    with LocalPostgres(fsync=False) as postgres:
        status = subprocess.call(command, env=os.environ | {"PENSTOCK_TEST_POSTGRES": postgres.url})
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
