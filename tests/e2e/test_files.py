"""`type: file`, from files on disk to Postgres."""

import gzip
import json
import os
import random
import shutil
import sqlite3
from contextlib import closing
from decimal import Decimal

import pytest
from pipelines import sql, table, watchlist

from devtools.penstock import ROOT

LARGEST = 2**256 - 1
FOLLOW = {"type": "continuous", "poll_interval": "20ms"}


class Files:
    """A pipeline from the folder `in` to the keyless table `out`, unless told otherwise."""

    def __init__(self, penstock, database):
        self.penstock, self.database = penstock, database
        self.folder = penstock.home / "in"
        self.folder.mkdir()
        penstock.secrets["DB"] = database.url

    def put(self, name, text, mode="w"):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open(mode) as file:
            file.write(text)

    def numbers(self, name, values):
        self.put(name, "n\n" + "".join(f"{n}\n" for n in values))

    def copy(self, name, to):
        shutil.copyfile(self.folder / name, self.folder / to)

    def pipeline(self, sinks=None, transforms=None, job=False, **keys):
        source = {"type": "file", "path": "in", "format": "csv", "mode": {"type": "bounded"}}
        document = {
            "name": "test",
            "job": job,
            "sources": {"files": source | keys},
            "transforms": transforms or {},
            "sinks": sinks or {"out": table("out", "files")},
        }
        path = self.penstock.home / "pipeline.yaml"
        path.write_text(json.dumps(document, indent=2))
        return path

    def run(self, *flags, expect=0, job=True, **keys):
        result = self.penstock("run", self.pipeline(job=job, **keys), *flags)
        assert result.returncode == expect, result.stderr
        return result.stderr

    def follow(self, **keys):
        return self.penstock.start_pipeline(self.pipeline(mode=FOLLOW, **keys))

    def written(self, name="out"):
        return [n for (n,) in self.database.rows(f"SELECT n FROM {name} ORDER BY n")]

    def wait_for(self, run, expected):
        run.wait_until(lambda: len(self.written()) >= len(expected), "the rows")
        assert self.written() == expected

    def lose_state(self):
        [ledger] = self.penstock.home.rglob("files-files.sqlite")
        shutil.rmtree(ledger.parent)


@pytest.fixture
def files(penstock, database):
    return Files(penstock, database)


def test_types_come_from_every_file_and_folders_become_columns(files, database):
    files.put("day=1/a.csv", "n,big,zip,hex\n" + "".join(f"{n},1,2,3\n" for n in range(9000)))
    files.put("day=a%2Fb/b.csv", f"hex;n;big;zip;extra\n0x10;9000;{LARGEST};007;true\n")
    files.put("_SUCCESS", "")
    files.put("notes.txt", "not data")
    assert "notes.txt" in files.run()
    assert "0 rows written" in files.run(job=False)
    query = "SELECT n, big, zip, hex, day, extra FROM out WHERE n >= 8999 ORDER BY n"
    assert database.rows(query) == [
        (8999, 1, "2", "3", "1", None),
        (9000, LARGEST, "007", "0x10", "a/b", True),
    ]
    assert files.written() == list(range(9001))


@pytest.mark.parametrize("kind", ["csv", "json"])
@pytest.mark.parametrize(
    "amounts",
    [
        ["9.000000000000000001", "20.5", "100.123456789012345678"],
        ["2.5", "9", "1234567890123456789012"],
        ["9", "1e+21"],
        ["0.000000000000000001", "100", "100.00000000000001"],
        ["-1", str(LARGEST)],
    ],
)
def test_long_numbers_stay_exact(files, database, kind, amounts):
    lines = ["n", *amounts] if kind == "csv" else [f'{{"n": {n}}}' for n in amounts]
    files.put(f"a.{kind}", "\n".join(lines) + "\n")
    files.run(
        format=kind,
        transforms={"t": sql("SELECT n, n + 1 - n AS one FROM files WHERE n > 100", "n")},
        sinks={"out": table("out", "files"), "large": table("large", "t")},
    )
    assert files.written() == [Decimal(n) for n in amounts]
    assert database.rows("SELECT n, one FROM large") == [(Decimal(amounts[-1]), 1)]


