"""What a `script` is given, what it may return, and how it fails."""

import json
import random
import re

import pytest
from pipelines import dataset, script, sql, table, watchlist

WIDE = 2**256 - 1
FILE = """\
name: test
sources:
  chain: {type: dataset, dataset_name: base.erc20_transfers}
transforms:
  step:
    type: script
    from: chain
    primary_key: id
    language: LANGUAGE
    script: |
      // é
      function invoke(data) {
        LINE
      }
sinks:
  out: {type: blackhole, from: step}
"""


def test_typescript_drops_keeps_and_multiplies_rows(alone):
    code = """
        interface Row { id: number; n: number }
        enum Side { Left = "left", Right = "right" }
        const sides = [Side.Left, Side.Right] as const;
        const label = <T extends Row>(row: T, side: Side): string => `${row.id}-${side}`;

        function invoke(data: Row): object | null | undefined {
          if (data.n === 0) return null;
          if (data.n === 1) return {id: String(data.id), _gs_op: "u"};
          if (data.n === 2) return [...sides.map((side) => ({id: label(data, side)})), null];
        }"""
    rows = [{"id": n, "n": n} for n in range(4)] + [{"id": 9, "n": 2, "_gs_op": "d"}]
    assert alone.rows(script(code, language="typescript", schema={"id": "string"}), rows) == [
        {"id": "1"},
        {"id": "2-left"},
        {"id": "2-right"},
        {"id": "9-left", "_gs_op": "d"},
        {"id": "9-right", "_gs_op": "d"},
    ]


@pytest.mark.parametrize("language", ["javascript", "typescript"])
@pytest.mark.parametrize(
    "code",
    [
        "const a = 1;\nfunction process(data) { return data }",
        "const invoke = (data) => data;",
        "function transform(row) { return row; }",
        "function (row) { return row; };",
        "(row) => row // The same.",
    ],
)
def test_the_function_is_found_in_each_form(alone, code, language):
    assert alone.rows(script(code, language=language)) == [{"id": 1}]


def test_every_value_passes_unchanged(alone):
    dice = random.Random(1)
    edges = [0, 2**31, 2**53 - 1, 2**53, 2**53 + 1, 2**63 - 1]

    def row(id):
        signed = dice.choice(edges) * dice.choice([1, -1])
        return {
            "id": id,
            "signed": dice.choice([signed, None, -(2**63)]),
            "unsigned": dice.choice([*edges, 2**64 - 1]),
            "wide": str(dice.choice([*edges, WIDE, dice.getrandbits(256)])),
            "debt": str(-dice.getrandbits(255)),
            "price": f"{dice.getrandbits(100)}.{dice.randrange(10**18):018}",
            "real": dice.choice([dice.uniform(-1, 1), 1e300, 5e-324, "NaN", "-Infinity"]),
            "text": "".join(dice.choices('a"\\\n\0{é😀\u2028', k=dice.randrange(6))),
            "bytes": dice.randbytes(dice.randrange(4)).hex(),
            "time": "2024-02-29T01:02:03.000004",
            "flag": dice.random() < 0.5,
            "nested": {"numbers": [signed, None, 2**62 + 1], "inner": {"name": "x"}},
        }

    schema = {"signed": "int64", "unsigned": "uint64", "wide": "uint256", "debt": "int256"}
    schema |= {"price": "decimal(60,18)", "real": "float64", "bytes": "bytes", "time": "timestamp"}
    rows = [row(id) for id in range(300)]
    assert alone.rows(script("(data) => ({...data})"), rows, schema) == rows


