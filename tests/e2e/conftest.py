import ssl
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest
from contracts import NODE_MODULES
from pipelines import Hooks, Lone, Pipeline

from devtools.anvil import Anvil


@pytest.fixture
def pipeline(penstock, database, devnet):
    """A pipeline between a short simulated chain and an empty database."""
    return Pipeline(penstock, database, devnet("--blocks=30", "--transfers-per-block=10"))


@pytest.fixture
def sparse(penstock, database, devnet):
    """The same on 100 blocks of one transfer each, of which 37 to 100 are not final."""
    return Pipeline(penstock, database, devnet("--blocks=100", "--transfers-per-block=1"))


@pytest.fixture
def alone(penstock):
    return Lone(penstock)


@pytest.fixture
def hooks(penstock):
    return penstock.enter(Hooks())


@pytest.fixture
def start_anvil():
    with ExitStack() as stack:
        yield lambda *flags: stack.enter_context(Anvil(*flags))


@pytest.fixture
def anvil(start_anvil):
    return start_anvil()


@pytest.fixture(scope="session")
def compiled(tmp_path_factory):
    folder, here = tmp_path_factory.mktemp("contracts"), Path(__file__).parent
    solc = NODE_MODULES / ".bin" / "solcjs"
    files = [file.name for file in here.glob("*.sol")]
    subprocess.run([solc, "--bin", "--output-dir", folder, *files], cwd=here, check=True)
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