@pytest.mark.parametrize(
    "amounts", [["$9.00", "$250.00", "$1000.00"], ["9.50", '"1,000.50"', "250.00"]]
)
def test_amounts_written_for_people_are_not_compared_as_text(files, amounts):
    files.put("a.csv", "amount\n" + "\n".join(amounts) + "\n")
    large = sql("SELECT amount AS n FROM files WHERE amount > 100", "n")
    log = files.run(transforms={"t": large}, sinks={"out": table("out", "t")}, expect=1)
    assert "amount > 100" in log
    assert files.written() == []


def test_quoted_amounts_compare_as_numbers(files, database):
    amounts = ["9", "20", "1234567890123456789012"]
    files.put("a.jsonl", "".join(f'{{"n": "{n}"}}\n' for n in amounts))
    large = sql("SELECT n FROM files WHERE n > 100", "n")
    files.run(format="json", transforms={"t": large}, sinks={"out": table("out", "t")})
    assert files.written() == amounts[2:]


def test_keys_that_are_data_arrive_as_json(files, database):
    rows = [{"n": n, "held": {f"w{n % 200}": {f"t{n}": "x"}}, f"k{n}": n} for n in range(40_000)]
    files.put("a.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
    assert "the rare ones are JSON in column '_other_keys'" in files.run(format="json")
    found = database.rows("SELECT n, held::json, _other_keys::json FROM out ORDER BY n")
    assert [{"n": n, "held": held, **others} for n, held, others in found] == rows


def test_operations_in_the_file_are_applied(files, database):
    rows = [
        {"n": 1, "v": "a"},
        {"n": 2},
        {"n": 1, "v": "b", "_gs_op": "u"},
        {"n": 2, "_gs_op": "d"},
    ]
    files.put("a.jsonl", "\n".join(map(json.dumps, rows)))
    files.run(format="ndjson", sinks={"out": table("out", "files", primary_key="n")})
    assert database.rows("SELECT n, v FROM out") == [(1, "b")]


def test_kills_lose_and_double_nothing(files, database):
    """Sinks and writers stop at different rows, files keep coming, and a sink is added late."""
    chance = random.Random(1)
    transforms = {
        "seen": watchlist(sql="SELECT CAST(n % 5000 AS TEXT) FROM files", visible_from="next_row"),
        "firsts": sql(
            "SELECT n FROM files WHERE NOT dynamic_table_check('seen', CAST(n % 5000 AS TEXT))", "n"
        ),
    }
    sinks = {
        "out": table("out", "files", batch_size=70, parallelism=3),
        "firsts_out": table("firsts", "firsts", batch_size=30),
    }
    keys = {"sinks": sinks, "transforms": transforms, "parallelism": 2, "batch_size": 700}
    for turn in range(6):
        files.numbers(f"{9 - turn}.csv", range(turn * 3000, (turn + 1) * 3000))
        if turn == 3:
            sinks["late"] = table("late", "files", batch_size=900)
        if turn == 4:
            sinks["out"]["parallelism"] = 2
        run = files.follow(**keys)
        goal = turn * 3000 + chance.randrange(1500)
        run.wait_until(lambda goal=goal: database.value("SELECT count(*) FROM out") > goal)
        run.kill()
    files.run(**keys)
    assert files.written() == files.written("late") == list(range(18000))
    assert files.written("firsts") == list(range(5000))


@pytest.mark.parametrize("backend", [{}, {"backend_type": "InMemory", "secret_name": None}])
def test_a_key_counts_from_its_own_row(files, backend):
    files.put("a.csv", "n,add,who\n1,,x\n2,x,x\n3,,y\n4,,x\n")
    known = watchlist(sql="SELECT add FROM files", **backend)
    transforms = {
        "known": {key: value for key, value in known.items() if value},
        "kept": sql("SELECT n FROM files WHERE dynamic_table_check('known', who)", "n"),
    }
    sinks = {"out": table("out", "kept")}
    files.run(sinks=sinks, transforms=transforms)
    files.put("b.csv", "n,add,who\n5,y,x\n6,,y\n")
    files.run(sinks=sinks | {"late": table("late", "kept")}, transforms=transforms)
    assert files.written() == files.written("late") == [2, 4, 5, 6]


def test_following_a_folder(files):
    run = files.follow(schema={"n": "int64"})
    files.put("m.csv", "n\n1\n2")
    run.wait_for_log("line 3 has no line end")
    files.wait_for(run, [1])
    files.put("m.csv", "0\n", "a")
    files.wait_for(run, [1, 20])

    files.numbers(".late", [30])
    os.utime(files.folder / ".late", (0, 0))
    (files.folder / ".late").rename(files.folder / "a.csv")
    files.wait_for(run, [1, 20, 30])

    files.put("m.csv", "40\n", "a")
    (files.folder / "m.csv").rename(files.folder / "rotated.csv")
    files.numbers("m.csv", [50])
    files.wait_for(run, [1, 20, 30, 40, 50])

    (files.folder / "a.csv").rename(files.penstock.home / "away")
    files.numbers("x.csv", [60])
    files.wait_for(run, [1, 20, 30, 40, 50, 60])
    (files.penstock.home / "away").rename(files.folder / "back.csv")
    run.wait_for_log("was 'a.csv', so those rows are not read again")

    files.numbers("x.csv", [61])
    assert run.wait() == 1
    assert "x.csv' has been rewritten" in run.stderr
    assert files.written() == [1, 20, 30, 40, 50, 60]


def test_a_rewritten_file_is_refused_only_if_a_changed_row_was_delivered(files, database):
    files.put("a.csv", "n\n1\n2\n")
    files.run()
    files.put("a.csv", "\ufeffn\r\n\r\n1\r\n2\r\n3\r\n")
    files.run()
    files.put("a.csv", "n\n1\n7\n3\n4\n")
    assert "a.csv' has been rewritten since its rows were delivered" in files.run(expect=1)
    assert files.written() == [1, 2, 3]

    (files.folder / "a.csv").rename(files.folder / "b.csv")
    assert "begins with the same row as 'a.csv'" in files.run()
    assert files.written() == [1, 1, 2, 3, 3, 4, 7]

    database.execute("DROP TABLE out")
    files.put("b.csv", "n\ntext\n")
    files.run("--clear-state")
    assert files.written() == ["text"]


@pytest.mark.parametrize("remedy", ["correct", "remove"])
def test_a_row_that_stops_the_sql_can_be_corrected_or_removed(files, remedy):
    keys = {
        "transforms": {"t": sql("SELECT 10 / n AS n FROM files", "n")},
        "sinks": {"out": table("out", "t")},
    }
    files.numbers("a.csv", [1])
    files.run(**keys)
    files.numbers("b.csv", [0])
    files.run(expect=1, **keys)
    if remedy == "correct":
        files.numbers("b.csv", [2])
    else:
        (files.folder / "b.csv").unlink()
    assert ("b.csv' was removed" in files.run(**keys)) == (remedy == "remove")
    assert files.written() == ([5, 10] if remedy == "correct" else [10])


def test_a_new_sink_needs_the_files_that_were_removed(files):
    files.numbers("a.csv", [1])
    files.numbers("b.csv", [2])
    files.run()
    (files.folder / "a.csv").unlink()
    files.run()
    sinks = {name: table(name, "files") for name in ("out", "late")}
    assert "a.csv' has been removed" in files.run(sinks=sinks, expect=1)
    files.numbers("a.csv", [1])
    files.run(sinks=sinks)
    assert files.written() == files.written("late") == [1, 2]


def test_lost_state_is_harmless_or_an_error(files):
    files.numbers("b.csv", [1, 2])
    files.run()
    files.lose_state()
    files.numbers("c.csv", [3])
    files.run()
    files.lose_state()
    files.numbers("a.csv", [4])
    assert "which records their order, was lost" in files.run(expect=1)
    assert files.written() == [1, 2, 3]


@pytest.mark.parametrize(
    ("late", "place", "line"),
    [
        (f"n,v\n2,1\n\n3,{LARGEST}\n", "line 4, column 'v'", "v: uint256"),
        ("n,v\n2,1\n3,007\n", "line 3, column 'v'", "v: string"),
        ("n,w\n2,\n3,0.5\n", "line 3: column 'w' is new", "w: float64"),
    ],
)
def test_a_late_misfit_names_the_schema_line_that_cures_it(files, late, place, line):
    keys = {
        "transforms": {"t": sql("SELECT n FROM files", "n")},
        "sinks": {"out": table("out", "t")},
    }
    files.put("a.csv", "n,v\n1,1\n")
    run = files.follow(**keys)
    files.wait_for(run, [1])
    files.put(".b", late)
    (files.folder / ".b").rename(files.folder / "b.csv")
    assert run.wait() == 1
    for message in (run.stderr, files.run(expect=2, **keys)):
        assert f"b.csv: {place}" in message
        assert f"add `{line}` under the source's `schema`" in message
    files.run(schema=dict([line.split(": ")]), **keys)
    assert files.written() == [1, 2, 3]


def test_a_last_line_without_an_end_is_taken_but_cannot_grow_unnoticed(files):
    files.put("a.csv", "n\n1\n2")
    os.utime(files.folder / "a.csv", (0, 0))
    files.run()
    files.put("a.csv", "0\n", "a")
    assert "has been rewritten" in files.run(expect=1)
    files.put("a.csv", "n\n1\n2\n3\n")
    files.run()
    assert files.written() == [1, 2, 3]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"path": "ftp://host/x"}, "`ftp://` paths are not supported"),
        ({"job": True, "mode": FOLLOW}, "a job must end, and source 'files' is continuous"),
        ({"schema": {"n": "strng"}}, "did you mean 'string'?"),
        ({"path": "missing"}, "missing' does not exist"),
        ({}, "has no rows yet, so its columns are unknown"),
    ],
)
def test_refusals(files, penstock, keys, message):
    result = penstock("validate", files.pipeline(**keys))
    assert result.returncode == 2
    assert message in result.stderr


