"""`penstock test` runs a pipeline's cases with no node, database or secret."""

import json
import random
from decimal import Decimal

import pytest
from manual import code_blocks
from pipelines import dataset, sql, table, watchlist

from devtools.penstock import ROOT

ALICE, BOB, TOKEN = ("0x" + digits * 20 for digits in ("a1", "b0", "70"))
KEPT = """SELECT t.id, w.customer, t.amount, to_timestamp(t.block_timestamp) AS at
          FROM chain t JOIN list w ON w.value = t.recipient WHERE t.amount >= 10"""
TRANSFORMS = {"list": watchlist(columns={"customer": "bigint"}, backfill=True), "kept": sql(KEPT)}
KEYS = {"list": [{"value": ALICE, "customer": 7}]}


def totals(source="chain", **keys):
    place = {"schema": "public", "agg_table": "totals", "secret_name": "DB"}
    return {"type": "postgres_aggregate", "from": source, **place, **keys}


@pytest.fixture
def check(penstock, tmp_path):
    def run(cases, sinks=None, transforms=None, sources=None, expect=0):
        document = {
            "name": "test",
            "state_secret_name": "DB",
            "sources": sources or {"chain": dataset()},
            "transforms": TRANSFORMS if transforms is None else transforms,
            "sinks": sinks or {"out": table(source="kept")},
        }
        (tmp_path / "p.yaml").write_text(json.dumps(document))
        text = json.dumps({"cases": cases}, indent=1) if isinstance(cases, list) else cases
        (tmp_path / "p.test.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        result = penstock("test", tmp_path / "p.yaml")
        assert result.returncode == expect, result.stdout + result.stderr
        return result

    return run


def case(rows, expected, **keys):
    return {"keys": KEYS, "rows": {"chain": rows}, "expect": {"out": expected}, **keys}


def test_a_failure_shows_the_difference_and_what_dropped_a_row(check, penstock, tmp_path):
    text = f"""cases:
  - name: passes
    keys: &keys {{list: [{{value: {ALICE}, customer: 7}}]}}
    rows: {{chain: [{{recipient: {ALICE}, amount: 10}}]}}
    expect: {{out: [{{customer: 7}}]}}
  - name: lacks a row
    keys: *keys
    rows:
      chain:
        - {{recipient: {ALICE}, amount: 11}}
        - {{recipient: {ALICE}, amount: 9}}
    expect:
      out:
        - {{customer: 7, amount: 12}}
        - {{customer: 8, amount: 9}}
  - keys: *keys
    rows: {{chain: [{{id: x, recipient: {ALICE}, amount: 10}}]}}
    expect: {{out: []}}
"""
    assert check(text, expect=1).stdout.replace(f"{tmp_path}/", "").splitlines() == [
        "ok      passes",
        "FAILED  lacks a row (p.test.yaml:6)",
        "  'out': expected 2 rows, got 1 row",
        "    the row on line 14 differs:",
        '      amount: expected 12, got "11"',
        "    missing, from line 15: {customer: 8, amount: 9}",
        "  the input on line 11:",
        "    transform 'kept' drops it",
        "      not met: t.amount >= 10",
        '        t.amount is "9"',
        "FAILED  case 3 (p.test.yaml:16)",
        "  'out': expected no row, got 1 row",
        '    not expected: {id: "x", customer: 7, amount: "10", at: "1970-01-01T00:00:00"}',
        "1 passed, 2 failed",
    ]
    assert list(penstock.home.iterdir()) == []


def test_values_are_compared_exactly_however_they_are_spelled(check):
    large = 2**255 + 1
    rows = [
        {"to_address": "0x" + ALICE[2:].upper(), "amount": str(large), "block_timestamp": 86400},
        {"recipient": ALICE, "amount": "1e18"},
    ]
    right = [{"amount": "1000000000000000000.0"}, {"amount": large, "at": "1970-01-02 00:00:00Z"}]
    check([case(rows, right)])
    for wrong in ({"amount": large - 1}, {"at": "1970-01-03"}, {"customer": None}, {"amount": ""}):
        check([case(rows, [right[0], right[1] | wrong])], expect=1)


def test_a_loose_row_does_not_take_the_only_match_of_a_strict_one(check):
    rows = [{"recipient": ALICE, "amount": amount} for amount in (10, 20, 30)]
    check([case(rows, [{}, {"customer": 7}, {"amount": 10}])])
    check([case(rows, [{}, {"amount": 10}, {"amount": 10}])], expect=1)


def test_the_encodings_that_editors_save(check):
    text = json.dumps({"cases": [case([{"recipient": ALICE, "amount": 10}], [{}])]}, indent=1)
    for encoding in ("utf-8-sig", "utf-16"):
        check(text.replace("\n", "\r\n").encode(encoding))


def test_contract_reads_are_answered_from_the_case(check):
    query = """SELECT id, erc20_symbol(address) AS symbol,
                      eth_call(address, 'f(address) returns (uint256 a, bool b)', recipient).a AS a
               FROM chain"""
    rows = [{"address": TOKEN, "recipient": ALICE, "block_number": block} for block in (1, 2)]
    symbol = {"function": "erc20_symbol", "address": TOKEN, "returns": "007"}
    call = {"function": "f", "address": TOKEN, "arguments": [ALICE]}
    reads = [symbol, call | {"returns": {"a": 5}}, call | {"block": 2, "returns": None}]
    expected = [{"symbol": "007", "a": 5}, {"a": None}, {"symbol": None}]
    nodes = {"transforms": TRANSFORMS | {"kept": sql(query)}}
    check([case([*rows, {}], expected, reads=reads)], **nodes)
    lacking = check([case(rows, expected, reads=[symbol])], **nodes, expect=1).stdout
    assert f'- {{function: f, address: "{TOKEN}", arguments: ["{ALICE}"], block: 1,' in lacking


def test_a_found_key_counts_from_its_block_on(check):
    transforms = {
        "list": watchlist(sql="SELECT recipient FROM chain WHERE amount = 1"),
        "kept": sql("SELECT * FROM chain WHERE dynamic_table_check('list', sender)"),
    }
    rows = [{"block_number": block, "sender": BOB, "amount": 10 * block} for block in (3, 1, 2)]
    rows.append({"block_number": 2, "recipient": BOB, "amount": 1})
    expected = {"out": [{"amount": 20}, {"amount": 30}], "list": [{"value": BOB}]}
    check([{"rows": {"chain": rows}, "expect": expected}], transforms=transforms)


@pytest.mark.parametrize("seed", range(3))
def test_a_sink_is_expected_to_hold_what_postgres_does(check, penstock, database, tmp_path, seed):
    chance = random.Random(seed)
    rows = [
        {
            "k": chance.randrange(12),
            "g": chance.choice(["a", "b", None]),
            "v": chance.choice([None, str(Decimal(chance.randrange(-999, 999)) / 100)]),
            "_gs_op": chance.choice("iiiud"),
        }
        for _ in range(60)
    ]
    (tmp_path / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    source = {
        "type": "file",
        "path": "rows.jsonl",
        "format": "jsonl",
        "mode": {"type": "bounded"},
        "primary_key": "k",
        "schema": {"k": "int64", "g": "string", "v": "decimal(10,2)"},
    }
    functions = ("sum", "count", "avg", "min", "max", "first", "last")
    measures = {f"f_{name}": {"fn": name, "from": "v"} for name in functions}
    sinks = {
        "newest": table("newest", primary_key="k"),
        "oldest": table("oldest", primary_key="k", on_conflict="nothing"),
        "greatest": table("greatest", primary_key="k", update_where={"v": ">"}),
        "totals": totals(group_by={"g": {}}, aggregate=measures),
    }
    nodes = (sinks, {}, {"chain": source})
    check([{"rows": {"chain": rows}, "expect": {"totals": []}}], *nodes, expect=1)

    job = json.loads((tmp_path / "p.yaml").read_text()) | {"job": True}
    (tmp_path / "job.yaml").write_text(json.dumps(job))
    penstock.secrets["DB"] = database.url
    ran = penstock("run", tmp_path / "job.yaml")
    assert ran.returncode == 0, ran.stderr
    stored = {name: database.value(f'SELECT json_agg(t) FROM "{name}" t') for name in sinks}
    check([{"rows": {"chain": rows}, "expect": stored}], *nodes)


@pytest.mark.parametrize(
    ("cases", "message"),
    [
        ([], "has no case"),
        ("version: 2\nsuites: []", "is for a newer Penstock"),
        ("- name: x", "a test file is a map with the key 'cases'"),
        ([{"rows": {}}], "case 1 needs the key 'expect'"),
        ([{"rows": {}, "expect": {}}], "case 1 expects nothing"),
        ([{"rows": {}, "expect": {"out": None}}], "write [] for none"),
        ([{"rows": {"chian": []}, "expect": {"out": []}}], "did you mean 'chain'?"),
        ([case([{"amonut": 1}], [])], "did you mean 'amount'?"),
        ([case([], [{"custmer": 1}])], "did you mean 'customer'?"),
        ([case([{"amount": "1.5"}], [])], "in the column 'amount', \"1.5\" does not fit"),
        ([case([{"block_number": -1}], [])], "no row has this block_number"),
        ([case(["x"], [])], "each item of 'chain' must be a map"),
        ([case([], [], keys={"list": [{"customer": 1}]})], "this item has no key"),
        ([case([], [], keys={"list": [{"value": "a", "customer": "x"}]})], "is bigint"),
        ([case([], [], reads=[{"function": "f", "address": "0x1", "returns": 1}])], "not an addr"),
    ],
)
def test_a_mistake_is_told_with_its_place(check, cases, message):
    errors = check(cases, expect=2).stderr
    assert message in errors
    assert "p.test.yaml" in errors


def test_the_manuals_example_passes(penstock, tmp_path):
    for code in code_blocks(ROOT / "docs" / "testing-and-explaining.md", "yaml"):
        (tmp_path / code.split()[1]).write_text(code)
    result = penstock("test", tmp_path / "payments.test.yaml")
    assert (result.returncode, result.stdout.splitlines()[-1]) == (0, "2 passed, 0 failed")
    (tmp_path / "payments.test.yaml").unlink()
    assert "there is no test file" in penstock("test", tmp_path / "payments.yaml").stderr


CREATED = "--created=event Made(uint8[2] sizes, address indexed vault)"
ERC20 = f"--abi={ROOT / 'examples' / 'erc20.abi.json'}"


@pytest.mark.parametrize(
    "arguments",
    [
        *([name] for name in ("wallet", "token", "balances", "candles", "deposits", "factory")),
        *([name, "--address", TOKEN] for name in ("wallet", "balances", "candles", "deposits")),
        ["deposits", "--chain=matic", "--start-at=5000"],
        ["events", ERC20],
        ["events", ERC20, "--address", f"{TOKEN},{BOB}"],
        ["factory", "--address", TOKEN, CREATED],
        ["factory", "--address", TOKEN, CREATED, ERC20],
    ],
    ids=lambda arguments: " ".join(word[:12] for word in arguments),
)
def test_every_template_has_cases_that_pass_and_can_fail(penstock, tmp_path, arguments):
    file = tmp_path / "mine.yaml"
    written = penstock("init", arguments[0], file, *arguments[1:])
    assert written.returncode == 0, written.stderr
    result = penstock("test", file)
    assert (result.returncode, result.stderr) == (0, ""), result.stdout
    file.write_text(file.read_text().replace("    version:", "    filter: id = ''\n    version:"))
    assert penstock("test", file).returncode == 1
