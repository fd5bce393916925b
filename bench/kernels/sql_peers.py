"""Runs SQL in DataFusion or DuckDB, on one thread. A worker as worker.py describes."""

# They are installed only in the environment that runs this file.
# mypy: disable-error-code="import-not-found, import-untyped"

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import datafusion
import duckdb
import pyarrow

from bench.kernels.worker import digest_of
from bench.measure import LEAST_SECONDS


def open_datafusion(logs: Any, pools: Any) -> Callable[[str], Any]:
    config = datafusion.SessionConfig().with_target_partitions(1)
    context = datafusion.SessionContext(config)
    context.register_record_batches("logs", [logs.to_batches()])
    context.register_record_batches("pools", [pools.to_batches()])
    return lambda sql: context.sql(sql).collect()


def open_duckdb(logs: Any, pools: Any) -> Callable[[str], Any]:
    connection = duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})
    connection.register("logs", logs)
    connection.register("pools", pools)
    return lambda sql: connection.execute(sql).to_arrow_table().to_batches()


def main() -> None:
    name, logs_file, keys_file = sys.argv[1:]
    pyarrow.set_cpu_count(1)
    logs = pyarrow.ipc.open_stream(pyarrow.OSFile(logs_file)).read_all()
    pools = pyarrow.table({"pool": Path(keys_file).read_text().split()})
    module, connect = {
        "DataFusion": (datafusion, open_datafusion),
        "DuckDB": (duckdb, open_duckdb),
    }[name]
    run = connect(logs, pools)
    print(json.dumps({name: module.__version__}), flush=True)
    for sql in sys.stdin:
        began, passes = time.process_time(), 0
        while (spent := time.process_time() - began) < LEAST_SECONDS:
            batches = run(sql)
            passes += 1
        # A join need not keep the order.
        rows = sorted(row for one in batches for row in zip(*one.to_pydict().values(), strict=True))
        print(json.dumps({"seconds": spent / passes, "digest": digest_of(rows)}), flush=True)


if __name__ == "__main__":
    main()