def test_offline_validation_does_without_the_files_and_stores_nothing(files, penstock):
    keys = {
        "transforms": {"t": sql("SELECT m AS n FROM files", "n")},
        "sinks": {"out": table("out", "t")},
    }
    result = penstock("validate", "--offline", files.pipeline(path="missing", **keys))
    assert result.returncode == 0
    assert "what reads it is not checked" in result.stderr
    declared = files.pipeline(path="missing", schema={"n": "int8"}, **keys)
    assert penstock("validate", "--offline", declared).returncode == 2

    files.numbers("a.csv", [1])
    assert penstock("validate", files.pipeline()).returncode == 0
    assert not list(penstock.home.rglob("*.sqlite"))


@pytest.mark.parametrize(
    ("encoding", "line_end"), [("utf-8", "\r\n"), ("utf-16-le", "\r\n"), ("utf-16-be", "\r")]
)
def test_the_pipeline_file_may_be_saved_in_any_of_the_same_ways(penstock, encoding, line_end):
    text = (ROOT / "examples" / "load-csv.yaml").read_text().replace("amount > 0", "amont > 0")
    shutil.copy(ROOT / "examples" / "payouts.csv", penstock.home)
    file = penstock.home / "pipeline.yaml"
    file.write_text(text)
    clean = penstock("validate", "--offline", file).stderr
    assert "did you mean 'amount'?" in clean
    file.write_bytes(("\ufeff" + text).replace("\n", line_end).encode(encoding))
    assert penstock("validate", "--offline", file).stderr == clean


