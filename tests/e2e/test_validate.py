import re

import pytest
from pipelines import sql, table, watchlist

VALID = """\
name: demo
sources:
  chain:
    type: dataset
    dataset_name: matic.erc20_transfers
    version: 1.2.0
transforms:
  wallets:
    type: dynamic_table
    backend_type: Postgres
    backend_entity_name: wallets
    secret_name: DB
  mine:
    type: sql
    primary_key: id
    sql: |
      SELECT id, sender
      FROM chain
      WHERE dynamic_table_check('wallets', recipient)
sinks:
  out:
    type: postgres
    from: mine
    schema: public
    table: transfers
    secret_name: DB
"""


@pytest.fixture
def validate(penstock):
    def check(text, *flags):
        file = penstock.home / "p.yaml"
        file.write_text(text)
        return penstock("validate", file, *flags)

    return check


def errors(result):
    return re.findall(r"p\.yaml:(\d+:\d+): error: (.*)", result.stderr)


def edited(*changes):
    text = VALID
    for old, new in changes:
        assert old in text
        text = text.replace(old, new, 1)
    return text


def test_one_run_reports_every_mistake_where_it_is(validate):
    result = validate(
        edited(
            ("version: 1.2.0", "version: 1.2.0\n    strat_at: latest"),
            ("id, sender", "id, sendr"),
            ("('wallets'", "('walets'"),
            ("table: transfers", "table: transfers\n    table: again\n    batch_size: many"),
        ),
        "--offline",
    )

    assert result.returncode == 2
    assert [place for place, _ in errors(result)] == ["7:5", "18:18", "20:33", "27:5", "28:17"]
    assert (
        " 18 |       SELECT id, sendr\n    |                  ^~~~~ hint: did you mean 'sender'?\n"
        in result.stderr
    )
    assert result.stderr.count("hint: ") == 5


@pytest.mark.parametrize(
    ("old", "new", "place", "message"),
    [
        ("from: mine", "from: mime", "23:11", "sink 'out' reads from unknown node 'mime'"),
        ("FROM chain", "FROM chian", "18:12", "reads from unknown node 'chian'"),
        ("FROM chain", "FROM wallets", "18:12", "cannot read rows from the dynamic table"),
        ("from: mine", "from: chain", "13:3", "nothing reads transform 'mine'"),
        ("primary_key: id", "primary_key: id, amount", "15:22", "no column 'amount'"),
        ("    primary_key: id\n", "", "13:3", "needs the key 'primary_key'"),
        ("  out:", "  Chain:", "21:3", "already in use"),
        ("name: demo", "name: My Demo", "1:7", "not a valid pipeline name"),
        ("type: sql", "type: scrpit", "14:11", "unknown transform type"),
        ("type: postgres", "type: mysql", "22:11", "`mysql` sinks are not supported"),
        ("type: postgres", "type: postgress", "22:11", "unknown sink type"),
        ("type: dataset", "type: hybrid", "4:11", "`hybrid` sources are not supported"),
        ("table: transfers", "table: " + "t" * 64, "25:12", "too long for Postgres"),
        ("table: transfers", "table: t\n    on_conflict: skip", "26:18", "one of update, nothing"),
        ("table: transfers", "table: t\n    batch_flush_interval: 5", "26:27", "a duration"),
        ("table: transfers", "table: t\n    parallelism: 0", "26:18", "from 1 to 64"),
        ("version: 1.2.0", "version: 1\n    filter: blok_number > 1", "7:13", "blok_number"),
        ("version: 1.2.0", "version: 1\n    filter: block_number < 0", "7:13", "no block"),
    ],
)
def test_a_mistake_is_reported_alone_with_a_hint(validate, old, new, place, message):
    result = validate(edited((old, new)), "--offline")

    assert result.returncode == 2
    [(found_place, found_message)] = errors(result)
    assert found_place == place
    assert message in found_message
    assert "hint: " in result.stderr


def test_a_cycle_is_spelt_out(validate):
    loop = "  other: {type: sql, primary_key: id, sql: SELECT * FROM mine}\nsinks:"
    text = edited(("FROM chain", "FROM other"), ("sinks:", loop))

    assert "cycle: mine reads other reads mine" in validate(text, "--offline").stderr


def test_keys_without_effect_only_warn(validate):
    text = edited(
        ("type: sql", "type: sql\n    from: chain"), ("name: demo", "name: d\napiVersion: 3")
    )
    result = validate(text, "--offline")

    assert result.returncode == 0
    assert "warning: 'from' has no effect" in result.stderr


@pytest.mark.parametrize("verb", ["validate", "run"])
def test_missing_secrets_and_endpoints_are_mistakes(penstock, verb):
    file = penstock.home / "p.yaml"
    file.write_text(VALID)
    result = penstock("turbo", verb, file)

    assert result.returncode == 2
    assert [place for place, _ in errors(result)] == ["5:19", "12:18", "26:18"]
    assert "PENSTOCK_SECRET_DB" in result.stderr
    assert "PENSTOCK_RPC_MATIC" in result.stderr


def test_validate_connects_but_changes_nothing(pipeline, penstock, database):
    transforms = {"list": watchlist(), "all": sql("SELECT * FROM chain")}
    result = penstock("validate", pipeline.write({"out": table(source="all")}, transforms))

    assert (result.returncode, result.stdout) == (0, "pipeline 'test' is valid\n")
    own = "SELECT FROM pg_tables WHERE schemaname IN ('public', 'streamling')"
    assert database.rows(own) == []


@pytest.mark.parametrize("verb", ["validate", "run"])
def test_a_wrong_password_stops_without_being_shown(pipeline, penstock, database, verb):
    penstock.secrets["DB"] = "postgres://penstock:hunter2@" + database.url.split("@")[1]
    result = penstock(verb, pipeline.write({"out": table()}))

    assert result.returncode == 1
    assert "password authentication failed" in result.stderr
    assert "hunter2" not in result.stderr + result.stdout


def test_missing_rights_come_with_the_grant_that_fixes_them(pipeline, penstock, database):
    database.execute("REVOKE CREATE ON SCHEMA public FROM PUBLIC")  # Postgres 14 grants it.
    database.execute("CREATE ROLE newcomer LOGIN PASSWORD 'plain'")
    penstock.secrets["DB"] = "postgres://newcomer:plain@" + database.url.split("@")[1]
    failed = pipeline.run_job({"out": table()}, expect=1)

    database.execute(failed.stderr.split("hint: ")[1])
    pipeline.run_job({"out": table()})
