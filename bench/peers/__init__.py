"""The open indexer benchmark's workloads, beside Envio, Subsquid and Ponder."""

import json
import sys
import tempfile
from pathlib import Path

from bench.measure import Figure, Options, Outcome
from bench.peers import installation, isolation


def measure(options: Options) -> Outcome:
    isolation.require_namespace()
    installation.install()
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "figures.json")
        isolation.run(sys.executable, "-m", "bench.peers.suite", options.runs, options.scale, file)
        figures = [Figure(**fields) for fields in json.loads(file.read_text())]
    return Outcome(figures, installation.versions())
