"""Fixtures for tests that drive the built program. Whatever they start ends with the test."""

import functools
import signal

import pytest

from devtools import waiting
from devtools.database import Database
from devtools.node import Devnet
from devtools.penstock import ROOT, Penstock
from devtools.postgres import LocalPostgres


def pytest_configure():
    # So that servers are also stopped when the run is terminated.
    signal.signal(signal.SIGTERM, signal.default_int_handler)


@pytest.fixture(scope="session")
def postgres():
    """One server for all tests. A test that stops a server needs a LocalPostgres of its own."""
    with LocalPostgres(fsync=False) as server:
        yield server


@pytest.fixture
def database(postgres):
    """An empty database."""
    return Database(postgres.create_database())


@pytest.fixture
def penstock():
    with Penstock() as program:
        yield program


@pytest.fixture
def devnet(penstock):
    """devnet(*flags) starts a simulated node."""
    return functools.partial(Devnet, penstock)


@pytest.fixture
def wait_until():
    return waiting.wait_until


@pytest.fixture
def shared():
    """The reference material beside the checkout."""
    folder = ROOT.parent / "shared"
    if not (folder / "spec").is_dir():
        pytest.skip("needs ../shared")
    return folder
