"""Addresses in a watchlist however they are spelled, and watchlists without any."""

import sqlite3
from contextlib import closing

import pytest
from pipelines import dataset, sql, table, watchlist
from watchlists import BACKENDS, deduplicated, first_transfers, listed, watched

OWN_TABLE = "CREATE SCHEMA streamling; CREATE TABLE streamling.watched (value text PRIMARY KEY)"
INSERT = "INSERT INTO streamling.watched SELECT unnest(%s::text[])"
POSTGRES_BACKENDS = ["uncached", "triggers", "poll"]


def mixed(address):
    return "".join(c.upper() if n % 3 == 2 else c for n, c in enumerate(address))


SPELLINGS = [mixed, str.upper, "{} ".format, "{}\n".format, lambda each: f"\t{mixed(each)}\u00a0"]


def recipients(transfers):
    return list(dict.fromkeys(each.recipient for each in transfers))


def by_recipient(**keys):
    sinks, transforms = watched(**keys)
    transforms["kept"] = sql("SELECT * FROM chain WHERE dynamic_table_check('list', recipient)")
    return sinks, transforms


@pytest.mark.parametrize("pushdown", [True, "static"])
@pytest.mark.parametrize("is_own", [False, True])
@pytest.mark.parametrize("backend", POSTGRES_BACKENDS)
def test_every_spelling_matches(pipeline, database, devnet, backend, is_own, pushdown):
    future = devnet("--blocks=40", "--transfers-per-block=10").transfers(31, 40)
    before, during = recipients(future)[:5], recipients(future)[5:10]
    nodes = *by_recipient(**BACKENDS[backend]), {"chain": dataset(start_at=31, pushdown=pushdown)}
    if is_own:
        database.execute(OWN_TABLE)
    else:
        assert pipeline.start(*nodes).terminate() == 0
    database.execute(INSERT, [spell(each) for spell, each in zip(SPELLINGS, before, strict=True)])
    run = pipeline.start(*nodes)
    database.execute(INSERT, [spell(each) for spell, each in zip(SPELLINGS, during, strict=True)])
    # The address stays while one spelling does.
    database.execute(INSERT, before)
    database.execute("DELETE FROM streamling.watched WHERE value = ANY (%s)", before)
    pipeline.node.mine(10)
    pipeline.catch_up(run)

    kept = database.transfers("transfers")
    assert kept == [t for t in pipeline.node.transfers(31, 40) if t.recipient in before + during]
    assert len(recipients(kept)) == 10


@pytest.mark.parametrize("backend", POSTGRES_BACKENDS)
def test_an_address_goes_with_its_last_spelling(pipeline, database, devnet, backend):
    future = devnet("--blocks=60", "--transfers-per-block=10").transfers(31, 60)
    wallets = recipients(future)
    run = pipeline.start(*by_recipient(**BACKENDS[backend]), {"chain": dataset(start_at=31)})
    database.execute(INSERT, wallets + [f" {mixed(each)}" for each in wallets])
    for gone in [[], wallets, [f" {mixed(each)}" for each in wallets]]:
        database.execute("DELETE FROM streamling.watched WHERE value = ANY (%s::text[])", gone)
        pipeline.node.mine(10)
        pipeline.catch_up(run)
    assert database.transfers("transfers") == pipeline.node.transfers(31, 50)


@pytest.mark.parametrize("backend", POSTGRES_BACKENDS)
def test_other_keys_stay_exact_and_a_files_spelling_matches(pipeline, penstock, database, backend):
    one, other = "0x" + "aB" * 20, "0x" + "cd" * 20
    names = ["Alice", "alice", "0xAb", "0xab", one, other.upper(), "0x" + "ef" * 20]
    file = penstock.home / "names.csv"
    file.write_text("id,name\n" + "".join(f"{n},{name}\n" for n, name in enumerate(names)))
    database.execute(OWN_TABLE)
    database.execute(INSERT, ["Alice", "0xAb", one, other])
    source = {"type": "file", "path": str(file), "format": "csv", "mode": {"type": "bounded"}}
    kept = sql("SELECT * FROM rows WHERE dynamic_table_check('list', name)")
    transforms = {"list": watchlist(**BACKENDS[backend]), "kept": kept}
    pipeline.run_job({"out": table("names", "kept")}, transforms, {"rows": source})
    found = [name for (name,) in database.rows("SELECT name FROM names ORDER BY id")]
    assert found == ["Alice", "0xAb", one, other.upper()]


