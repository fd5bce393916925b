"""The grants that docs/postgres.md lists are enough, and each is asked for before any write."""

import re
from urllib.parse import urlsplit

import pytest
from pipelines import sql, table

from devtools.penstock import ROOT

SINKS = {"out": table(source="few", schema="app", primary_key="address", on_error="dead_letter")}
QUERY = """SELECT address, log_index, CASE WHEN log_index % 3 = 0 THEN 'd' END AS _gs_op
           FROM chain"""
FEW = {"few": sql(QUERY, "address")}


@pytest.fixture
def role(pipeline, penstock, database):
    """A role without rights, for which the owner has made the tables."""
    name = database.value("SELECT current_database()")
    database.execute(
        f"""CREATE ROLE {name} LOGIN PASSWORD 'word'; REVOKE ALL ON DATABASE {name} FROM PUBLIC;
            GRANT CONNECT ON DATABASE {name} TO {name}; CREATE SCHEMA app;
            CREATE TABLE app.transfers (n serial, address text UNIQUE,
                                        log_index int8 CHECK (log_index <> 2))"""
    )
    pipeline.run_job(SINKS, FEW)
    address = urlsplit(database.url)
    penstock.secrets["DB"] = f"postgresql://{name}:word@{address.hostname}:{address.port}/{name}"
    return name


def documented_grants(role):
    page = (ROOT / "docs" / "postgres.md").read_text()
    return [line.replace("writer;", f"{role};") for line in re.findall(r"^GRANT .*;", page, re.M)]


def test_the_documented_grants_are_enough(pipeline, database, role):
    for grant in documented_grants(role):
        database.execute(grant)
    for flags in ([], ["--clear-state"]):
        pipeline.fork(8)
        pipeline.run_job(SINKS, FEW, flags=flags)

        accepted = [each for each in pipeline.all_transfers() if each.log_index != 2]
        last = {each.address: each.log_index for each in accepted}
        expected = {(address, index) for address, index in last.items() if index % 3}
        assert set(database.rows("SELECT address, log_index FROM app.transfers")) == expected


def test_each_documented_grant_is_asked_for_at_start(pipeline, database, role):
    pipeline.node.mine()
    asked = []
    while len(asked) < len(documented_grants(role)):
        hint = pipeline.run_job(SINKS, FEW, expect=1).stderr.split("hint: ")[1]
        assert database.position("test", "chain", "app") == 30
        database.execute(hint)
        asked += re.findall(r"GRANT .*?;", hint.replace('"', ""))

    assert sorted(asked) == sorted(documented_grants(role))
    pipeline.run_job(SINKS, FEW)


def test_adding_columns_needs_the_owner(pipeline, database, role):
    sinks = {"out": SINKS["out"] | {"from": "chain", "on_schema_change": "add_columns"}}
    failed = pipeline.run_job(sinks, expect=1)

    assert "does not own the table" in failed.stderr
    assert 'ADD COLUMN "sender" TEXT' in failed.stderr
