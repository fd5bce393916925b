"""Values arrive exactly, and come back exactly from the journal."""

from datetime import date, datetime, time
from decimal import Decimal

import pytest
from pipelines import dataset, sql, table

# A column's SQL, its type in Postgres and its value.
EXTREMES = [
    (f"to_u256('{2**256 - 1}')", "numeric(78,0)", 2**256 - 1),
    (f"to_i256('{-(2**255)}')", "numeric(78,0)", -(2**255)),
    (f"CAST('{2**64 - 1}' AS BIGINT UNSIGNED)", "numeric(20,0)", 2**64 - 1),
    (f"CAST('{-(2**63)}' AS BIGINT)", "bigint", -(2**63)),
    (f"CAST({2**32 - 1} AS INT UNSIGNED)", "bigint", 2**32 - 1),
    ("CAST(-128 AS TINYINT)", "smallint", -128),
    ("CAST('-0.000000000000000001' AS DECIMAL(38,18))", "numeric(38,18)", Decimal("-1e-18")),
    ("0.1 + 0.2", "double precision", 0.1 + 0.2),
    ("CAST('5e-324' AS DOUBLE)", "double precision", 5e-324),
    ("CAST('-inf' AS FLOAT)", "real", float("-inf")),
    ("true", "boolean", True),
    ("''", "text", ""),
    ("CAST(NULL AS TEXT)", "text", None),
    ("decode('00ff5c', 'hex')", "bytea", b"\x00\xff\\"),
    ("DATE '2024-02-03'", "date", date(2024, 2, 3)),
    ("CAST('23:59:59.999999' AS TIME)", "time without time zone", time(23, 59, 59, 999999)),
    (
        "CAST('1969-02-03 04:05:06.000007' AS TIMESTAMP)",
        "timestamp without time zone",
        datetime(1969, 2, 3, 4, 5, 6, 7),
    ),
    ("[1, NULL]", "jsonb", [1, None]),
    (f"named_struct('n', to_u256('{2**255}'))", "jsonb", {"n": str(2**255)}),
]
# Columns that only the table's user fills.
OWN = {
    "float8": "'NaN'",
    "float4": "'1.17549435e-38'",
    "numeric": "'1.50000'",
    "jsonb": "'null'",
    "json": """'{"b": 1,  "b": 2}'""",
    "timestamptz": "'2024-02-03 04:05:06.000007+05:30'",
    "interval": "'-1 day +2 hours'",
    "char(4)": "'a'",
    "bit(3)": "'101'",
    "text[]": r"""'[0:2]={NULL,"NULL","a\\b"}'""",
    "daterange": "'[2024-02-03,)'",
}


def settings(database, *assignments):
    name = database.value("SELECT current_database()")
    for assignment in assignments:
        database.execute(f"ALTER DATABASE {name} {assignment}")


@pytest.mark.parametrize("key", [{}, {"primary_key": "id"}], ids=["keyless", "keyed"])
def test_the_extremes_of_each_type_arrive(pipeline, database, key):
    columns = ", ".join(f"{value} AS c{i}" for i, (value, _, _) in enumerate(EXTREMES))
    transforms = {"all": sql(f"SELECT id, {columns} FROM chain")}
    for _ in range(2):
        pipeline.fork(2)
        pipeline.run_job({"out": table(source="all", **key)}, transforms)

    types = database.rows(
        """SELECT format_type(atttypid, atttypmod) FROM pg_attribute
           WHERE attrelid = 'transfers'::regclass AND attnum > 1 ORDER BY attnum"""
    )
    assert types == [(name,) for _, name, _ in EXTREMES]
    values = tuple(value for _, _, value in EXTREMES)
    expected = {each.id: values for each in pipeline.all_transfers()}
    assert {row[0]: row[1:] for row in database.rows("TABLE transfers")} == expected


def test_a_deleted_row_comes_back_exactly_whatever_the_settings(pipeline, database):
    columns = ", ".join(f"{value} AS c{i}" for i, (value, _, _) in enumerate(EXTREMES))
    query = f"""SELECT 'one' AS id, {columns},
                       CASE WHEN block_number > 30 THEN 'd' ELSE 'i' END AS _gs_op FROM chain"""
    job = ({"out": table(source="all", primary_key="id")}, {"all": sql(query)})
    pipeline.run_job(*job)
    for i, (name, value) in enumerate(OWN.items()):
        database.execute(f"ALTER TABLE transfers ADD own{i} {name}")
        database.execute(f"UPDATE transfers SET own{i} = {value}")
    database.execute(
        """ALTER TABLE transfers ADD number int GENERATED ALWAYS AS IDENTITY,
                                 ADD loud text GENERATED ALWAYS AS (upper(id)) STORED"""
    )
    before = database.rows("SELECT record_send(t) FROM transfers t")

    settings(
        database,
        "SET DateStyle = 'SQL, DMY'",
        "SET IntervalStyle = sql_standard",
        "SET extra_float_digits = -10",
        "SET TimeZone = 'Asia/Kolkata'",
        "SET bytea_output = escape",
    )
    pipeline.node.mine(2)
    pipeline.run_job(*job)
    assert database.value("SELECT count(*) FROM transfers") == 0

    settings(database, "RESET ALL", "SET DateStyle = 'ISO, MDY'")
    pipeline.node.reorg(2)
    pipeline.run_job(*job, sources={"chain": dataset(end_block=30)})
    assert database.rows("SELECT record_send(t) FROM transfers t") == before != []


def test_nul_is_replaced_and_counted_in_nested_values_too(pipeline, database):
    query = """SELECT 'a' || url_decode('%00') AS id,
                      named_struct('list', ['b', url_decode('%00')]) AS nested
               FROM chain WHERE block_number = 1"""
    result = pipeline.run_job({"out": table(source="nul", primary_key="id")}, {"nul": sql(query)})

    assert database.rows("TABLE transfers") == [("a\ufffd", {"list": ["b", "\ufffd"]})]
    assert f"U+FFFD in {2 * len(pipeline.node.transfers(1, 1))} values" in result.stderr
