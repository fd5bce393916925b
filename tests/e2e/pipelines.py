"""Writes small pipeline files. JSON is YAML, so nodes are given as plain dictionaries."""

import json

from devtools.datasets import NAMES, canonical_tables, stored_tables
from devtools.node import Node
from devtools.receiver import Receiver


def dataset(name="matic.erc20_transfers", **keys):
    return {"type": "dataset", "dataset_name": name, "version": "1.2.0", **keys}


def sql(query, primary_key="id"):
    return {"type": "sql", "primary_key": primary_key, "sql": query}


def script(code, source="chain", **keys):
    usual = {"type": "script", "from": source, "primary_key": "id", "language": "javascript"}
    return usual | {"script": code, **keys}


def handler(url, source="chain", **keys):
    return {"type": "handler", "from": source, "primary_key": "id", "url": url, **keys}


def throttle(rows, interval, source="chain"):
    pace = {"max_batch_size": rows, "min_batch_interval": interval}
    return {"type": "throttle", "from": source, **pace}


def s3_sink(bucket, source="chain", **keys):
    usual = {"type": "s3_sink", "from": source, "secret_name": "S3"}
    return usual | {"bucket": bucket.name, "endpoint": bucket.server.url, **keys}


def table(name="transfers", source="chain", **keys):
    return {
        "type": "postgres",
        "from": source,
        "schema": "public",
        "table": name,
        "secret_name": "DB",
        **keys,
    }


def watchlist(**keys):
    return {
        "type": "dynamic_table",
        "backend_type": "Postgres",
        "backend_entity_name": "watched",
        "secret_name": "DB",
        **keys,
    }


def ids_of(transfers):
    return [each.id for each in transfers]


class Hooks(Receiver):
    """Webhooks that differ by their path."""

    def sink(self, path, **keys):
        return {"type": "webhook", "from": "chain", "url": f"{self.url}/{path}", **keys}

    def ids(self, path, operation="i"):
        """Of the rows that were taken."""
        taken = (each for each in self.requests if each.answer and each.answer.status == 200)
        rows = (row for each in taken if each.path == f"/{path}" for row in each.rows)
        return [row["id"] for row in rows if row["_gs_op"] == operation]


class Pipeline:
    """The pipeline `test`, reading `node` as the source `chain` unless told otherwise."""

    def __init__(self, penstock, database, node: Node):
        self.penstock, self.database, self.node = penstock, database, node
        self.file = penstock.home / "pipeline.yaml"
        self.top_keys = {}
        penstock.secrets["DB"] = database.url
        penstock.endpoints["matic"] = node.url

    def write(self, sinks, transforms=None, sources=None, job=False):
        document = {
            "name": "test",
            "job": job,
            "sources": sources or {"chain": dataset()},
            "transforms": transforms or {},
            "sinks": sinks,
        }
        self.file.write_text(json.dumps(document | self.top_keys, indent=2))
        return self.file

    def run_job(self, sinks, transforms=None, sources=None, flags=(), expect=0):
        result = self.penstock("run", self.write(sinks, transforms, sources, job=True), *flags)
        assert result.returncode == expect, result.stderr
        return result

    def refusal(self, sinks, transforms=None, sources=None, flags=()):
        """Of a start that must fail and leave the database as it is."""
        before = self.database.everything()
        message = self.run_job(sinks, transforms, sources, flags, expect=1).stderr
        assert self.database.everything() == before
        return message

    def start(self, sinks, transforms=None, sources=None, flags=()):
        return self.penstock.start_pipeline(self.write(sinks, transforms, sources), *flags)

    def catch_up(self, run, schema="public"):
        self.database.wait_for_block(self.node.head(), run, "test", "chain", schema)

    def fork(self, depth):
        """The new branch is one block longer, so that its head shows when it has been followed."""
        self.node.reorg(depth)
        self.node.mine()

    def all_transfers(self):
        return self.node.transfers(0, self.node.head())


class Lone:
    """A job that prints what one transform makes of some rows, which come from a file."""

    def __init__(self, penstock):
        self.penstock, self.file = penstock, penstock.home / "pipeline.yaml"

    def run(self, transform, rows=({"id": 1},), schema=None, expect=0, verb="run", env=None):
        data = self.penstock.home / "rows.jsonl"
        data.write_text("".join(json.dumps(row) + "\n" for row in rows))
        source = {"type": "file", "path": str(data), "format": "json", "mode": {"type": "bounded"}}
        document = {
            "name": "test",
            "job": True,
            "sources": {"chain": source | {"schema": schema}},
            "transforms": {"step": transform},
            "sinks": {"out": {"type": "print", "from": "step"}},
        }
        self.file.write_text(json.dumps(document, indent=2))
        result = self.penstock(verb, self.file, env=env)
        assert result.returncode == expect, result.stderr
        return result

    def rows(self, *arguments, **keys):
        """Without `_gs_op`, where that is an insert."""
        lines = self.run(*arguments, **keys).stdout.split("\n")[:-1]
        rows = [json.loads(line) for line in lines]
        return [{k: v for k, v in row.items() if (k, v) != ("_gs_op", "i")} for row in rows]


class EveryDataset(Pipeline):
    """Loads each dataset, through a source of that name, into a table of that name."""

    def __init__(self, penstock, database, node: Node, **sink_keys):
        super().__init__(penstock, database, node)
        self.sinks = {f"to_{name}": table(name, name, **sink_keys) for name in NAMES}

    def follow(self):
        sources = {name: dataset(f"matic.{name}", poll_interval="20ms") for name in NAMES}
        return self.start(self.sinks, sources=sources)

    def tables_once_level(self, run):
        """Checks every field against the node's chain."""
        head = self.node.head()
        query = """SELECT count(*) FROM _penstock_positions, jsonb_each(checkpoint::jsonb)
                   WHERE (value ->> 'unit')::bigint = %s"""
        run.wait_until(lambda: self.database.value(query, head) == len(NAMES), f"block {head}")
        stored = stored_tables(self.database)
        assert stored == canonical_tables(self.node)
        return stored
