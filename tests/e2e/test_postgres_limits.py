"""No value changes on its way into a column of the user's own."""

import re

import pytest
from pipelines import sql, table

WIDE = "1234567890123456789012"
DOMAINS = """CREATE DOMAIN cents AS numeric(30,2); CREATE DOMAIN price AS cents;
             CREATE DOMAIN code AS varchar(2)"""
NOON = "2024-02-03 12:00:00"
# The column, the value's type, values that it holds with their stored text, and ones it does not.
CASES = [
    ("numeric(30,2)", "DECIMAL(38,18)", {"1.5": "1.50", "0": "0.00"}, ["0.000009", "-1.005"]),
    ("numeric(30,2)", "DECIMAL(100,20)", {"-2.25": "-2.25"}, ["1e-20"]),
    ("numeric(30,2)", "DECIMAL(78,0)", {"7": "7.00", WIDE: WIDE + ".00"}, [str(2**200)]),
    ("numeric(30,2)", "DOUBLE", {"0.30000000000000004": "0.30", "NaN": "NaN"}, ["0.001"]),
    ("numeric(30,2)", "FLOAT", {"12345.67": "12345.67"}, ["0.125"]),
    ("numeric(30,2)", "TEXT", {" 1.250 ": "1.25", "1e3": "1000.00"}, ["0.001", "abc", ""]),
    ("numeric(5,-2)", "BIGINT", {"1200": "1200"}, ["1250"]),
    ("numeric(30)", "DECIMAL(38,2)", {"3": "3"}, ["3.5"]),
    ("numeric", "TEXT", {WIDE + ".5": WIDE + ".5"}, ["0x10"]),
    ("price", "DECIMAL(38,18)", {"1.5": "1.50"}, ["1.501"]),
    ("float8", "DECIMAL(78,0)", {"7": "7", "1" + "0" * 21: "1e+21"}, [WIDE]),
    ("float8", "BIGINT", {str(2**53): "9.007199254740992e+15"}, [str(2**53 + 1)]),
    ("float8", "DECIMAL(38,18)", {"0.1": "0.1"}, ["9.000000000000000001"]),
    ("float8", "TEXT", {"0.1": "0.1"}, [WIDE]),
    ("real", "DOUBLE", {"0.30000000000000004": "0.3"}, ["0.123456789", "16777217"]),
    ("real", "INT", {"5": "5"}, ["16777217"]),
    ("int8", "DOUBLE", {"2.9999999999999996": "3"}, ["2.5", "1e-9", "NaN", "1e19"]),
    ("int4", "DECIMAL(38,18)", {"4": "4"}, ["4.000000000000000001"]),
    ("int2", "TEXT", {"4.0": "4"}, ["4.5", "40000"]),
    ("money", "DECIMAL(38,18)", {"1.25": "$1.25"}, ["1.255"]),
    ("timestamp(0)", "TIMESTAMP", {NOON: NOON}, [NOON + ".6", "1969-01-01 00:00:00.4"]),
    ("timestamp(3)", "TIMESTAMP", {NOON + ".123": NOON + ".123"}, [NOON + ".1234"]),
    ("date", "TIMESTAMP", {NOON: "2024-02-03"}, []),
    ("time(0)", "TIME", {"12:00:00": "12:00:00"}, ["23:59:59.9"]),
    ("varchar(2)", "TEXT", {"éé": "éé"}, ["ab ", "abc"]),
    ("code", "TEXT", {"ab": "ab"}, ["ab "]),
    ("name", "TEXT", {"a" * 63: "a" * 63}, ["a" * 64]),
    ('"char"', "TEXT", {"a": "a"}, ["ab"]),
]


def rows_of(*values, kind=None):
    """A row for each value, from the first blocks."""
    convert = f"CAST({{}} AS {kind})" if kind else "{}"
    cases = " ".join(f"WHEN {i + 1} THEN {value}" for i, value in enumerate(values))
    query = f"""SELECT block_number AS id, {convert.format(f"CASE block_number {cases} END")} AS v
                FROM chain WHERE block_number BETWEEN 1 AND {len(values) + 1}"""
    return {"few": sql(query)}


def stored(database):
    return dict(database.rows("SELECT id, v::text FROM transfers"))


@pytest.mark.parametrize("key", ["", "PRIMARY KEY"], ids=["keyless", "keyed"])
def test_only_values_that_a_column_holds_go_in(pipeline, database, key):
    if int(database.value("SHOW server_version_num")) < 150000:
        pytest.skip("a negative scale needs Postgres 15")
    database.execute(DOMAINS)
    sinks, transforms = {}, {}
    for i, (column, kind, good, bad) in enumerate(CASES):
        database.execute(f"CREATE TABLE t{i} (id int8 {key}, v {column})")
        transforms[f"q{i}"] = rows_of(*(f"'{each}'" for each in [*good, *bad]), kind=kind)["few"]
        sinks[f"t{i}"] = table(f"t{i}", f"q{i}", on_error="dead_letter")
    pipeline.run_job(sinks, transforms)

    for i, (column, kind, good, bad) in enumerate(CASES):
        expected = dict(enumerate(good.values(), 1)) | {len(good) + len(bad) + 1: None}
        assert dict(database.rows(f"SELECT id, v::text FROM t{i}")) == expected, (column, kind)
        letters = f"SELECT count(DISTINCT unit) FROM _penstock_dead_letters WHERE sink = 't{i}'"
        assert database.value(letters) == len(bad), (column, kind)


