"""Fixtures for tests that drive the built program. Whatever they start ends with the test."""

import functools
import signal

import pytest

from devtools import waiting
from devtools.clickhouse import ClickHouseServer
from devtools.database import Database
from devtools.kafka import open_kafka
from devtools.node import Devnet
from devtools.penstock import ROOT, Penstock
from devtools.pooler import LocalPooler
from devtools.postgres import LocalPostgres
from devtools.s3 import LocalS3


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="also run the tests marked all_only")


def pytest_collection_modifyitems(config, items):
    def is_for_all_only(item):
        needs_download = {"pooler", "clickhouse_server"} & set(item.fixturenames)
        return item.get_closest_marker("all_only") or needs_download

    if not config.getoption("--all"):
        config.hook.pytest_deselected(items=list(filter(is_for_all_only, items)))
        items[:] = [item for item in items if not is_for_all_only(item)]


def pytest_configure():
    # So that servers are also stopped when the run is terminated.
    signal.signal(signal.SIGTERM, signal.default_int_handler)


@pytest.fixture(scope="session")
def postgres():
    """One server for all tests. A test that stops a server needs a LocalPostgres of its own."""
    with LocalPostgres(fsync=False) as server:
        yield server


@pytest.fixture(scope="session")
def pooler(postgres):
    """PgBouncer in front of that server. Tests that use it run only with --all."""
    with LocalPooler(postgres) as bouncer:
        yield bouncer


@pytest.fixture(scope="session")
def clickhouse_server():
    with ClickHouseServer() as server:
        yield server


@pytest.fixture
def clickhouse(clickhouse_server):
    """An empty ClickHouse database. Tests that use it run only with --all."""
    created = clickhouse_server.create_database()
    yield created
    clickhouse_server.drop_database(created)


@pytest.fixture(scope="session")
def s3_server():
    with LocalS3() as server:
        yield server


@pytest.fixture
def bucket(s3_server, penstock):
    """An empty bucket, whose keys are the secret S3."""
    penstock.secrets["S3"] = s3_server.secret
    return s3_server.create_bucket()


@pytest.fixture
def kafka():
    """A mock cluster of three brokers, or the cluster that PENSTOCK_TEST_KAFKA names."""
    with open_kafka() as cluster:
        yield cluster


@pytest.fixture
def mock_kafka(kafka):
    """The same, for a test that injects faults, which only the mock can."""
    if not kafka.is_mock:
        pytest.skip("needs the mock cluster")
    return kafka


@pytest.fixture
def database(postgres):
    """An empty database."""
    return Database(postgres.create_database())


@pytest.fixture
def penstock():
    with Penstock() as program:
        yield program


@pytest.fixture
def no_chain_cache(penstock):
    """For a test in which each run must ask the node."""
    penstock.has_chain_cache = False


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
