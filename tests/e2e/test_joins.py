"""SQL joins a dynamic table on its key, and reads its columns."""

import datetime
import json
import re
from collections import Counter
from decimal import Decimal

import pytest
from histories import Tracker
from pipelines import dataset, sql, table, watchlist

COLUMNS = {"customer_id": "bigint", "label": "text"}
DEPOSITS = "SELECT t.id, w.customer_id, label FROM chain t JOIN list w ON w.value = t.recipient"
KINDS = {
    "uncached": {},
    "triggers": {"cache": True, "cache_sync": "triggers"},
    "polled": {"cache": True, "cache_sync": "poll"},
    "in_memory": {"backend_type": "InMemory"},
}
EVERY_KIND = pytest.mark.parametrize("kind", KINDS)


def listing(kind="uncached", columns=COLUMNS, **keys):
    node = watchlist(columns=columns, **KINDS[kind], **keys)
    return {
        key: value for key, value in node.items() if (key, kind) != ("secret_name", "in_memory")
    }


def nodes(query, kind="uncached", **keys):
    transforms = {"list": listing(kind, **keys), "rows": sql(query)}
    return {"out": table("joined", "rows")}, transforms, {"chain": dataset(poll_interval="20ms")}


def edit(pipeline, verb, *arguments, expect=0):
    result = pipeline.penstock("table", verb, pipeline.file, "list", *arguments)
    assert result.returncode == expect, result.stderr
    return result.stderr


def busiest(pipeline, count):
    counts = Counter(each.recipient for each in pipeline.all_transfers())
    return [wallet for wallet, _ in counts.most_common(count)]


def stored(database):
    return sorted(database.rows("TABLE joined"), key=repr)


@EVERY_KIND
def test_each_row_gets_the_values_of_its_moment(pipeline, database, kind):
    first, second = busiest(pipeline, 2)
    pipeline.write(*nodes(DEPOSITS, kind))
    edit(pipeline, "add", first, "customer_id=1", "--set", "label=it's")
    edit(pipeline, "add", second)
    run = pipeline.start(*nodes(DEPOSITS, kind))
    expected, done = [], 0
    for values, change in [
        ({first: (1, "it's"), second: (None, None)}, ("add", second, "customer_id=2")),
        ({first: (1, "it's"), second: (2, None)}, ("add", first, "label=")),
        ({first: (1, None), second: (2, None)}, ("remove", second)),
        ({first: (1, None)}, ("add", second)),
    ]:
        head = pipeline.node.mine(40)
        pipeline.catch_up(run)
        new = [each for each in pipeline.node.transfers(done, head) if each.recipient in values]
        assert {each.recipient for each in new} == set(values)
        expected += [(each.id, *values[each.recipient]) for each in new]
        assert stored(database) == sorted(expected, key=repr)
        edit(pipeline, *change)
        done = head + 1


@pytest.mark.parametrize("kind", ["uncached", "triggers"])
@pytest.mark.parametrize(
    "query",
    [
        """SELECT id, s.customer_id AS a, r.label AS b, r.value AS c FROM chain t
           LEFT JOIN list s ON s.value = t.sender LEFT OUTER JOIN list r ON recipient = r.value""",
        """SELECT id, s.customer_id + r.customer_id AS a FROM chain
           INNER JOIN list s ON s.value = sender JOIN list r ON r.value = lower(recipient)
           WHERE s.label <> r.label""",
        """SELECT id, label FROM chain LEFT JOIN list ON value = sender AND customer_id > 20""",
        """SELECT id FROM chain LEFT JOIN list w ON w.value = sender WHERE w.value IS NULL""",
        """SELECT id, next.customer_id FROM chain JOIN list w ON w.value = sender
           LEFT JOIN list next ON next.value = w.label""",
        """WITH x AS (SELECT t.id, w.* FROM (SELECT id, sender FROM chain) t
                      JOIN list w ON w.value = sender AND w.customer_id < 30)
           SELECT id, label, unnest(ARRAY[customer_id, 0]) AS n FROM x""",
    ],
)
def test_a_join_gives_what_it_gives_in_postgres(pipeline, database, kind, query):
    wallets = busiest(pipeline, 60)
    database.execute(
        """CREATE SCHEMA streamling;
           CREATE TABLE streamling.watched (value text PRIMARY KEY, customer_id int, label varchar);
           CREATE VIEW list AS SELECT lower(value) AS value, customer_id, label
                               FROM streamling.watched"""
    )
    database.execute(
        "INSERT INTO streamling.watched SELECT * FROM unnest(%s::text[], %s::int[], %s::text[])",
        ["0x" + each[2:].upper() if n % 2 else each for n, each in enumerate(wallets)],
        list(range(60)),
        [None, *wallets[:-1]],
    )
    sinks, transforms, sources = nodes(query, kind)
    # From a source of its own, so that the join's is pushed down.
    everything = {"all": table("chain", "unfiltered")}
    pipeline.run_job(sinks | everything, transforms, sources | {"unfiltered": dataset()})
    assert stored(database) == sorted(database.rows(query), key=repr) != []