def test_commands_treat_spellings_as_one_key(pipeline, penstock, database):
    address = "0x" + "ab" * 20
    database.execute(OWN_TABLE)
    database.execute(INSERT, [mixed(address), address.upper() + " "])
    file = pipeline.write(*watched())
    assert "added 0 keys" in penstock("table", "add", file, "list", address).stdout
    assert "removed 2 keys" in penstock("table", "remove", file, "list", address).stdout
    assert listed(pipeline) == set()


@pytest.mark.parametrize("backend", POSTGRES_BACKENDS)
def test_a_users_spelling_is_not_found_again(pipeline, database, backend):
    seen = recipients(pipeline.all_transfers())[:3]
    database.execute(OWN_TABLE)
    database.execute(INSERT, [mixed(each) for each in seen])
    pipeline.run_job(*deduplicated(**BACKENDS[backend]))
    expected = first_transfers(pipeline.all_transfers())
    assert database.transfers("transfers") == [t for t in expected if t.recipient not in seen]
    assert database.value("SELECT count(*) FROM streamling.watched") == len(expected)


@pytest.mark.parametrize("backend", BACKENDS)
def test_keys_that_were_stored_with_capitals_keep_their_places(pipeline, database, backend):
    """The last release stored each key as the query gave it."""
    sinks, transforms = deduplicated(**BACKENDS[backend])
    pipeline.run_job(sinks, transforms)
    if backend == "memory":
        [file] = pipeline.penstock.home.rglob("tables.sqlite")
        with closing(sqlite3.connect(file)) as state:
            state.executescript("""UPDATE keys SET key = upper(key);
                                   ALTER TABLE keys DROP columns; ALTER TABLE keys DROP valued_unit;
                                   PRAGMA user_version = 1""")
    else:
        database.execute(
            """UPDATE streamling.watched SET value = upper(value);
               UPDATE streamling._penstock_ledger SET key = upper(key)"""
        )
    pipeline.fork(3)
    pipeline.node.mine(10)
    pipeline.run_job(sinks | {"later": table("later", "kept")}, transforms)
    expected = first_transfers(pipeline.all_transfers())
    assert database.transfers("transfers") == expected
    assert database.transfers("later") == expected


@pytest.mark.parametrize("start_at", ["earliest", "latest"])
def test_an_empty_or_missing_table_is_named(pipeline, penstock, database, start_at):
    database.execute(OWN_TABLE.replace("watched", "wallets"))
    nodes = *watched(backend_entity_name="walets"), {"chain": dataset(start_at=start_at)}
    warning = 'warning: dynamic table \'list\' is empty: the table "streamling"."walets" '
    assert warning + "is missing" in penstock("validate", pipeline.write(*nodes)).stderr
    assert warning + "is new (did you mean 'wallets'?)" in pipeline.start(*nodes).stderr
    assert warning + "has no keys" in pipeline.start(*nodes).stderr
    database.execute("INSERT INTO streamling.walets VALUES ('a')")
    assert "warning" not in penstock("validate", pipeline.file).stderr


def test_explain_describes_what_is_sent(pipeline, penstock, database):
    def asks_for(*flags):
        text = penstock("validate", pipeline.write(*by_recipient()), "--explain", *flags).stdout
        return text.partition("asks for")[2].partition("transform")[0]

    database.execute(OWN_TABLE)
    database.execute(INSERT, [f"0x{n:040x}" for n in range(5000)])
    assert "topic 2 is a key of 'list' and one of 5000 values" in asks_for()
    assert "for recent blocks, lists of over 1000 values are left out" in asks_for()
    assert "but leaves 'list' out if that has over 5000 keys" in asks_for("--offline")
    database.execute(INSERT, [f"0x{n:040x}" for n in range(5000, 6000)])
    assert "leaves 'list' out, since that has over 5000 keys" in asks_for()
    assert "a key of" not in asks_for()
    assert "sees its keys" not in asks_for()
