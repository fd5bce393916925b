"""Installs, type-checks and compiles the peers in build/peers. None of this is timed."""

import hashlib
import json
import shutil
import subprocess
import sys
from pathlib import Path

from bench.measure import say
from bench.peers import isolation
from devtools.penstock import ROOT

SOURCES = Path(__file__).parent
FOLDER = ROOT / "build" / "peers"
PACKAGES = FOLDER / "node_modules"
PROJECTS = FOLDER / "projects"
PONDER = PACKAGES / ".bin" / "ponder"


def install() -> None:
    FOLDER.mkdir(parents=True, exist_ok=True)
    files = [file for end in ("ts", "json") for file in sorted(SOURCES.rglob(f"*.{end}"))]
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
        for name in ("ponder", "@subsquid/evm-processor", "@subsquid/typeorm-store")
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
    say("  type-checking and compiling the peers' projects")
    shutil.rmtree(PROJECTS, ignore_errors=True)
    shutil.copytree(SOURCES, PROJECTS, ignore=shutil.ignore_patterns("*.py", "__pycache__"))
    ponder_projects = [file.parent for file in PROJECTS.glob("ponder/*/ponder.config.ts")]
    for project in ponder_projects:
        quiet = ["PONDER_TELEMETRY_DISABLED=true", "PONDER_LOG_LEVEL=error"]
        isolation.run("env", "-C", project, *quiet, PONDER, "codegen")
    for project in [*ponder_projects, PROJECTS / "subsquid"]:
        tsc = PACKAGES / ".bin" / "tsc"
        subprocess.run([tsc, "--project", project], stdout=sys.stderr, check=True)