@EVERY_KIND
def test_every_type_comes_back_as_it_was_given(pipeline, database, kind):
    typed = {
        "boolean": ("true", True),
        "smallint": ("-3", -3),
        "numeric(78,0)": (str(2**256 - 1), 2**256 - 1),
        "NUMERIC": ("1.25", Decimal("1.25")),
        "double precision": ("0.1", 0.1),
        "date": ("2026-12-31", datetime.date(2026, 12, 31)),
        "timestamp": ("2026-12-31 23:59:00.5", datetime.datetime(2026, 12, 31, 23, 59, 0, 500_000)),
        "timestamptz": ("2026-12-31T23:00:00+02:00", datetime.datetime(2026, 12, 31, 21)),
        "uuid": ("a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11",) * 2,
        "varchar(9)": ("née, \\x",) * 2,
    }
    database.execute(f"ALTER DATABASE {database.value('SELECT current_database()')} "
                     "SET DateStyle = 'SQL, DMY'")  # fmt: skip
    columns = {f"c{n}": type for n, type in enumerate(typed)}
    query = "SELECT w.* EXCEPT (value), id FROM chain JOIN list w ON w.value = recipient"
    parts = nodes(query, kind, columns=columns)
    pipeline.write(*parts)
    given = (f"c{n}={text}" for n, (text, _) in enumerate(typed.values()))
    edit(pipeline, "add", *busiest(pipeline, 1), *given)
    pipeline.run_job(*parts)
    assert {row[:-1] for row in stored(database)} == {tuple(value for _, value in typed.values())}


@pytest.mark.parametrize("kind", ["uncached", "triggers", "polled"])
def test_a_key_that_occurs_twice_is_named(pipeline, database, kind):
    [wallet] = busiest(pipeline, 1)
    run = pipeline.start(*nodes(DEPOSITS, kind))
    pipeline.catch_up(run)
    spellings = [wallet, "0x" + wallet[2:].upper()]
    database.execute("INSERT INTO streamling.watched SELECT unnest(%s::text[])", spellings)
    pipeline.node.mine(40)
    message = f'the key "{wallet}" occurs twice'
    assert run.wait() == 1 and message in run.stderr
    assert message in pipeline.refusal(*nodes(DEPOSITS, kind))
    assert stored(database) == []


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ("customer_id bigint", 'ADD COLUMN "label" text'),
        ("customer_id text, label text", "is text, but 'columns' says bigint"),
    ],
)
def test_an_existing_table_is_checked(pipeline, database, columns, message):
    database.execute(
        f"CREATE SCHEMA streamling; CREATE TABLE streamling.watched (value text, {columns})"
    )
    assert message in pipeline.refusal(*nodes(DEPOSITS))


def test_only_an_inner_join_is_pushed_to_the_node(pipeline, penstock):
    def requests(query):
        result = penstock("validate", "--offline", "--explain", pipeline.write(*nodes(query)))
        return re.findall(r"eth_getLogs: (.*)", result.stdout)

    assert ["'list'" in each for each in requests(DEPOSITS)] == [True]
    assert ["'list'" in each for each in requests(DEPOSITS.replace("JOIN", "LEFT JOIN"))] == [False]


@pytest.mark.parametrize(
    ("joining", "message"),
    [
        ("RIGHT JOIN list w ON w.value = sender", "write JOIN or LEFT JOIN with a dynamic table"),
        ("CROSS JOIN list", "write JOIN or LEFT JOIN with a dynamic table"),
        (", list", "write JOIN or LEFT JOIN with a dynamic table"),
        ("JOIN chain c ON c.id = t.id", "only a dynamic table can be joined, and 'chain' is none"),
        ("JOIN (SELECT 1 AS x FROM chain) c ON x = 1", "not a subquery"),
        ("JOIN list w ON w.label = sender", "joined only on its key"),
        ("JOIN list w ON w.value = sender OR w.value = recipient", "joined only on its key"),
        ("JOIN list w ON w.value = amount", "keys are text"),
        ("JOIN list USING (value)", "write ON w.value"),
        ("JOIN list ON value = sender JOIN list ON value = recipient", "two tables are called"),
        ("JOIN list a ON a.value = sender JOIN list b ON b.value = label", "several tables"),
        ("JOIN list w ON w.value = sender WHERE w.lable = ''", "did you mean 'label'"),
    ],
)
def test_another_join_is_refused(pipeline, penstock, joining, message):
    file = pipeline.write(*nodes(f"SELECT t.id FROM chain t {joining}"))
    result = penstock("validate", "--offline", file)
    assert result.returncode != 0 and message in result.stderr


