"""What `validate --explain` says will be asked of the node."""

import json

import pytest
from pipelines import dataset, sql, table, watchlist

from devtools.node import TRANSFER_TOPIC
from devtools.penstock import ROOT

A, B = "0x" + "a" * 40, "0x" + "b" * 40
T, U = "0x" + "c" * 64, "0x" + "d" * 64
PADDED_A = "0x" + "0" * 24 + "a" * 40
ALL = ["every log"]
CHECK = "dynamic_table_check('list', address)"
MANY = ", ".join(f"'0x{n:040x}'" for n in range(20_001))


def validated(penstock, queries, name="raw_logs", tables=None, **keys):
    file = penstock.home / "pipeline.yaml"
    outputs = {f"q{n}": sql(query) for n, query in enumerate(queries)}
    document = {
        "name": "test",
        "sources": {"chain": dataset(f"base.{name}", **keys)},
        "transforms": outputs | (tables or {"list": watchlist()}),
        "sinks": {f"{each}_out": {"type": "blackhole", "from": each} for each in outputs},
    }
    file.write_text(json.dumps(document))
    return penstock("validate", file, "--offline", "--explain")


def asked(*arguments, **keys):
    result = validated(*arguments, **keys)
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
    (f"address = '{A.upper()}'", [f"address is {A}"]),
    (f"lower(address) LIKE ' {A.upper()}'", [f"address is {A}"]),
    (f"address ILIKE '{A} '", [f"address is {A}"]),
    (f"address IS NOT DISTINCT FROM '{A.upper()}'", [f"address is {A}"]),
    (f"address = ANY(['{A.upper()}', NULL, '{B}'])", [f"address is {A} or {B}"]),
    ("block_number BETWEEN '5' AND '10'", ["every log, from block 5, through block 10"]),
    ("address IS NOT DISTINCT FROM NULL", ALL),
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


def test_a_constant_is_followed_through_a_subquery(penstock):
    query = f"SELECT * FROM (SELECT *, '{A.upper()}' AS wanted FROM chain) WHERE address = wanted"
    assert asked(penstock, [query]) == [f"address is {A}"]


APPROVAL_TOPIC = "0x8c5be1e5ebec7d5bd14f71427d1e84f3dd0314c0f7b2291e5b200ac8c7c3b925"
DECODE = """evm_log_decode('event Transfer(address indexed from, address indexed to, uint value);
    event Approval(address indexed owner, address indexed spender, uint value);
    event Hidden(uint value) anonymous', topics, data)"""
BOTH = [f"topic 0 is {APPROVAL_TOPIC} or {TRANSFER_TOPIC}"]
APPROVALS = [f"topic 0 is {APPROVAL_TOPIC}"]
DECODED_CONDITIONS = [
    ("@ IS NOT NULL", BOTH),
    ("NOT (@ IS NULL)", BOTH),
    ("(@ IS NULL) = false", BOTH),
    ("@.event_signature IS NOT NULL", BOTH),
    ("@.event_signature <> 'Approval'", BOTH),
    ("@.event_params[3] > 100", BOTH),
    ("@.params.value > 100", BOTH),
    ("dynamic_table_check('list', @.event_params[1])", BOTH),
    ("@.event_signature = 'Approval'", APPROVALS),
    ("'Approval' = @['name']", APPROVALS),
    ("lower(@.name) = 'approval'", APPROVALS),
    ("@.name IN ('Approval', 'Hidden', 'Swap')", APPROVALS),
    ("@.name = 'Approval' OR @.name = 'Transfer'", BOTH),
    (f"@.name = 'Approval' OR address = '{A}'", [*APPROVALS, f"address is {A}"]),
    ("@.name = 'approval'", []),
    ("@ IS NULL", ALL),
    ("@.name IS NULL", ALL),
    ("NOT (@ IS NOT NULL)", ALL),
    ("@ IS NOT NULL OR log_index = 0", ALL),
    ("@.name IS DISTINCT FROM 'Approval'", ALL),
    ("(@.name = 'Approval') IS NOT TRUE", ALL),
    ("coalesce(@.name, 'Approval') = 'Approval'", ALL),
    ("concat(@.name, '') = ''", ALL),
]


