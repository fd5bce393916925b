import re
import subprocess
from pathlib import Path

import pytest
from contracts import NODE_MODULES
from pipelines import Pipeline

from devtools.node import Node
from devtools.process import Process


@pytest.fixture
def pipeline(penstock, database, devnet):
    """A pipeline between a short simulated chain and an empty database."""
    return Pipeline(penstock, database, devnet("--blocks=30", "--transfers-per-block=10"))


@pytest.fixture
def anvil():
    # The program itself, not npm's launcher, so that ending the process ends the node.
    programs = list(NODE_MODULES.glob("@foundry-rs/anvil-linux-*/bin/anvil"))
    assert programs, "anvil is not installed; ./dev test installs it"
    with Process([programs[0], "--host=127.0.0.1", "--port=0"]) as process:
        listening = process.wait_until(lambda: re.search(r"Listening on (\S+)\n", process.stdout))
        yield Node(f"http://{listening[1]}")


@pytest.fixture(scope="session")
def compiled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("contracts")
    solc = NODE_MODULES / ".bin" / "solcjs"
    command = [solc, "--bin", "--output-dir", folder, "token.sol", "collectibles.sol", "trader.sol"]
    subprocess.run(command, cwd=Path(__file__).parent, check=True)
    return folder
