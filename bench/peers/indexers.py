"""How each indexer is started. The peers' own settings are explained in their projects."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from urllib.parse import urlsplit

import psycopg

from bench.peers import schemas
from bench.peers.installation import ENVIO, PONDER, PROJECTS, SOURCES
from bench.peers.workloads import Workload
from devtools.penstock import Penstock
from devtools.process import Process


@dataclass(frozen=True)
class Job:
    workload: Workload
    last_block: int
    node_url: str
    database_url: str


type Start = Callable[[], Process]
# Entering and leaving do what is not timed. Entering gives the call that starts the program.
type Indexer = Callable[[Job], AbstractContextManager[Start]]


@contextmanager
def penstock(job: Job) -> Iterator[Start]:
    file = SOURCES / "penstock" / f"{job.workload.name}.yaml"
    with Penstock() as program:
        program.endpoints["ethereum"] = job.node_url
        program.secrets["DATABASE"] = job.database_url
        yield partial(program.start, "run", file, env={"BENCH_LAST_BLOCK": str(job.last_block)})
    if (view := file.with_suffix(".sql")).exists():
        _execute(job, view.read_text())


@contextmanager
def envio(job: Job) -> Iterator[Start]:
    database = urlsplit(job.database_url)
    yield _peer(
        job,
        f"envio/{job.workload.name}",
        [ENVIO, "start"],
        ENVIO_PG_HOST=database.hostname,
        ENVIO_PG_PORT=database.port,
        ENVIO_PG_USER=database.username,
        ENVIO_PG_PASSWORD=database.password,
        ENVIO_PG_DATABASE=database.path.removeprefix("/"),
        # No GraphQL server and no terminal interface.
        ENVIO_HASURA="false",
        ENVIO_TUI="false",
        NODE_ENV="",  # In production, it requires that server's settings even so.
    )


@contextmanager
def subsquid(job: Job) -> Iterator[Start]:
    _execute(job, schemas.migration(job.workload))
    project = f"subsquid/compiled/subsquid/{job.workload.name}"
    yield _peer(job, project, ["node", "lib/main.js"], DB_URL=job.database_url)


@contextmanager
def ponder(job: Job) -> Iterator[Start]:
    project = f"ponder/{job.workload.name}"
    shutil.rmtree(PROJECTS / project / ".ponder", ignore_errors=True)
    # `start` is the production mode: `dev` watches files and draws a terminal interface.
    command = [PONDER, "start", "--schema=public", "--hostname=127.0.0.1"]
    yield _peer(
        job, project, command, DATABASE_URL=job.database_url, PONDER_TELEMETRY_DISABLED="true"
    )


def _peer(job: Job, project: str, command: list[object], **own: object) -> Start:
    variables = {
        "PATH": os.environ["PATH"],
        "HOME": PROJECTS,
        "NODE_ENV": "production",
        "DO_NOT_TRACK": 1,
        "BENCH_NODE_URL": job.node_url,
        "BENCH_LAST_BLOCK": job.last_block,
    }
    texts = {name: str(value) for name, value in (variables | own).items()}
    return partial(Process, ["env", "-C", PROJECTS / project, *command], texts)


def _execute(job: Job, statements: str) -> None:
    with psycopg.connect(job.database_url) as connection:
        connection.execute(statements.encode())


OURS = "Penstock"
INDEXERS: dict[str, Indexer] = {
    OURS: penstock,
    "Envio": envio,
    "Subsquid": subsquid,
    "Ponder": ponder,
}
