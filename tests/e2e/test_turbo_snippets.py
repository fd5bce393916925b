"""Runs each SQL and YAML snippet of Turbo's page on dynamic tables, as that page has it."""

import json
import re
import textwrap
from collections import Counter

import pytest
from pipelines import dataset, sql, table
from watchlists import pools_and_their_logs

SQL_START = re.compile(r"(CREATE|GRANT|INSERT|SELECT|BEGIN|--)[ ;]")
YAML_START = re.compile(r"(name|sources|transforms|sinks):")
YAML_SNIPPETS, SQL_SNIPPETS = 14, 11


class Page:
    def __init__(self, text):
        self.yaml, self.sql = [], []
        current = None
        for paragraph in text.split("\n\n"):
            if paragraph.startswith("  ") and current is self.yaml:
                kind = self.yaml
            else:
                kind = self.sql if SQL_START.match(paragraph) else None
                kind = self.yaml if YAML_START.match(paragraph) else kind
            if kind is not None and kind is current:
                kind[-1] += "\n\n" + paragraph
            elif kind is not None:
                kind.append(paragraph)
            current = kind


@pytest.fixture
def page(shared):
    return Page((shared / "spec" / "turbo-dynamic-tables.txt").read_text())


@pytest.fixture
def token(pipeline):
    return Counter(t.address for t in pipeline.all_transfers()).most_common(1)[0][0]


@pytest.fixture
def start(pipeline, penstock, database):
    """Starts a snippet as the pipeline `test`, after adding what it leaves out."""
    penstock.endpoints["base"] = pipeline.node.url

    def run(snippet, output=None, source="chain", extra=None, url=database.url):
        for name in re.findall(r"secret_name: (\w+)", snippet):
            penstock.secrets[name] = url
        text = "name: test\n" + re.sub(r"\Aname: .*\n", "", snippet) + "\n"
        for name, node in (extra or {}).items():
            text += f"  {name}: {json.dumps(node)}\n"
        if "sources:" not in text:
            text += f"sources: {json.dumps({source: dataset()})}\n"
        if "sinks:" not in text:
            text += f"sinks: {json.dumps({'out': table(source=output)})}\n"
        pipeline.file.write_text(text)
        process = penstock.start_pipeline(pipeline.file)
        process.follow = lambda blocks=0: database.wait_for_block(
            pipeline.node.mine(blocks + 1), process, "test", source
        )
        process.follow()
        return process

    return run


def setting(snippet, key, default=None):
    found = re.search(rf"^ +{key}: (\w+)", snippet, re.MULTILINE)
    return found[1] if found else default


def start_watching_tokens(start, snippet, **options):
    node = re.search(r"^  (\w+):", snippet, re.MULTILINE)[1]
    kept = sql(f"SELECT * FROM chain WHERE dynamic_table_check('{node}', address)")
    return start(snippet, "kept", extra={"kept": kept}, **options)


def tokens_that_arrive(run, pipeline, name="transfers", column="address"):
    first = pipeline.node.head() + 1
    run.follow(15)
    query = f"SELECT DISTINCT {column} FROM {name} WHERE block_number >= %s"
    return {token for (token,) in pipeline.database.rows(query, first)}


def with_address(snippet, address):
    return re.sub(r"0x[\w.-]+", address, snippet, count=1)


def test_no_snippet_is_overlooked(page):
    assert (len(page.yaml), len(page.sql)) == (YAML_SNIPPETS, SQL_SNIPPETS)


def test_the_basic_configuration(page, start, pipeline, database):
    snippet = page.yaml[0].replace("<table_name>", "t").replace("<secret_name>", "DB")
    start_watching_tokens(start, snippet.replace("column FROM source", "address FROM chain"))
    keys = database.rows("SELECT custom_column FROM custom_schema.t WHERE custom_time <= now()")
    assert {key for (key,) in keys} == {t.address for t in pipeline.all_transfers()}
    assert database.transfers("transfers") == pipeline.all_transfers()


@pytest.mark.parametrize(
    ("declaration", "own_table"),
    [(1, None), (2, None), (2, 0), (3, None), (3, 1), (4, None), (5, None)],
    ids=["plain", "custom", "custom-premade", "cached", "cached-premade", "hosted", "allowlisted"],
)
def test_a_declared_table_filters(page, start, pipeline, database, token, declaration, own_table):
    snippet = page.yaml[declaration]
    schema, column = setting(snippet, "schema", "streamling"), setting(snippet, "column", "value")
    name = f"{schema}.{setting(snippet, 'backend_entity_name')}"
    if own_table is not None:
        database.execute(f"CREATE SCHEMA {schema}; {page.sql[own_table]}")
    run = start_watching_tokens(start, snippet)

    if name == "streamling.tracked_wallets":
        database.execute(with_address(page.sql[2], token))  # Under the advisory lock.
    else:
        database.execute(f"INSERT INTO {name} ({column}) VALUES (%s)", token)
    run.wait_until(lambda: tokens_that_arrive(run, pipeline) == {token})
    time = setting(snippet, "time_column", "updated_at")
    assert database.value(f"SELECT {time} <= now() FROM {name}")

    database.execute(f"DELETE FROM {name}")
    run.wait_until(lambda: tokens_that_arrive(run, pipeline) == set())