@pytest.mark.parametrize("place", ["directly", "subquery", "transform"])
def test_decoding_asks_for_its_events(penstock, place):
    def request(condition):
        inner, tables = f"SELECT *, {DECODE} AS e FROM chain", {"list": watchlist()}
        if place == "directly":
            return asked(penstock, [where(condition.replace("@", DECODE))])
        if place == "transform":
            tables["decoded"] = sql(inner)
        source = "decoded" if place == "transform" else f"({inner})"
        query = f"SELECT id FROM {source} WHERE {condition.replace('@', 'e')}"
        return asked(penstock, [query], tables=tables)

    assert [(each, request(each)) for each, _ in DECODED_CONDITIONS] == DECODED_CONDITIONS


def test_decoding_other_topics_than_the_logs_own_asks_for_everything(penstock):
    call = DECODE.replace("topics", f"'{TRANSFER_TOPIC},' || topics")
    assert asked(penstock, [where(f"{call} IS NOT NULL")]) == ALL


@pytest.mark.parametrize(
    "query",
    [
        where("split_index(topics, ',', 0) = '0xDDF2'"),
        where("split_part(topics, ',', 1) NOT IN ('0xab', '0xDDF2')"),
        where("string_to_array(topics, ',')[1] <> '0xDDF2'"),
        where("topics LIKE '0xDDF2%'"),
        where("starts_with(data, '0xDDF2')"),
        where("coalesce(data, '') LIKE '0xDDF2%'"),
        where("'0xDDF2' = transaction_hash OR log_index = 0"),
        where("array_has(['0xDDF2'], '0x' || left(block_hash, 4))"),
        "SELECT id, CASE left(topics, 6) WHEN '0xDDF2' THEN 1 END AS kind FROM chain",
        "SELECT id FROM (SELECT id, topics, '0xDDF2' AS t FROM chain) WHERE topics = t",
    ],
)
def test_capitals_that_chain_data_cannot_match_are_refused(penstock, query):
    result = validated(penstock, [query])
    assert result.returncode == 2 and result.stderr.count("error: no row can match '0xDDF2") == 1
    assert "write it in lower case" in result.stderr


@pytest.mark.parametrize(
    "query",
    [
        where("topics ILIKE '0xDDF2%' OR topics = lower('0xDDF2') OR upper(data) = '0XDDF2'"),
        where("_gs_op <> 'D' AND address NOT IN ('N/A', 'ETH')"),
        where(f"concat('0x', right(data, 40)) = '{A.upper()}'"),
        """SELECT * FROM (SELECT id, address AS kind FROM chain
                          UNION ALL SELECT id, 'Mint' FROM chain) WHERE kind = 'Mint'""",
    ],
)
def test_capitals_that_can_match_pass_in_silence(penstock, query):
    result = validated(penstock, [query])
    assert result.returncode == 0 and "match" not in result.stderr


def test_capitals_are_refused_at_their_place(penstock):
    file = penstock.home / "pipeline.yaml"
    example = (ROOT / "examples/token-tracker.yaml").read_text()
    file.write_text(example.replace("latest", f"latest\n    filter: sender IN ('{A}', '0xAb')"))
    result = penstock("validate", file, "--offline")
    assert ":70: error: no row can match '0xAb'" in result.stderr


def test_the_queries_of_a_pipeline_share_one_limit_on_constants(penstock):
    query = where("data <> repeat('x', 30000000)")
    assert validated(penstock, [query]).returncode == 0
    result = validated(penstock, [query] * 100)
    assert result.returncode == 2 and result.stderr.count("over the limit of 128 MiB") == 1


def test_each_source_is_explained_when_sinks_read_several_directly(pipeline, penstock):
    sources = {"chain": dataset(), "logs": dataset("matic.raw_logs")}
    file = pipeline.write({"a": table(), "b": table("logs", "logs")}, sources=sources)
    result = penstock("validate", "--offline", "--explain", file)
    assert (result.returncode, result.stdout.count("asks for")) == (0, 2)