def test_an_integer_is_a_number_only_while_that_is_exact(alone):
    code = "({id, wide}) => ({id, kind: typeof id, twice: BigInt(wide) * 2n, text: BigInt(wide)})"
    schema = {"id": "int64", "kind": "string", "twice": "uint256", "text": "string"}
    rows = [{"id": id, "wide": WIDE // 2} for id in (2**53 - 1, 2**53)]
    assert [list(row.values()) for row in alone.rows(script(code, schema=schema), rows)] == [
        [2**53 - 1, "number", str(WIDE - 1), str(WIDE // 2)],
        [2**53, "bigint", str(WIDE - 1), str(WIDE // 2)],
    ]


def test_dates_bytes_and_json_with_no_sign_of_the_machine(alone):
    code = """() => ({id: 1, at: new Date(1e12), hour: new Date(1e12).getHours(),
                      bytes: new Uint8Array([1, 255]), hex: "0x0aFF", json: {n: 5n, a: [1]},
                      globals: ["std", "os", "require", "process", "fetch", "scriptArgs"]
                        .filter((name) => name in globalThis).join()})"""
    schema = {"id": "int64", "at": "timestamp", "hour": "int64", "bytes": "bytes", "hex": "bytes"}
    step = script(code, schema=schema | {"json": "string", "globals": "string", "absent": "int64"})
    [row] = alone.rows(step, env={"TZ": "JST-9"})
    assert list(row.values()) == [
        1,
        "2001-09-09T01:46:40",
        1,
        "01ff",
        "0aff",
        '{"n":"5","a":[1]}',
        "",
        None,
    ]


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        (
            "throw new RangeError('no ' + data.id)",
            "line 3 of the script (`throw new RangeError('no ' + data.id)`): RangeError: no 7",
        ),
        ("throw 'plain'", "line 3 of the script (`throw 'plain'`): it threw plain"),
        ("return data.a.b", "line 3 of the script (`return data.a.b`): TypeError"),
        (
            "while (data.id) { data.id++ }",
            "line 3 of the script (`while (data.id) { data.id++ }`): it ran for over 5 s",
        ),
        ("for (;;) try { /(a+)+$/.test('a'.repeat(99) + 'b') } catch {}", "it ran for over 5 s"),
        (
            "const all = []; for (;;) all.push('x'.repeat(1e6) + all.length)",
            "over 128 MiB of memory",
        ),
        ("const all = []; for (;;) all.push({})", "over 128 MiB of memory"),
        ("return invoke(data)", "stack overflow"),
        ("return {id: 2 ** 53 + 1}", "'id' is the Number 9007199254740992, which is too large"),
        ("return {id: (1e18).toExponential()}", "has been rounded by a double"),
        ("return {id: 1.5}", "column 'id': \"1.5\" does not fit int64"),
        ("return {id: 2n ** 63n}", "does not fit int64"),
        ("return {get id() { throw new Error('late') }}", "Error: late"),
        ("return Promise.resolve(data)", "returned a Promise"),
        ("return {id: (async () => 1)()}", "'id': TypeError: no column takes this Promise"),
        ("return {id: {all: [new Map([[1, 2]])]}}", "no column takes this Map"),
        ("return {id: new Date('never')}", "an invalid Date"),
        ("(async () => { for (;;); })(); return data", "it ran for over 5 s"),
        ("return [data, 'text']", 'returned "text" as a row'),
        ("return new Array(2e6)", "over 1000000 elements"),
    ],
)
def test_a_failure_names_its_cause_and_its_row(alone, line, problem):
    code = f"function invoke(data) {{\n  if (data.id !== 7) return data;\n  {line}\n}}"
    result = alone.run(script(code), [{"id": 6}, {"id": 7}, {"id": 8}], expect=1)
    assert problem in result.stderr
    assert "transform 'step': row at 2:0 of 'chain'" in result.stderr
    assert 'the row is {"id":7,' in result.stderr


@pytest.mark.parametrize(
    ("language", "line", "place", "problem"),
    [
        ("javascript", "return {id: 'é' 2};", "13:25", "SyntaxError"),
        ("javascript", "const a: number = 1;", "13:16", "SyntaxError"),
        ("typescript", "const a: = 1;", "13:18", "SyntaxError"),
        ("typescript", "let a: number; let a: string;", "13:9", "SyntaxError"),
        ("typescript", "} import x from 'y'; x(); {", "13:", "no import"),
        ("typescript", "namespace Fees { export const a = 1 }", "13:9", "a namespace is not"),
        ("javascript", "} missing(); {", "13:", "'missing' is not defined"),
        ("javascript", "} invoke = 1; {", "11:7", "no function named invoke"),
    ],
)
def test_validate_shows_the_place_in_the_file(penstock, language, line, place, problem):
    file = penstock.home / "pipeline.yaml"
    file.write_text(FILE.replace("LANGUAGE", language).replace("LINE", line))
    result = penstock("validate", "--offline", file)
    assert result.returncode == 2
    assert f"pipeline.yaml:{place}" in result.stderr
    assert problem in result.stderr


def test_a_lone_function_may_have_types_beside_it(alone):
    code = "interface Row {id: number}\nfunction transform(row: Row) { return row };"
    assert alone.rows(script(code, language="typescript"), [{"id": 1}]) == [{"id": 1}]


def test_console_logs_and_a_column_that_is_left_out_is_named(alone):
    code = "(data) => { console.log('saw', {n: 1n}, data.id); return {...data, extra: 1} }"
    log = alone.run(script(code), [{"id": 1}, {"id": 2}]).stderr
    assert """transform 'step': saw {"n":"1"} 2""" in log
    assert log.count('gives "extra", which is none of its columns') == 1


def test_threads_keep_the_order(alone):
    code = """const worker = String(Math.random());
              function invoke({id}) { return [{id, worker}, {id: -id, worker}] }"""
    step = script(code, schema={"id": "int64", "worker": "string"}, parallelism=3)
    rows = alone.rows(step, [{"id": id} for id in range(40_000)])
    assert [row["id"] for row in rows] == [each for id in range(40_000) for each in (id, -id)]
    assert len({row["worker"] for row in rows}) > 1


def test_a_reorg_undoes_rows_that_the_script_would_not_give_again(pipeline, database):
    code = """({id}) => Array.from({length: Math.random() * 3},
                                   () => ({id, ticket: String(Math.random())}))"""
    step = script(code, primary_key="ticket", schema={"id": "string", "ticket": "string"})
    sinks = {"keyed": table("keyed", "step", primary_key="ticket"), "plain": table("plain", "step")}
    nodes = sinks, {"step": step}, {"chain": dataset(poll_interval="20ms")}
    run = pipeline.start(*nodes)
    pipeline.catch_up(run)
    before = set(database.rows("SELECT * FROM keyed"))
    run.kill()
    pipeline.fork(10)
    pipeline.catch_up(pipeline.start(*nodes))
    kept = {each.id for each in pipeline.node.transfers(0, 20)}
    new = {each.id for each in pipeline.node.transfers(21, 31)}
    for name in sinks:
        rows = database.rows(f"SELECT * FROM {name}")
        assert sorted(row for row in rows if row[0] not in new) == sorted(
            row for row in before if row[0] in kept
        )
        assert any(row[0] in new for row in rows)


def test_conditions_before_it_still_reach_the_node_and_totals_follow_it(pipeline, database):
    token = pipeline.all_transfers()[0].address
    transforms = {
        "one": sql(f"SELECT * FROM chain WHERE address = '{token}'"),
        "step": script("(data) => ({...data, amount: BigInt(data.amount) / 2n})", "one"),
    }
    totals = {"type": "postgres_aggregate", "from": "step", "schema": "public", "secret_name": "DB"}
    totals |= {"agg_table": "totals", "aggregate": {"amount": {"fn": "sum"}}}
    pipeline.run_job({"out": totals}, transforms)
    halves = [each.amount // 2 for each in pipeline.all_transfers() if each.address == token]
    assert database.value("SELECT amount FROM totals") == sum(halves)
    asked = pipeline.penstock("validate", "--explain", pipeline.file).stdout.split("asks for")[1]
    assert token[:8] in asked


def test_history_is_refused_by_name(pipeline):
    transforms = {
        "list": watchlist(backfill=True),
        "kept": sql("SELECT * FROM chain WHERE dynamic_table_check('list', sender)"),
        "step": script("(data) => data", "kept"),
    }
    log = pipeline.run_job({"out": table(source="step")}, transforms, expect=2).stderr
    assert "history cannot be exact for sink 'out': transform 'step' is not SQL" in log


def test_why_and_test(pipeline, penstock):
    step = script("(data) => data.log_index === FIRST ? null : [data, data]")
    first, second = pipeline.node.transfers(30, 30)[:2]
    step["script"] = step["script"].replace("FIRST", str(first.log_index))
    pipeline.run_job({"out": table(source="step")}, {"step": step})
    for transfer, verdict in ((first, "drops it"), (second, "gives 2 rows")):
        text = penstock("why", pipeline.file, "--tx", transfer.transaction_hash, "--save").stdout
        assert re.search(rf"log {transfer.log_index} .*\n.*\n  transform 'step' {verdict}", text)
    assert penstock("test", pipeline.file).returncode == 0
    document = json.loads(pipeline.file.read_text())
    document["transforms"]["step"]["script"] = "(data) => data"
    pipeline.file.write_text(json.dumps(document))
    assert penstock("test", pipeline.file).returncode == 1