def first_amounts(transfers):
    """Each transfer to an earlier sender, with the amount that the sender first sent."""
    first = {}
    for each in transfers:
        first.setdefault(each.sender[-2:], each)
    found = ((each, first.get(each.recipient[-2:])) for each in transfers)
    return sorted(
        ((each.id, it.amount) for each, it in found if it and it.block_number <= each.block_number),
        key=lambda row: repr(row[0]),
    )


FILLING = "SELECT right(sender, 2), amount AS first FROM chain"
FIRSTS = "SELECT id, first FROM chain JOIN list ON value = right(recipient, 2)"


@EVERY_KIND
def test_a_filled_table_has_the_values_of_the_surviving_first_row(pipeline, database, kind):
    parts = nodes(FIRSTS, kind, columns={"first": "numeric(78,0)"}, sql=FILLING)
    for depth in (25, 10):
        run = pipeline.start(*parts)
        pipeline.catch_up(run)
        pipeline.fork(depth)
        pipeline.catch_up(run)
        assert stored(database) == first_amounts(pipeline.all_transfers())
        run.kill()
        pipeline.fork(15)


@pytest.mark.parametrize("kind", ["triggers", "in_memory"])
def test_a_new_column_of_a_filled_table_is_filled(pipeline, database, kind):
    checked = "SELECT id FROM chain WHERE dynamic_table_check('list', right(recipient, 2))"
    _, transforms, _ = nodes(checked, kind, columns={}, sql="SELECT right(sender, 2) FROM chain")
    pipeline.run_job({"old": table("old", "rows")}, transforms)
    if kind != "in_memory":
        database.execute("ALTER TABLE streamling.watched ADD first numeric")
    pipeline.run_job(*nodes(FIRSTS, kind, columns={"first": "numeric(78,0)"}, sql=FILLING))
    assert stored(database) == first_amounts(pipeline.all_transfers())


@pytest.mark.parametrize("kind", ["uncached", "in_memory"])
def test_a_narrower_query_gives_the_keys_its_own_first_values(pipeline, database, kind):
    columns = {"first": "numeric(78,0)"}
    later = FILLING + " WHERE block_number > 10"
    pipeline.run_job(*nodes(FIRSTS, kind, columns=columns, sql=FILLING))
    pipeline.run_job(*nodes(FIRSTS, kind, columns=columns, sql=later))
    pipeline.fork(15)
    database.execute("TRUNCATE joined")
    pipeline.run_job(*nodes(FIRSTS, kind, columns=columns, sql=later))
    expected = first_amounts(pipeline.node.transfers(11, pipeline.node.head()))
    assert set(expected) <= set(stored(database)) and expected


@pytest.mark.parametrize(
    ("selected", "message"),
    [
        ("sender, 1 AS customer_id", "does not give 'label'"),
        ("sender, 1 AS customer, '' AS label", "has no column 'customer'"),
        ("sender, 1.5 AS customer_id, '' AS label", "is bigint, and this is DOUBLE"),
    ],
)
def test_a_filling_query_must_give_the_columns(pipeline, penstock, selected, message):
    file = pipeline.write(*nodes(DEPOSITS, sql=f"SELECT {selected} FROM chain"))
    assert message in penstock("validate", "--offline", file).stderr


@pytest.mark.parametrize("cache", [False, True])
def test_history_is_joined_and_a_removed_key_keeps_its_values(penstock, database, devnet, cache):
    tracker = Tracker(penstock, database, devnet("--blocks=300", "--transfers-per-block=10"))
    database.execute(
        "ALTER TABLE streamling.watched ADD customer_id bigint DEFAULT 7, ADD label text"
    )
    tracker.list |= {"columns": COLUMNS, "cache": cache}
    tracker.query = DEPOSITS
    wallets = tracker.busiest(2)
    run = tracker.follow()
    tracker.add(*wallets)
    tracker.wait_for(*wallets)

    def rows(customer):
        return sorted(
            (t.id, customer, None) for t in tracker.all_transfers() if t.recipient in wallets
        )

    assert sorted(database.rows("TABLE transfers")) == rows(7)
    database.execute("UPDATE streamling.watched SET customer_id = 8")
    remembered = (
        "SELECT bool_and(columns ->> 'customer_id' = '8') FROM streamling._penstock_backfill_values"
    )
    run.wait_until(lambda: database.value(remembered))
    tracker.remove(wallets[0])
    run.kill()
    database.execute("TRUNCATE transfers")
    run = tracker.follow()
    run.wait_until(lambda: sorted(database.rows("TABLE transfers")) == rows(8))


