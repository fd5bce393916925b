"""Takes the picture of the status page that the README shows, during a factory's backfill."""

import re
import time

from devtools.browser import Browser
from devtools.node import Devnet
from devtools.penstock import ROOT, Penstock
from devtools.postgres import LocalPostgres
from devtools.signals import exit_on_stop_signals

SECONDS_OF_HISTORY = 52


def main() -> None:
    exit_on_stop_signals()
    with LocalPostgres(fsync=False) as server, Penstock() as penstock:
        penstock.secrets["DATABASE"] = server.create_database()
        penstock.endpoints["base"] = Devnet(penstock, "--blocks=1500000", "--block-time=2s").url
        run = penstock.start_pipeline(ROOT / "examples" / "factory-pools.yaml", "--listen=0")
        [url] = re.findall(r"status page at (\S+)", run.stderr)
        time.sleep(SECONDS_OF_HISTORY)
        with Browser() as browser:
            browser.set_screen(1160)
            browser.open(url)
            browser.wait_for_text("title", "running")
            browser.save_picture(ROOT / "docs" / "status-page.png")


if __name__ == "__main__":
    main()