@pytest.mark.parametrize("grants", [3, 4])
def test_the_documented_role_suffices(page, start, pipeline, database, token, grants):
    name = database.url.rsplit("/", 1)[1]
    database.execute(f"CREATE SCHEMA streamling; {page.sql[grants].replace('your_database', name)}")
    url = re.sub("//.*@", "//goldsky_writer:your_secure_password@", database.url)
    snippet = page.yaml[3] + f"\n    sql: SELECT address FROM chain WHERE address = '{token}'"
    try:
        run = start_watching_tokens(start, snippet, url=url)
        assert tokens_that_arrive(run, pipeline) == {token}
        verification = page.sql[5].replace("<backend_entity_name>", "tracked_wallets")
        assert [row[0] for row in database.rows(verification)] == [token]
        run.kill()
    finally:
        database.execute("DROP OWNED BY goldsky_writer; DROP ROLE goldsky_writer")


def test_the_check_in_sql(page, start, pipeline, database):
    [(wallet, _)] = Counter(t.recipient for t in pipeline.all_transfers()).most_common(1)
    run = start(page.yaml[6], "filtered_transfers", "erc20_transfers")
    database.execute("INSERT INTO streamling.user_wallets VALUES (%s)", wallet)
    first = pipeline.node.head() + 1
    run.follow(300)
    expected = [t for t in pipeline.node.transfers(first, first + 300) if t.recipient == wallet]
    assert database.transfers("transfers") == expected != []


def test_auto_population(page, start, pipeline, database, token):
    start(with_address(page.yaml[7], token), "all_usdc_activity", "erc20_transfers")
    transfers = pipeline.all_transfers()
    since = {t.sender: t.block_number for t in reversed(transfers) if t.address == token}
    expected = [
        t
        for t in transfers
        if any(since.get(wallet, 99) <= t.block_number for wallet in (t.sender, t.recipient))
    ]
    assert database.transfers("transfers") == expected != transfers
    assert {t.address for t in expected} > {token}


def test_manual_updates(page, start, pipeline, database, token):
    run = start_watching_tokens(start, page.yaml[1])
    add, remove, show, show_recent = page.sql[6].split("\n\n")
    database.execute(with_address(add, token))
    assert tokens_that_arrive(run, pipeline) == {token}
    database.execute(with_address(remove, token))
    assert tokens_that_arrive(run, pipeline) == set()
    assert len(database.rows(show)) == len(database.rows(show_recent)) == 1


def test_lower_casing(page, start, pipeline, database, token):
    run = start_watching_tokens(start, page.yaml[1].replace("tracked_contracts", "my_table"))
    database.execute(with_address(page.sql[10], "0x" + token[2:].upper()))
    assert tokens_that_arrive(run, pipeline) == {token}


@pytest.mark.parametrize(
    ("file", "edit", "column"), [(8, 7, "address"), (9, 8, "sender"), (10, 9, "address")]
)
def test_a_whole_pipeline_and_its_edit(page, start, pipeline, database, file, edit, column):
    snippet = page.yaml[file]
    [(key, _)] = Counter(getattr(t, column) for t in pipeline.all_transfers()).most_common(1)
    run = start(snippet, source=re.search(r"sources:\n  (\w+)", snippet)[1])
    name = setting(snippet, "table")
    assert tokens_that_arrive(run, pipeline, name) == set()
    database.execute(with_address(page.sql[edit], key))
    run.wait_until(lambda: key in tokens_that_arrive(run, pipeline, name, column))


def test_the_factory_with_postgres_for_clickhouse(page, start, pipeline, database):
    start(page.yaml[11].split("sinks:")[0], "pool_swaps", "base_logs")
    stored = sorted(id for (id,) in database.rows("SELECT id FROM transfers"))
    assert stored == pools_and_their_logs(pipeline.node)[1] != []


@pytest.mark.parametrize(("example", "status"), [(12, 0), (13, 2)], ids=["good", "bad"])
def test_source_validation(page, pipeline, penstock, example, status):
    def with_keys(text, node, keys):
        return text.replace(f"  {node}:\n", f"  {node}:\n{textwrap.indent(keys, '    ')}\n")

    table_keys = "type: dynamic_table\nbackend_type: InMemory\nbackend_entity_name: t"
    text = with_keys(page.yaml[example], "my_table", table_keys)
    text = with_keys(text, "my_transform", "type: sql\nprimary_key: id")
    text = text.replace("# Also uses", "-- Also uses").replace("# Uses source_2", "--")
    sources = {"a": dataset(), "b": dataset()}
    for number, source in enumerate(sources, 1):
        text += f"\n  source_{number}: {json.dumps(sql(f'SELECT id, id AS value FROM {source}'))}"
    sinks = {"one": table(source="my_transform"), "two": table("two", "source_2")}
    pipeline.file.write_text(
        f"name: test\nsources: {json.dumps(sources)}\nsinks: {json.dumps(sinks)}\n{text}\n"
    )
    result = penstock("validate", pipeline.file)
    assert result.returncode == status, result.stderr
    assert ("filled from 'a', but checked against rows of 'b'" in result.stderr) == (status == 2)