def test_a_file_that_is_compressed_while_followed_is_not_read_twice(files):
    files.numbers("a.csv", range(20_000))
    run = files.follow()
    files.wait_for(run, list(range(20_000)))
    packed = gzip.compress((files.folder / "a.csv").read_bytes())

    (files.folder / "a.csv.gz").write_bytes(packed[:-100])
    files.numbers("b.csv", [20_000])
    files.wait_for(run, list(range(20_001)))
    (files.folder / "a.csv.gz").write_bytes(packed)
    (files.folder / "a.csv").unlink()

    run.wait_for_log("'a.csv', so those rows are not read again")
    assert files.written() == list(range(20_001))


def test_a_new_file_that_begins_as_a_removed_one_did_is_read_whole(files):
    files.numbers("january.csv", [100, 50])
    files.run()
    (files.folder / "january.csv").unlink()
    files.numbers("february.csv", [100, 50, 7])

    assert "begins with the same row as 'january.csv'" in files.run()
    assert files.written() == [7, 50, 50, 100, 100]


def test_a_first_line_of_data_is_no_header_and_a_labelled_value_is_a_title(files):
    files.put("a.csv", "0xaa,5\n0xbb,6\n")
    assert "line 1 holds data, not the names of the columns" in files.run(expect=2)
    files.put("a.csv", "Account:,12345\n\nto,n\na,5\nb,6\n")
    files.run()
    assert files.written() == [5, 6]


