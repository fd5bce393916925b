"""How each indexer is started. The peers' own settings are explained in their projects."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from string import Template

import psycopg

from bench.peers.installation import PONDER, PROJECTS, SOURCES
from bench.peers.workloads import Workload
from devtools.penstock import Penstock
from devtools.process import Process


@dataclass(frozen=True)
class Job:
    workload: Workload
    node_url: str
    database_url: str


type Start = Callable[[], Process]
# Entering does what is not timed, and gives the call that starts the program.
type Indexer = Callable[[Job], AbstractContextManager[Start]]


@contextmanager
def penstock(job: Job) -> Iterator[Start]:
    template = Template((SOURCES / "penstock" / f"{job.workload.name}.yaml").read_text())
    with Penstock() as program:
        program.endpoints["ethereum"] = job.node_url
        program.secrets["DATABASE"] = job.database_url
        file = program.home / "pipeline.yaml"
        file.write_text(template.substitute(vars(job.workload)))
        yield partial(program.start, "run", file)


@contextmanager
def ponder(job: Job) -> Iterator[Start]:
    project = PROJECTS / "ponder" / job.workload.name
    variables = {"DATABASE_URL": job.database_url, "PONDER_TELEMETRY_DISABLED": "true"}
    # `start` is the production mode: `dev` watches files and draws a terminal interface.
    command = ["env", "-C", project, PONDER, "start", "--schema=public", "--hostname=127.0.0.1"]
    shutil.rmtree(project / ".ponder", ignore_errors=True)
    yield partial(Process, command, _peer_variables(job) | variables)


@contextmanager
def subsquid(job: Job) -> Iterator[Start]:
    with psycopg.connect(job.database_url) as connection:
        connection.execute((SOURCES / "subsquid" / "schema.sql").read_bytes())
    project = PROJECTS / "subsquid" / "compiled" / "subsquid"
    command = ["env", "-C", project, "node", f"lib/{job.workload.name}.js"]
    yield partial(Process, command, _peer_variables(job) | {"DB_URL": job.database_url})


def _peer_variables(job: Job) -> dict[str, str]:
    return {
        "PATH": os.environ["PATH"],
        "HOME": str(PROJECTS),
        "NODE_ENV": "production",
        "BENCH_NODE_URL": job.node_url,
        "BENCH_CONTRACT": job.workload.contract,
        "BENCH_LAST_BLOCK": str(job.workload.last_block),
    }


INDEXERS: dict[str, Indexer] = {"Penstock": penstock, "Ponder": ponder, "Subsquid": subsquid}
