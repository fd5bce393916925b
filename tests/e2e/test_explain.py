"""What `validate --explain` says will be asked of the node."""

import json

import pytest
from pipelines import dataset, sql, watchlist

from devtools.node import TRANSFER_TOPIC
from devtools.penstock import ROOT

A, B = "0x" + "a" * 40, "0x" + "b" * 40
T, U = "0x" + "c" * 64, "0x" + "d" * 64
PADDED_A = "0x" + "0" * 24 + "a" * 40
ALL = ["every log"]
CHECK = "dynamic_table_check('list', address)"
MANY = ", ".join(f"'0x{n:040x}'" for n in range(20_001))


def asked(penstock, queries, name="raw_logs", tables=None, **keys):
    file = penstock.home / "pipeline.yaml"
    outputs = {f"q{n}": sql(query) for n, query in enumerate(queries)}
    document = {
        "name": "test",
        "sources": {"chain": dataset(f"base.{name}", **keys)},
        "transforms": outputs | (tables or {"list": watchlist()}),
        "sinks": {f"{each}_out": {"type": "blackhole", "from": each} for each in outputs},
    }
    file.write_text(json.dumps(document))
    result = penstock("validate", file, "--offline", "--explain")
    assert result.returncode == 0, result.stderr
    lines = [line.split("eth_getLogs: ") for line in result.stdout.splitlines()]
    return [line[1].removeprefix("the logs whose ") for line in lines if len(line) == 2]


def where(condition):
    return f"SELECT * FROM chain WHERE {condition}"


CONDITIONS = [
    (f"address = '{A}'", [f"address is {A}"]),
    (f"lower('{A.upper()}') = lower(address)", [f"address is {A}"]),
    (f"address IN ('{A}', '{B.upper()}') OR address = '{B}'", [f"address is {A} or {B}"]),
    (f"address IN ('{A}', NULL)", [f"address is {A}"]),
    (f"address ILIKE '{A.upper()}'", [f"address is {A}"]),
    (f"SPLIT_INDEX(topics, ',', 2) = '{T}' AND length(data) > 2", [f"topic 2 is {T}"]),
    (f"split_part(topics, ',', 1) IN ('{T}', '{U}')", [f"topic 0 is {T} or {U}"]),
    (f"substring(topics, 68, 66) = '{T}'", [f"topic 1 is {T}"]),
    (f"topics LIKE '{T},{U}%'", [f"topic 0 is {T}, and whose topic 1 is {U}"]),
    (f"address = '{A}' OR topics LIKE '{T}%'", [f"address is {A}", f"topic 0 is {T}"]),
    (f"address = '{A}' OR (address = '{A}' AND topics LIKE '{T}%')", [f"address is {A}"]),
    ("block_number > 4 AND block_number < 9", ["every log, from block 5, through block 8"]),
    (f"{CHECK} = true", ["address is a key of 'list'"]),
    (f"address = '{A.upper()}'", []),
    (f"address = '{A}' AND address = '{B}'", []),
    (f"NOT {CHECK}", ALL),
    (f"{CHECK} = false", ALL),
    (f"CASE WHEN {CHECK} THEN false ELSE true END", ALL),
    (f"address <> '{A}'", ALL),
    (f"address = '{A}' OR log_index = 0", ALL),
    (f"upper(address) = '{A.upper()}'", ALL),
    (f"topics LIKE '{T[:-1]}%'", ALL),
    (f"topics LIKE '%{T}%'", ALL),
    (f"split_part(topics, ',', 4) IN ('', '{T}')", ALL),
    (f"split_index(topics, ';', 0) = '{T}'", ALL),
]


def test_conditions(penstock):
    assert [(each, asked(penstock, [where(each)])) for each, _ in CONDITIONS] == CONDITIONS


def test_a_list_that_would_take_too_many_calls_is_left_out(penstock):
    condition = f"address IN ({MANY}) AND topics LIKE '{T}%'"
    assert asked(penstock, [where(condition)]) == [f"topic 0 is {T}"]


def test_readers_are_united_and_the_filter_narrows_each(penstock):
    filling = watchlist(sql=f"SELECT data FROM chain WHERE address = '{B}'")
    assert asked(
        penstock,
        [where(f"address = '{A}'"), where(CHECK)],
        tables={"list": filling},
        filter=f"topics LIKE '{T}%'",
    ) == [
        f"address is {A} or {B}, and whose topic 0 is {T}",
        f"address is a key of 'list', and whose topic 0 is {T}",
    ]


def test_columns_are_followed_through_names_and_unions(penstock):
    query = f"""SELECT * FROM (SELECT id, from_address AS address FROM chain
                               UNION ALL SELECT id, recipient FROM chain) WHERE address = '{A}'"""
    assert asked(penstock, [query], "erc20_transfers") == [
        f"topic 0 is {TRANSFER_TOPIC}, and whose topic {place} is {PADDED_A}" for place in [1, 2]
    ]


@pytest.mark.parametrize(
    ("keys", "table_keys", "expected"),
    [
        ({"pushdown": True}, {}, f"address is a key of 'list', and whose topic 0 is {T}"),
        ({"pushdown": "static"}, {}, f"topic 0 is {T}"),
        ({"pushdown": False}, {}, "every log"),
        (
            {},
            {"sql": "SELECT address FROM chain WHERE false", "visible_from": "next_row"},
            f"topic 0 is {T}",
        ),
    ],
)
def test_what_keeps_a_list_private(penstock, keys, table_keys, expected):
    query = where(f"{CHECK} AND topics LIKE '{T}%'")
    assert asked(penstock, [query], tables={"list": watchlist(**table_keys)}, **keys) == [expected]


def test_columns_and_shown_lists_are_named(penstock):
    result = penstock("validate", ROOT / "examples/wallet-tracker.yaml", "--offline", "--explain")
    words = " ".join(result.stdout.split())
    assert "source 'transfers' columns id TEXT address TEXT" in words
    assert "direction TEXT sink 'archive' takes the rows of 'watched_transfers'" in words
    assert "dynamic table 'watchlist' the provider of source 'transfers' sees its keys" in words


def test_a_checksummed_constant_draws_one_warning_at_its_place(penstock):
    checksummed = "0x" + "aB" * 20
    file = penstock.home / "pipeline.yaml"
    example = (ROOT / "examples/token-tracker.yaml").read_text()
    file.write_text(
        example.replace("latest", f"latest\n    filter: sender IN ('{A}', '{checksummed}')")
    )
    result = penstock("validate", file, "--offline")
    assert result.returncode == 0 and result.stderr.count("warning") == 1
    assert f":18:71: warning: no row can match '{checksummed}'" in result.stderr