def test_a_copy_is_skipped_but_equal_rows_in_another_file_are_new(files):
    files.numbers("a.csv", [1, 2])
    files.copy("a.csv", "b.csv")
    assert "b.csv' is skipped: its content is identical to that of 'a.csv'" in files.run()
    (files.folder / "0.csv.gz").write_bytes(gzip.compress(b"n\n1\n2\n"))
    assert "0.csv.gz' is skipped" in files.run()
    assert "is skipped" not in files.run()
    assert files.written() == [1, 2]

    for name, values in {"c.csv": [1], "d.csv": [2, 1], "e.csv": [1, 2, 3]}.items():
        files.numbers(name, values)
    files.numbers("b.csv", [1, 4])
    files.run()
    assert files.written() == [1] * 5 + [2] * 3 + [3, 4]


@pytest.mark.parametrize("runs_between", [False, True])
def test_a_file_that_is_moved_by_copy_and_delete_is_still_the_same(files, runs_between):
    files.numbers("a.csv", [1, 2])
    files.run()
    files.copy("a.csv", "b.csv")
    if runs_between:
        files.run()
    (files.folder / "a.csv").unlink()
    files.run()
    files.put("b.csv", "3\n", "a")
    files.numbers("a.csv", [4])
    files.run(sinks={name: table(name, "files") for name in ("out", "late")})
    assert files.written() == files.written("late") == [1, 2, 3, 4]


def test_a_copy_and_its_original_may_each_grow(files):
    files.numbers("a.csv", [1])
    files.run()
    files.copy("a.csv", "before.csv")
    files.put("a.csv", "2\n", "a")
    files.copy("a.csv", "after.csv")
    files.run()
    files.put("a.csv", "3\n", "a")
    files.copy("a.csv", "after.csv")
    files.put("before.csv", "4\n", "a")
    files.run()
    files.copy("before.csv", "again.csv")
    files.run()
    assert files.written() == [1, 2, 3, 4]

    files.numbers("before.csv", [1, 5])
    assert "before.csv' has been rewritten" in files.run(expect=1)


