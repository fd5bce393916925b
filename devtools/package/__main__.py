"""Behind `./dev package` and `./dev install`. Prints the path of the archive or the program."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from devtools.package import PackagingError, deliver
from devtools.package.conda import Environment
from devtools.package.tree import assemble
from devtools.penstock import ROOT
from devtools.signals import exit_on_stop_signals

DELIVERIES = {"archive": deliver.archive, "install": deliver.install}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("delivery", choices=DELIVERIES)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    exit_on_stop_signals()
    build = ROOT / "build"
    try:
        # Not in /tmp, where programs may be forbidden to run.
        with tempfile.TemporaryDirectory(prefix="package-", dir=build) as tree:
            environment = Environment(Path(os.environ["PENSTOCK_ENV"]))
            glibc = assemble(build / "penstock", environment, Path(tree))
            result = DELIVERIES[arguments.delivery](Path(tree), arguments.folder)
    except PackagingError as error:
        print(f"dev: {error}", file=sys.stderr)
        return 1
    except OSError as error:
        remedy = f"check that {arguments.folder} is a folder with room that you may write to"
        print(f"dev: {error}\ndev: {remedy}", file=sys.stderr)
        return 1
    print(f"dev: it runs on Linux with glibc {glibc} or later", file=sys.stderr)
    print(result)
    return 0


if __name__ == "__main__":
    sys.exit(main())