@pytest.mark.parametrize(
    ("column", "value", "exact", "rounded", "as_rounded"),
    [
        ("numeric(30,2)", "CAST('0.000009' AS DECIMAL(38,6))", "0.000009", "round({}, 2)", "0.00"),
        ("float8", f"to_u256('{WIDE}')", WIDE, "CAST({} AS DOUBLE)", "1.2345678901234568e+21"),
    ],
)
def test_the_run_stops_and_both_remedies_work(
    pipeline, database, column, value, exact, rounded, as_rounded
):
    database.execute(f"CREATE TABLE transfers (id int8 PRIMARY KEY, v {column})")
    sinks = {"out": table(source="few")}
    failed = pipeline.run_job(sinks, rows_of(value), expect=1).stderr
    assert "rejected the row at 1:" in failed
    assert f'cannot hold "{exact}" unchanged' in failed
    assert "use round or CAST in SQL" in failed
    assert stored(database) == {}

    pipeline.run_job(sinks, rows_of(rounded.format(value)))
    assert stored(database)[1] == as_rounded
    database.execute(re.search("ALTER TABLE [^;]*", failed)[0])
    pipeline.run_job(sinks, rows_of(value), flags=["--clear-state"])
    assert stored(database)[1] == exact


@pytest.mark.parametrize(
    ("column", "value", "text"),
    [("numeric(30,2)[]", "[0.001]", "[0.001]"), ("boolean", "2", "2")],
)
def test_a_column_that_never_holds_the_type_is_named_at_start(
    pipeline, database, column, value, text
):
    database.execute(f"CREATE TABLE transfers (id int8, v {column})")
    job = ({"out": table(source="few")}, rows_of(value))
    failed = pipeline.penstock("validate", pipeline.write(*job))
    assert failed.returncode == 1
    database.execute(re.search("ALTER TABLE .*;", failed.stderr)[0])
    pipeline.run_job(*job)
    assert stored(database)[1] == text


def test_a_delete_is_judged_by_its_key_alone(pipeline, database):
    database.execute("CREATE TABLE transfers (id numeric(9,2) PRIMARY KEY, v int)")
    database.execute("INSERT INTO transfers VALUES (1, 1), (2, 2)")
    query = """SELECT CASE block_number WHEN 1 THEN 1.0 ELSE 2.001 END AS id, 0.5 AS v,
                      'd' AS _gs_op FROM chain"""
    sink = table(source="few", primary_key="id", on_error="dead_letter")
    pipeline.run_job({"out": sink}, {"few": sql(query + " WHERE block_number IN (1, 2)")})
    assert database.rows("TABLE transfers") == [(2, 2)]


def test_numbers_held_as_text_are_undone(pipeline, database):
    database.execute("CREATE TABLE transfers (id numeric PRIMARY KEY, v numeric(78,0))")
    query = "SELECT CAST(log_index AS TEXT) AS id, CAST(amount AS TEXT) AS v FROM chain"
    for _ in range(2):
        pipeline.fork(4)
        pipeline.run_job({"out": table(source="few")}, {"few": sql(query)})
    expected = {each.log_index: str(each.amount) for each in pipeline.all_transfers()}
    assert stored(database) == expected


def test_a_column_that_is_narrowed_during_a_run_rounds_nothing(pipeline, database):
    query = """SELECT id, CAST(CASE WHEN block_number > 30 THEN 0.001 END AS DECIMAL(9,3)) AS v
               FROM chain"""
    run = pipeline.start({"out": table(source="few")}, {"few": sql(query)})
    pipeline.catch_up(run)
    database.execute("ALTER TABLE transfers ALTER v TYPE numeric(9,2)")
    pipeline.node.mine()
    run.wait_until(lambda: run.returncode is not None, "its exit")
    assert 'cannot hold "0.001" unchanged' in run.stderr
    assert database.value("SELECT count(v) FROM transfers") == 0


def test_a_column_that_is_widened_during_a_run_takes_more(pipeline, database):
    database.execute("CREATE TABLE transfers (id text PRIMARY KEY, v numeric(9,2))")
    query = """SELECT id, CAST(CASE WHEN block_number > 30 THEN 0.001 END AS DECIMAL(9,3)) AS v
               FROM chain"""
    run = pipeline.start({"out": table(source="few")}, {"few": sql(query)})
    pipeline.catch_up(run)
    database.execute("ALTER TABLE transfers ALTER v TYPE numeric")
    pipeline.node.mine()
    pipeline.catch_up(run)
    assert database.value("SELECT max(v)::text FROM transfers") == "0.001"