def test_rows_that_no_sink_has_had_are_read_from_a_copy(files):
    keys = {
        "transforms": {"t": sql("SELECT n FROM files WHERE 10 / n > 0", "n")},
        "sinks": {"out": table("out", "t")},
    }
    files.numbers("a.csv", [1])
    files.run(**keys)
    files.put("a.csv", "0\n", "a")
    files.copy("a.csv", "b.csv")
    files.run(expect=1, **keys)
    (files.folder / "a.csv").unlink()
    files.run(**keys | {"transforms": {"t": sql("SELECT n FROM files", "n")}})
    assert files.written() == [0, 1]


@pytest.mark.parametrize("runs_between", [False, True])
@pytest.mark.parametrize("backup", ["a.bak.csv", "backup.csv"])
def test_a_backup_does_not_make_an_edited_file_a_new_one(files, backup, runs_between):
    files.numbers("a.csv", [1, 2])
    files.run()
    files.copy("a.csv", backup)
    if runs_between:
        files.run()
    files.numbers("a.csv", [1, 3])
    assert "a.csv' has been rewritten" in files.run(expect=1)
    assert files.written() == [1, 2]


def test_copies_that_are_made_while_a_folder_is_followed(files):
    files.numbers("a.csv", [10, 20, 30])
    run = files.follow()
    files.wait_for(run, [10, 20, 30])
    files.put("slow.csv", "n\n10\n2")
    run.wait_for_log("waiting for the rest of")
    files.put("slow.csv", "0\n30\n", "a")
    run.wait_for_log("slow.csv' is skipped")
    files.copy("a.csv", "quick.csv")
    files.put("a.csv", "40\n", "a")
    run.wait_for_log("quick.csv' is skipped")
    files.wait_for(run, [10, 20, 30, 40])

    files.copy("a.csv", "rotated.csv")
    run.wait_for_log("rotated.csv' is skipped")
    files.numbers("a.csv", [50])
    files.wait_for(run, [10, 20, 30, 40, 50])


def test_a_ledger_of_version_1_is_upgraded_by_a_run_and_knows_copies(files, penstock):
    files.numbers("a.csv", [1, 2])
    files.numbers("b.csv", [3])
    files.run()
    [path] = penstock.home.rglob("files-files.sqlite")
    with closing(sqlite3.connect(path, autocommit=True)) as ledger:
        for column in ("digest", "original", "copied_through"):
            ledger.execute(f"ALTER TABLE files DROP {column}")
        ledger.execute("UPDATE ledger SET version = 1")
        files.copy("a.csv", "c.csv")
        files.copy("b.csv", "d.csv")
        (files.folder / "b.csv").unlink()
        files.put("a.csv", "4\n", "a")

        assert penstock("validate", files.pipeline()).returncode == 0
        assert ledger.execute("SELECT version FROM ledger").fetchall() == [(1,)]
        files.run()
        assert ledger.execute("SELECT version FROM ledger").fetchall() == [(2,)]
        files.run()
        assert files.written() == [1, 2, 3, 4]
        ledger.execute("UPDATE ledger SET version = 3")
    assert "upgrade Penstock" in files.run(expect=2)


@pytest.mark.parametrize("also_grows", [False, True])
def test_an_edit_in_the_middle_of_a_long_file_is_noticed(files, also_grows):
    keys = {
        "transforms": {"t": sql("SELECT n FROM files WHERE n > 1", "n")},
        "sinks": {"out": table("out", "t")},
    }
    files.put("a.csv", "n\n" + "1\n" * 70 * 8192 + "2\n")
    run = files.penstock.start_pipeline(
        files.pipeline(mode=FOLLOW | {"poll_interval": "500ms"}, **keys)
    )
    files.wait_for(run, [2])
    with (files.folder / "a.csv").open("r+b", buffering=0) as file:
        file.seek(500_000)
        file.write(b"7")
        if also_grows:
            files.put("a.csv", "3\n", "a")
    if also_grows:
        run.wait_until(lambda: run.returncode is not None or files.written() == [2, 3])
        run.terminate()
        assert "has been rewritten" in files.run(expect=1, **keys)
    else:
        assert run.wait() == 1
        assert "has been rewritten" in run.stderr
