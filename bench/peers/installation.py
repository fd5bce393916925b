"""Installs and compiles the peers in build/peers. None of this is timed."""

import hashlib
import json
import shutil
import subprocess
import sys
from pathlib import Path

from bench.measure import say
from bench.peers import schemas
from bench.peers.workloads import WORKLOADS
from devtools.penstock import ROOT

SOURCES = Path(__file__).parent
FOLDER = ROOT / "build" / "peers"
PACKAGES = FOLDER / "node_modules"
PROJECTS = FOLDER / "projects"
PONDER = PACKAGES / ".bin" / "ponder"
ENVIO = PACKAGES / ".bin" / "envio"
# Ponder requires a server. This one serves nothing, so that no time goes into a GraphQL schema.
NO_API = 'import { Hono } from "hono"; export default new Hono();'


def install() -> None:
    FOLDER.mkdir(parents=True, exist_ok=True)
    files = [
        file for end in ("ts", "json", "yaml", "py") for file in sorted(SOURCES.rglob(f"*.{end}"))
    ]
    for step, inputs in ((_install_packages, [SOURCES / "package.json"]), (_compile, files)):
        digest = hashlib.sha256(b"".join(file.read_bytes() for file in inputs)).hexdigest()
        stamp = FOLDER / f"{step.__name__.strip('_')}.done"
        if not stamp.exists() or stamp.read_text() != digest:
            stamp.unlink(missing_ok=True)
            step()
            stamp.write_text(digest)


def versions() -> dict[str, str]:
    found = {
        name: json.loads((PACKAGES / name / "package.json").read_text())["version"]
        for name in ("envio", "@subsquid/evm-processor", "@subsquid/typeorm-store", "ponder")
    }
    node = subprocess.check_output(["node", "--version"], text=True)
    return found | {"Node.js": node.strip().removeprefix("v")}


def _install_packages() -> None:
    say("  installing the peers from npm")
    shutil.copy(SOURCES / "package.json", FOLDER)
    # Install scripts would run the peers' code outside the namespace.
    flags = ["--no-package-lock", "--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error"]
    subprocess.run(["npm", "install", "--prefix", FOLDER, *flags], stdout=sys.stderr, check=True)


def _compile() -> None:
    say("  laying out and compiling the peers' projects")
    shutil.rmtree(PROJECTS, ignore_errors=True)
    shutil.copytree(SOURCES, PROJECTS, ignore=shutil.ignore_patterns("*.py", "__pycache__"))
    for workload in WORKLOADS:
        name = workload.name
        files = {
            f"envio/{name}/package.json": '{"type": "module"}',
            f"envio/{name}/schema.graphql": schemas.envio(workload),
            f"ponder/{name}/ponder.schema.ts": schemas.ponder(workload),
            f"ponder/{name}/src/api/index.ts": NO_API,
            f"subsquid/{name}/lib/model.ts": schemas.subsquid(workload),
        }
        for path, text in files.items():
            (PROJECTS / path).parent.mkdir(parents=True, exist_ok=True)
            (PROJECTS / path).write_text(text)
    tsc = PACKAGES / ".bin" / "tsc"
    subprocess.run([tsc, "--project", PROJECTS / "subsquid"], stdout=sys.stderr, check=True)