@pytest.fixture
def labelled(penstock, database, devnet):
    tracker = Tracker(penstock, database, devnet("--blocks=300", "--transfers-per-block=10"))
    database.execute("ALTER TABLE streamling.watched ADD label text")
    tracker.list |= {"columns": {"label": "text"}}
    return tracker


def add_labelled(tracker, key, label):
    tracker.database.execute("INSERT INTO streamling.watched VALUES (%s, NULL, %s)", key, label)
    tracker.wait_for(key)


def test_history_does_not_repeat_a_row_whose_joined_key_has_changed(labelled, database):
    labelled.query = """SELECT id, p.value FROM (SELECT id, label FROM chain
                                                 JOIN list ON value = recipient) t
                        JOIN list p ON p.value = t.label"""
    [wallet] = labelled.busiest(1)
    labelled.follow()
    add_labelled(labelled, "first", None)
    add_labelled(labelled, wallet, "first")
    database.execute("UPDATE streamling.watched SET label = 'second' WHERE value = %s", wallet)
    add_labelled(labelled, "second", None)
    expected = [(each.id,) for each in labelled.all_transfers() if each.recipient == wallet]
    assert sorted(database.rows("SELECT id FROM transfers")) == sorted(expected)


def test_a_correction_has_the_values_of_the_rows_new_key(labelled, database):
    labelled.query = """SELECT id, w.value, w.label FROM chain LEFT JOIN list s ON s.value = sender
                        JOIN list w ON w.value = coalesce(s.value, recipient)"""
    labelled.follow()
    for wallet in reversed(labelled.partners()):
        add_labelled(labelled, wallet, wallet)
    assert database.value("SELECT bool_and(value = label) FROM transfers")


A, B, TOKEN = (f"0x{digit * 40}" for digit in "abc")
IMPORTED = [(A, 1, TOKEN), (B, 2, None)]


@pytest.fixture
def importing(pipeline):
    pipeline.write(*nodes(DEPOSITS))

    def run(text, *flags, expect=0):
        file = pipeline.penstock.home / "list.txt"
        file.write_text(text)
        return edit(pipeline, "import", file, *flags, expect=expect)

    return run


@pytest.mark.parametrize(
    "text",
    [
        f"value,customer_id,label\n{A},1,{TOKEN}\n{B},2,\n",
        f"Our wallets\n\nLabel;Customer ID;note;Address\r\n{TOKEN};1;x;{A}\r\n\r\n;2;y;{B}\r\n",
        f"wallet\tcustomerId\tlabel\n{A}\t 1\t{TOKEN}\n{B}\t2\n{A}\t1\t{TOKEN}",
        json.dumps([{"a": A, "customer_id": 1, "label": TOKEN}, {"a": B, "customer_id": "2"}]),
        f'{{"a": "{A}", "customer_id": 1, "label": "{TOKEN}"}}\n'
        f'{{"a": "{B}", "customer_id": 2, "label": null}}\n',
    ],
)
def test_import_reads_the_columns(importing, database, text):
    importing(f"{A}\n", "--set", "customer_id=9")
    importing(text)
    query = "SELECT value, customer_id, label FROM streamling.watched ORDER BY 1"
    assert database.rows(query) == IMPORTED


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            f"value,customer_id,label\n{A},1,\n{B},two,\n",
            "line 3: the column 'customer_id' is bigint",
        ),
        (f"value,customer_id,label\n{A},1,\n{A},2,\n", f'the key "{A}" occurs twice'),
        (f"value,customer,label\n{A},1,x\n", "none named 'customer_id'"),
        (json.dumps([{"customer_id": 1, "wallet": {"a": A}}]), "mentions 'customer_id'"),
        (f"{A},1,x\n", "none named 'customer_id'"),
        (f"value,customer_id,label\n{A},1,x,y\n", "line 2 has more values"),
    ],
)
def test_import_refuses_a_list_whose_values_are_in_doubt(importing, database, text, message):
    assert message in importing(text, expect=2)
    assert database.value("SELECT to_regclass('streamling.watched')") is None


def test_add_refuses_two_values_for_a_column(pipeline):
    pipeline.write(*nodes(DEPOSITS))
    assert "given twice" in edit(pipeline, "add", A, "customer_id=1", B, "customer_id=2", expect=2)
