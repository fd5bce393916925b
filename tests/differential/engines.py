"""Evaluates expressions over one small table, in DataFusion and in Penstock."""

import json
import os
import re
import subprocess
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import datafusion
import pyarrow as pa
from grammar import AS_NUMBER, COLUMNS

BUILT_PROGRAM = Path(__file__).resolve().parents[2] / "build" / "penstock"
PROGRAM = os.environ.get("PENSTOCK_PROGRAM") or BUILT_PROGRAM

# Both engines cast the same text, so neither's guess at a file's types matters.
RAW_ROWS = [
    dict(zip([column.name for column in COLUMNS], row, strict=True))
    for row in zip(*(column.values for column in COLUMNS), strict=True)
]
TYPED_TABLE = f"SELECT {', '.join(f'{c.conversion} AS {c.name}' for c in COLUMNS)} FROM raw"


@dataclass(frozen=True)
class Answer:
    type: str
    values: list


@dataclass(frozen=True)
class Failure:
    message: str


def plain_type(name):
    """Without what tells only of the layout in memory."""
    name = re.sub(r'Field \{ name: "\w+", data_type: ', "", name)
    name = re.sub(r", nullable: [^}]*\} \}", "", name)
    return re.sub(r"Large|View", "", name)


def comparable(value):
    """A value from Arrow, in the form that from_json gives."""
    if isinstance(value, list):
        return [comparable(item) for item in value]
    if isinstance(value, bytes):
        return value.hex()
    if isinstance(value, Decimal):
        return f"{value:f}"
    if isinstance(value, float):
        return repr(value)
    return value if value is None or isinstance(value, bool) else str(value)


def from_json(value, type_name):
    if isinstance(value, list):
        return [from_json(item, type_name) for item in value]
    return repr(float(value)) if value is not None and "Float64" in type_name else value


def shown(sql, type_name):
    """Python's dates and times hold less than Arrow's, so those are compared as text."""
    temporal = type_name.startswith(("Date", "Time", "Interval", "Duration", "Float32"))
    return f"CAST({sql} AS TEXT)" if temporal else sql


class DataFusion:
    def __init__(self):
        self.context = datafusion.SessionContext(
            datafusion.SessionConfig().with_target_partitions(1)
        )
        self.context.register_record_batches("raw", [[pa.RecordBatch.from_pylist(RAW_ROWS)]])
        self.context.register_record_batches("t", [self.context.sql(TYPED_TABLE).collect()])

    def evaluate(self, sql):
        for comment, cast in AS_NUMBER.items():
            sql = sql.replace(comment, cast)
        try:
            type_name = plain_type(self._column(f"arrow_typeof({sql})")[0])
            return Answer(type_name, comparable(self._column(shown(sql, type_name))))
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # A Rust panic is not an Exception.
            return Failure(f"{type(error).__name__}: {error}")

    def _column(self, sql):
        batches = self.context.sql(f"SELECT {sql} AS v FROM t").collect()
        return [value for batch in batches for value in batch.column(0).to_pylist()]


class Penstock:
    def __init__(self, folder):
        self.file = folder / "raw.jsonl"
        self.file.write_text("".join(json.dumps(row) + "\n" for row in RAW_ROWS))

    def evaluate(self, expressions):
        """Takes pairs of SQL and expected type. Halves a group until what fails stands alone."""
        items = [
            f"{shown(sql, type_name)} AS v{i}, arrow_typeof({sql}) AS t{i}"
            for i, (sql, type_name) in enumerate(expressions)
        ]
        query = f"WITH t AS ({TYPED_TABLE}) SELECT {', '.join(items)} FROM t"
        command = [PROGRAM, "sql", "-", "--format", "jsonl", "--from", f"raw={self.file}"]
        result = subprocess.run(command, input=query.encode(), capture_output=True, timeout=120)
        if result.returncode == 0:
            lines = result.stdout.splitlines()
            rows = [json.loads(line, parse_int=str, parse_float=str) for line in lines]
            return [self._answer(rows, i) for i in range(len(expressions))]
        if len(expressions) > 1:
            half = len(expressions) // 2
            return self.evaluate(expressions[:half]) + self.evaluate(expressions[half:])
        message = result.stderr.decode()
        assert result.returncode in (1, 2), f"{expressions[0][0]} crashed Penstock: {message}"
        return [Failure(message.partition("\n")[0])]

    @staticmethod
    def _answer(rows, index):
        type_name = plain_type(rows[0][f"t{index}"])
        return Answer(type_name, [from_json(row[f"v{index}"], type_name) for row in rows])
