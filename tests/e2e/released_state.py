"""What the first release stored, in every format. The folder `released` holds it as text.

To record it again: ./dev exec env PYTHONPATH=. python tests/e2e/released_state.py OLD_PROGRAM
"""

import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

from pipelines import Hooks, Pipeline, dataset, sql, table, watchlist

from devtools.database import Database
from devtools.node import Devnet
from devtools.penstock import Penstock
from devtools.postgres import LocalPostgres
from devtools.waiting import wait_until

FOLDER = Path(__file__).with_name("released")
CHAIN_FLAGS = ("--blocks=6", "--transfers-per-block=2")
ROWS = "id,note\n1,one\n2,two\n"
PASSING_FILES = re.compile(r"log\.jsonl|bell|\.sock|\.lock|-wal|-shm")


def write_pipeline(pipeline, hooks):
    (pipeline.penstock.home / "rows.csv").write_text(ROWS)
    sources = {
        "chain": dataset(poll_interval="20ms"),
        "csv": {"type": "file", "path": "rows.csv", "format": "csv"},
    }
    transforms = {
        "slots": sql("SELECT id, block_number % 3 AS slot FROM chain"),
        "odd": sql("SELECT id, CASE WHEN block_number % 2 = 1 THEN id END AS odd FROM chain"),
        "list": watchlist(cache=True),
        "tokens": watchlist(backend_entity_name="tokens", sql="SELECT address FROM chain"),
        "seen": {
            "type": "dynamic_table",
            "backend_type": "InMemory",
            "backend_entity_name": "seen",
            "sql": "SELECT right(recipient, 1) FROM chain",
            "visible_from": "next_row",
        },
        "listed": sql(
            """SELECT id FROM chain WHERE dynamic_table_check('tokens', address)
               AND dynamic_table_check('list', CAST(block_number % 2 AS TEXT))"""
        ),
        "unseen": sql(
            "SELECT id FROM chain WHERE NOT dynamic_table_check('seen', right(recipient, 1))"
        ),
    }
    sinks = {
        "newest": table("newest", "slots", primary_key="slot", parallelism=2),
        "keyless": table("keyless", "slots"),
        "picky": table("picky", "odd", primary_key="odd", on_error="dead_letter"),
        "even": table("even", "listed"),
        "firsts": table("firsts", "unseen"),
        "rows": table("rows", "csv"),
        "hook": hooks.sink("hook", **{"from": "slots"}),
    }
    return pipeline.write(sinks, transforms, sources)


def restore(pipeline, hooks):
    home = pipeline.penstock.home
    pipeline.database.execute((FOLDER / "database.sql").read_text())
    for saved in filter(Path.is_file, (FOLDER / "home").rglob("*")):
        text = saved.read_text().replace("@HOME@", str(home)).replace("@HOOKS@", hooks.url)
        file = home / saved.relative_to(FOLDER / "home")
        for folder in reversed(file.parents):
            folder.mkdir(mode=0o700, exist_ok=True)
        if file.suffix == ".sql":
            with closing(sqlite3.connect(file.with_suffix(".sqlite"))) as state:
                state.executescript(text)
        else:
            file.write_text(text)
            file.chmod(0o600)


def save(pipeline, hooks):
    home = pipeline.penstock.home
    shutil.rmtree(FOLDER, ignore_errors=True)
    for file in home.rglob("*"):
        if not file.is_file() or PASSING_FILES.search(file.name):
            continue
        saved = FOLDER / "home" / file.relative_to(home)
        if file.suffix == ".sqlite":
            saved = saved.with_suffix(".sql")
            with closing(sqlite3.connect(file)) as state:
                [(version,)] = state.execute("PRAGMA user_version")
                text = "\n".join([*state.iterdump(), f"PRAGMA user_version = {version};\n"])
        else:
            text = file.read_text()
        saved.parent.mkdir(parents=True, exist_ok=True)
        saved.write_text(text.replace(str(home), "@HOME@").replace(hooks.url, "@HOOKS@"))
    command = ["pg_dump", "--no-owner", "--inserts", pipeline.database.url]
    dump = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    (FOLDER / "database.sql").write_text(re.sub(r"(?m)^(--.*|\\.*|SET .*)?\n", "", dump))


def record(program):
    with LocalPostgres(fsync=False) as server, Penstock(program) as old, Hooks() as hooks:
        pipeline = Pipeline(old, Database(server.create_database()), Devnet(old, *CHAIN_FLAGS))
        file = write_pipeline(pipeline, hooks)

        def run(*words, text=""):
            subprocess.run(
                [program, *words], env=old.variables(), input=text, text=True, check=True
            )

        run("secret", "create", "SPARE", text="postgres://user:word@127.0.0.1:1/spare")
        run("chain", "add", "spare", text=pipeline.node.url)
        run("table", "add", file, "list", "0")
        run("apply", file)
        wait_until(lambda: pipeline.database.position("test", "chain") == 6)
        wait_until(lambda: len(hooks.rows) == 12 and pipeline.database.rows("TABLE rows"))
        run("table", "add", file, "list", "logged")
        run("pause", "test")
        save(pipeline, hooks)
        run("delete", "test")


if __name__ == "__main__":
    record(Path(sys.argv[1]))
