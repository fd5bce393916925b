import json

import pytest

from devtools.penstock import ROOT

LARGEST = 2**256 - 1


@pytest.fixture
def query(penstock):
    def run(sql, name, content, *flags):
        file = penstock.home / name
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return penstock("sql", sql, "--from", f"t={file}", *flags)

    return run


def rows_of(result):
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ([], 'n  text   none  empty\n-  -----  ----  -----\n1  é,"b"  NULL  \n'),
        (["--format=jsonl"], '{"n":1,"text":"é,\\"b\\"","none":null,"empty":""}\n'),
        (["--format=csv"], 'n,text,none,empty\n1,"é,""b""",,""\n'),
    ],
)
def test_each_format_needs_no_from(penstock, flags, expected):
    sql = """SELECT 1 AS n, 'é,"b"' AS text, NULL AS none, '' AS empty"""
    assert penstock("sql", sql, *flags).stdout == expected


@pytest.mark.parametrize(
    "content",
    [
        f"n, hex, big, zip, ratio\n1, 0x10, 5, 007, 0.5\n  \n, 0xff, {LARGEST}, 8, 2\n",
        f"n,hex,big,zip,ratio\n1,0x10,5,007,0.5\n,0xff,{LARGEST},8,2\n",
        f'\ufeffn;hex;big;zip;ratio\r\n\r\n1;"0x10";5;007;0.5\r\n;0xff;{LARGEST};8;2',
        f"n\thex\tbig\tzip\tratio\n1\t0x10\t5\t007\t0.5\n\t0xff\t{LARGEST}\t8\t2\n".encode(
            "utf-16"
        ),
    ],
)
def test_csv_keeps_hex_as_text_and_long_integers_exact(query, content):
    assert rows_of(query("SELECT * FROM t", "a.csv", content, "--format=jsonl")) == [
        {"n": 1, "hex": "0x10", "big": "5", "zip": "007", "ratio": 0.5},
        {"n": None, "hex": "0xff", "big": str(LARGEST), "zip": "8", "ratio": 2},
    ]


@pytest.mark.parametrize(
    ("content", "first_row", "warning"),
    [
        (
            "Sales, March\n\na,b,c\n1,2,3\n",
            {"a": 1, "b": 2, "c": 3},
            "line 3 is taken for the header",
        ),
        ("Sales;;\n;;\na;b;c\n1;2;3\n", {"a": 1, "b": 2, "c": 3}, "line 3 is taken for the header"),
        ("tags\nx;y\nz;w\n", {"tags": "x;y"}, "it is read as one column"),
        ("a,b\n1,2\nTotal,2\n", {"a": "1", "b": 2}, 'because of "Total" on line 3'),
        ("a;b\n1;2,5\n", {"a": 1, "b": "2,5"}, 'because of "2,5" on line 2'),
        ('a,b\n="007", "x,y",\n', {"a": "007", "b": "x,y"}, ""),
    ],
)
def test_what_is_guessed_about_a_spreadsheet_is_said(query, content, first_row, warning):
    result = query("SELECT * FROM t", "a.csv", content, "--format=jsonl")
    assert rows_of(result)[0] == first_row
    assert warning in result.stderr if warning else not result.stderr


def test_a_number_too_long_for_a_double_stays_exact(query):
    result = query("SELECT * FROM t", "a.csv", "n\n12345678901234567.0\n", "--format=jsonl")
    assert rows_of(result) == [{"n": "12345678901234567"}]


def test_the_row_labels_of_pandas_get_a_name(query):
    result = query("SELECT * FROM t", "a.csv", ",to\n0,a\n", "--format=jsonl")
    assert rows_of(result) == [{"column_1": 0, "to": "a"}]


def test_json_lines_keep_their_lists_and_structs(query):
    content = f'{{"a": [{{"x": 1}}, {{"x": {LARGEST}}}]}}\n\n{{"b": true, "a": null}}\n'
    result = query("SELECT a[2].x - 1 AS x, b FROM t", "a.jsonl", content, "--format=jsonl")
    assert rows_of(result) == [{"x": str(LARGEST - 1), "b": None}, {"x": None, "b": True}]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.jsonl", '{"a": 1}\n{"a": tru}\n', "line 2 is not valid JSON"),
        ("a.jsonl", '{"a": 1} {"a": 2}\n', "line 1 is not valid JSON"),
        ("a.json", '[{"a": 1}]', "line 1 is not a JSON object"),
        ("a.csv", "a,b\n1,2\n3\n", "line 3 has 1 value where 2 are expected"),
        ("a.csv", 'a,b\n"x\ny",2\n\n3,4,5\n', "line 5 has 3 values"),
        ("a.csv", "a,b\n1,2\nx, y,\n", "line 3 has 3 values"),
        ("a.csv", "name\nDoe, Jo\nRoe, Al\n", "line 2 has 2 values where 1 is expected"),
        ("a.csv", 'a,b\n1,"2\n3,4\n', "a quote on line 2 is not closed"),
        ("a.csv", "a,b\n1,2\na,b\n3,4\n", "line 3 repeats the header"),
        ("a.csv", "a,\n1,\n2,3\n", "column 2 has no name of its own, but line 3"),
        ("a.csv", f"0x{'a' * 40},1\n", "line 1 holds data"),
        ("a.csv", b"PK\x03\x04", "it is a workbook"),
        ("a.csv", "", "it is empty"),
        ("a.jsonl", '{"a": 1, "a": 2}\n', 'line 1: an object has the key "a" twice'),
        ("a.parquet", "a,b\n", "it is not a Parquet file"),
        ("a.csv", "a,a\n1,2\n", "column 2 has no name of its own"),
        ("a.csv", b"a\ncaf\xe9\n", "line 2 is not valid UTF-8"),
        ("a.jsonl", b'{}\n\n{"a": "caf\xe9"}\n', "line 3 is not valid UTF-8"),
        ("a.csv", "a,b\n1,2\n".encode("utf-16-le"), "UTF-16 without a byte order mark"),
        ("a.jsonl", '{"a": 1}\n'.encode("utf-16-be"), "UTF-16 without a byte order mark"),
        ("a.csv", "n\n1e2000\n", "the numbers in column 'n' need over 1000 digits"),
        ("a.orc", "", "is not supported"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(query, name, content, cause):
    result = query("SELECT * FROM t", name, content)
    assert result.returncode == 2
    assert name in result.stderr
    assert cause in result.stderr


def test_a_mistake_exits_2_and_a_failing_row_exits_1(query):
    mistaken = query("SELECT lowr(a) FROM t", "a.csv", "a\n1\nx\n")
    assert mistaken.returncode == 2
    assert "query:1:8: error" in mistaken.stderr
    assert "did you mean 'lower'?" in mistaken.stderr

    failed = query("SELECT CAST(a AS INT) AS n FROM t", "a.csv", "a\n1\nx\n")
    assert (failed.returncode, failed.stdout) == (1, "")
    assert "CAST(a AS INT): row at 2:0 of 't'" in failed.stderr


def test_the_function_reference_is_current(penstock):
    page = (ROOT / "docs" / "functions.md").read_text()
    assert penstock("sql", "--functions").stdout == page, "rewrite it with penstock sql --functions"
