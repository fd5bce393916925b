import re
import ssl
import subprocess
from pathlib import Path

import pytest
from contracts import NODE_MODULES
from pipelines import Hooks, Pipeline

from devtools.node import Node
from devtools.process import Process


@pytest.fixture
def pipeline(penstock, database, devnet):
    """A pipeline between a short simulated chain and an empty database."""
    return Pipeline(penstock, database, devnet("--blocks=30", "--transfers-per-block=10"))


@pytest.fixture
def sparse(penstock, database, devnet):
    """The same on 100 blocks of one transfer each, of which 37 to 100 are not final."""
    return Pipeline(penstock, database, devnet("--blocks=100", "--transfers-per-block=1"))


@pytest.fixture
def hooks(penstock):
    return penstock.enter(Hooks())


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


@pytest.fixture
def authority(tmp_path):
    """A folder with ca.pem, and the context of a server at 127.0.0.1 that it vouches for."""
    new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 2"
    (tmp_path / "trusted").mkdir()
    for command in (
        f"{new} -subj /CN=authority -keyout ca.key -out trusted/ca.pem",
        f"{new} -subj /CN=node -keyout node.key -out node.pem -CA trusted/ca.pem -CAkey ca.key "
        "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
        "rehash trusted",
    ):
        subprocess.run(["openssl", *command.split()], cwd=tmp_path, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "node.pem", tmp_path / "node.key")
    return tmp_path / "trusted", context
