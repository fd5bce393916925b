"""Loads rows from a file into the ClickHouse table `t`."""

import itertools
import json

_numbers = itertools.count()


def job_file(penstock, rows, sql="SELECT * FROM input", schema=None, **keys):
    """Each call makes a new pipeline. `keys` are the sink's."""
    name = f"job-{next(_numbers)}"
    data = penstock.home / f"{name}.jsonl"
    data.write_text("".join(json.dumps(row) + "\n" for row in rows))
    source = {"type": "file", "path": str(data), "format": "json", "mode": {"type": "bounded"}}
    sink = {"type": "clickhouse", "from": "shaped", "table": "t", "secret_name": "CH"}
    pipeline = {
        "name": name,
        "job": True,
        "sources": {"input": source | ({"schema": schema} if schema else {})},
        "transforms": {"shaped": {"type": "sql", "primary_key": "id", "sql": sql}},
        "sinks": {"out": sink | {"primary_key": "id"} | keys},
    }
    file = penstock.home / f"{name}.yaml"
    file.write_text(json.dumps(pipeline, ensure_ascii=False))
    return file


def load(penstock, *arguments, **keys):
    run = penstock("run", job_file(penstock, *arguments, **keys))
    assert run.returncode == 0, run.stderr
    return run.stderr


def refusal(penstock, *arguments, **keys):
    run = penstock("run", job_file(penstock, *arguments, **keys))
    assert run.returncode != 0, run.stderr
    return run.stderr
