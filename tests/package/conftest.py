"""One archive, built and unpacked once."""

import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from installed import Installed, can_mount

from devtools.penstock import ROOT


@pytest.fixture(scope="session")
def public_folder():
    """Unlike pytest's own, it can be entered by `nobody`, who runs root's Postgres."""
    with tempfile.TemporaryDirectory(prefix="penstock package ", dir="/tmp") as folder:
        Path(folder).chmod(0o755)
        yield Path(folder).resolve()


@pytest.fixture(scope="session")
def unpacked(public_folder):
    command = [sys.executable, "-m", "devtools.package", "archive", public_folder]
    archive = subprocess.check_output(command, cwd=ROOT, text=True, umask=0o077).strip()
    subprocess.run(["tar", "-xf", archive], cwd=public_folder, check=True, umask=0o022)
    return Path(archive.removesuffix(".tar.zst")).rename(public_folder / "moved elsewhere")


@pytest.fixture
def penstock(unpacked):
    """Takes the place of the built program."""
    with Installed(unpacked) as program:
        yield program


@pytest.fixture
def own_mounts():
    if not can_mount():
        pytest.skip("needs a mount namespace, to stand in for the host's files")
