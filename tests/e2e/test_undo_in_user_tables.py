"""An undo leaves what a clean run would, whatever types, triggers and indexes the table has."""

import psycopg
import pytest
from pipelines import dataset, sql, table

FINAL_ROWS = "give the sink `emit: finalized`"


def trigger(body, when="BEFORE INSERT OR UPDATE", on="{t}"):
    return f"""CREATE OR REPLACE FUNCTION f() RETURNS trigger LANGUAGE plpgsql
                   AS $$ BEGIN {body}; RETURN NEW; END $$;
               CREATE TRIGGER f {when} ON {on} FOR EACH ROW EXECUTE FUNCTION f();"""


def run_job(pipeline, names, columns, end_block=30, expect=0, **keys):
    keys = {name: value for name, value in ({"primary_key": "k"} | keys).items() if value != ""}
    sinks = {name: table(name, "rows", **keys) for name in names}
    transforms = {"rows": sql(f"SELECT {columns} FROM chain", "k")}
    sources = {"chain": dataset(end_block=end_block)}
    return pipeline.run_job(sinks, transforms, sources, expect=expect).stderr


def assert_undone(pipeline, definition, columns, **keys):
    """`definition` makes the table {t}. The new blocks are not read, so only the undo shows."""
    database = pipeline.database
    for name in ("forked", "clean"):
        database.execute(definition.format(t=name))
    run_job(pipeline, ["forked"], columns, **keys)
    pipeline.node.reorg(7)
    run_job(pipeline, ["forked", "clean"], columns, 23, **keys)
    assert sorted(database.rows("TABLE forked")) == sorted(database.rows("TABLE clean")) != []


@pytest.mark.parametrize("last", ["i", "d"])
def test_a_column_that_is_no_longer_written_goes_back_too(pipeline, database, last):
    columns = f"1 AS k, id, CASE block_number WHEN 30 THEN '{last}' END AS _gs_op"
    run_job(pipeline, ["forked"], columns + ", block_hash", 28)
    run_job(pipeline, ["forked"], columns)
    pipeline.node.reorg(4)
    run_job(pipeline, ["forked"], columns, 26)

    survivor = pipeline.node.transfers(0, 26)[-1]
    assert database.rows("TABLE forked") == [(1, survivor.id, survivor.block_hash)]


def test_update_where_on_a_domain_that_forbids_null(pipeline, database):
    database.execute("CREATE DOMAIN u256 AS numeric(78,0) NOT NULL")
    definition = "CREATE TABLE {t} (k text PRIMARY KEY, amount u256)"
    assert_undone(pipeline, definition, "address AS k, amount", update_where={"amount": ">"})


@pytest.mark.parametrize(
    "body",
    ["NEW.v = NEW.v * 100 + 7", "IF NEW.v = 23 THEN RETURN NULL; END IF"],
    ids=["edit", "skip"],
)
def test_a_fork_within_a_commit_keeps_the_work_of_a_trigger(pipeline, database, body):
    database.execute(
        f"CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN {body}; RETURN NEW; END'"
    )
    definition = """CREATE TABLE {t} (k int8 PRIMARY KEY, v int8);
                    CREATE TRIGGER f BEFORE INSERT ON {t} FOR EACH ROW EXECUTE FUNCTION f()"""
    columns = """log_index AS k, block_number AS v,
                 CASE WHEN block_number = 27 AND log_index % 2 = 0 THEN 'd' END AS _gs_op"""
    assert_undone(pipeline, definition, columns, deduplicate=False)


@pytest.mark.parametrize("rule", ["update", "nothing"])
@pytest.mark.parametrize(
    ("key_type", "key"),
    [("date", "to_timestamp(block_timestamp)"), ("char(40)", "rpad('k', block_number + 1)")],
    ids=["date", "padded"],
)
def test_keys_that_are_one_key_in_the_table(pipeline, key_type, key, rule):
    definition = f"CREATE TABLE {{t}} (k {key_type} PRIMARY KEY, v int8)"
    columns = f"{key} AS k, block_number AS v"
    assert_undone(pipeline, definition, columns, on_conflict=rule)


def test_values_that_moved_between_keys_of_a_second_unique_index(pipeline):
    definition = "CREATE TABLE {t} (k int8 PRIMARY KEY, v int8 UNIQUE)"
    assert_undone(pipeline, definition, "block_number % 5 AS k, block_number % 6 AS v")


KEYED = "CREATE TABLE {t} (k int8 PRIMARY KEY, v int8, own int8);"
REPEATS = "log_index AS k, block_number AS v"
DELETES = REPEATS + ", CASE WHEN block_number = 27 AND log_index % 2 = 0 THEN 'd' END AS _gs_op"


@pytest.mark.parametrize(
    ("body", "when", "keys"),
    [
        ("NEW.v = NEW.v + OLD.v", "BEFORE UPDATE", {}),
        ("NEW.v = NEW.v + 100", "BEFORE INSERT OR UPDATE", {"parallelism": 4}),
        ("IF NEW.v < OLD.v THEN RETURN NULL; END IF", "BEFORE UPDATE", {}),
        ("NEW.v = NEW.v + 100", "BEFORE INSERT", {"on_conflict": "nothing"}),
        ("NEW.v = -NEW.v", "BEFORE INSERT", {"update_where": {"v": "<"}}),
    ],
    ids=["sums", "edits", "only-rises", "nothing", "turns-the-order"],
)
def test_triggers_do_not_act_twice_on_rows_that_go_back(pipeline, database, body, when, keys):
    assert_undone(pipeline, KEYED + trigger(body, when), DELETES, **keys)
    assert database.rows("SELECT DISTINCT tgenabled FROM pg_trigger") == [("O",)]


def test_a_role_that_cannot_turn_a_trigger_off_changes_nothing(pipeline, database):
    role = database.value("SELECT current_database()")
    database.execute((KEYED + trigger("NEW.v = NEW.v + 100", "BEFORE UPDATE")).format(t="t"))
    database.execute(
        f"""CREATE ROLE {role} LOGIN PASSWORD 'x';
            GRANT ALL ON SCHEMA public TO {role}; GRANT ALL ON t TO {role}"""
    )
    pipeline.penstock.secrets["DB"] = f"{database.url}?user={role}&password=x"
    run_job(pipeline, ["t"], REPEATS)
    before = sorted(database.rows("TABLE t"))
    pipeline.node.reorg(7)

    assert "role own the table" in run_job(pipeline, ["t"], REPEATS, 23, expect=1)
    assert sorted(database.rows("TABLE t")) == before
    database.execute(f"ALTER TABLE t OWNER TO {role}")
    run_job(pipeline, ["t"], REPEATS, 23)
    assert database.value("SELECT max(v) FROM t") == 123


@pytest.mark.parametrize(
    ("body", "when"),
    [
        ("NEW.own := NEW.v % 7", "BEFORE INSERT OR UPDATE"),
        ("PERFORM pg_notify('c', NEW.k::text) -- Not NEW.k = 1; RETURN NULL\n", "BEFORE INSERT"),
        ("IF NEW.k IS NULL THEN NEW.k = 0; END IF", "BEFORE INSERT"),
        ("INSERT INTO other VALUES (NEW.k); RETURN NULL", "AFTER INSERT OR UPDATE OR DELETE"),
        (
            "INSERT INTO other VALUES (1); IF TG_OP = 'DELETE' THEN RETURN OLD; END IF",
            "BEFORE INSERT OR UPDATE OR DELETE",
        ),
        (
            """INSERT INTO other VALUES (1);
               IF TG_OP = 'DELETE' THEN RETURN OLD; ELSE RETURN NEW; END IF; RETURN NULL""",
            "BEFORE INSERT OR UPDATE OR DELETE",
        ),
        (
            """IF TG_OP = 'UPDATE' AND NEW IS NOT DISTINCT FROM OLD THEN RETURN NULL; END IF;
               INSERT INTO other VALUES (1)""",
            "BEFORE INSERT OR UPDATE",
        ),
        ("NEW.own := 1", "BEFORE INSERT OR UPDATE OR DELETE"),
    ],
    ids=["own", "notifies", "fills", "keeps", "audits", "by-event", "if-changed", "any-event"],
)
def test_harmless_triggers(pipeline, database, body, when):
    database.execute("CREATE TABLE other (k int8)")
    assert_undone(pipeline, KEYED + trigger(body, when), DELETES)


def test_a_guard_against_other_roles_deletes_is_harmless(pipeline):
    guard = trigger("RAISE 'kept'", "BEFORE DELETE")
    assert_undone(pipeline, KEYED + guard.replace("ROW", "ROW WHEN (user = 'app')"), REPEATS)


@pytest.mark.parametrize(
    "stamping",
    [
        trigger("NEW.at := now()", "BEFORE UPDATE", "t"),
        """CREATE EXTENSION moddatetime;
           CREATE TRIGGER f BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION moddatetime(at)""",
    ],
    ids=["plpgsql", "moddatetime"],
)
def test_a_trigger_may_stamp_a_column_that_the_sink_writes(pipeline, database, stamping):
    role = database.value("SELECT current_database()")
    database.execute(
        f"""CREATE TABLE t (k int8 PRIMARY KEY, v int8, at timestamptz);
            CREATE ROLE {role} LOGIN PASSWORD 'x';
            GRANT ALL ON SCHEMA public TO {role}; GRANT ALL ON t TO {role}; {stamping}"""
    )
    pipeline.penstock.secrets["DB"] = f"{database.url}?user={role}&password=x"
    run_job(pipeline, ["t"], REPEATS + ", now() AS at")
    pipeline.node.reorg(7)
    run_job(pipeline, ["t"], REPEATS + ", now() AS at", 23)
    assert database.value("SELECT max(v) FROM t") == 23


SOMETIMES_DIVERTS = """IF NEW.k > 5 THEN INSERT INTO other SELECT NEW.*; ELSE RETURN NEW; END IF;
                       RETURN NULL"""
PLAIN = "CREATE TABLE t (k int8, v int8); CREATE TABLE other (LIKE t);"


@pytest.mark.parametrize(
    ("definition", "key", "cause"),
    [
        ("CREATE TABLE base (k int8, v int8); CREATE VIEW t AS TABLE base", "", "a view"),
        (
            """CREATE FOREIGN DATA WRAPPER w; CREATE SERVER s FOREIGN DATA WRAPPER w;
               CREATE FOREIGN TABLE t (k int8, v int8) SERVER s""",
            "",
            "a foreign table",
        ),
        (KEYED + trigger("NEW.k := NEW.k + 1"), "k", "changes a row's key"),
        (KEYED + trigger('SELECT 1, 2 INTO new.own, NEW."k"'), "k", "changes a row's key"),
        (PLAIN + trigger("INSERT INTO other SELECT NEW.*; RETURN NULL"), "", "another table"),
        (PLAIN + trigger(SOMETIMES_DIVERTS), "", "another table"),
        (PLAIN + trigger("RETURN NULL", "BEFORE DELETE"), "", "from being deleted"),
        (PLAIN + trigger("PERFORM 1", "BEFORE INSERT OR DELETE"), "", "from being deleted"),
        (PLAIN + "CREATE RULE r AS ON DELETE TO t DO INSTEAD NOTHING", "", 'rule "r"'),
    ],
    ids=[
        "view",
        "foreign",
        "key",
        "key-by-select",
        "diverts",
        "sometimes",
        "keeps",
        "returns-new",
        "rule",
    ],
)
def test_what_cannot_be_undone_is_refused_at_start(pipeline, database, definition, key, cause):
    database.execute(definition.format(t="t"))
    refusal = run_job(pipeline, ["t"], REPEATS, expect=1, primary_key=key)

    assert cause in refusal
    assert FINAL_ROWS in refusal
    assert cause in pipeline.penstock("validate", pipeline.file).stderr
    assert database.value("SELECT to_regclass('_penstock_positions')") is None
    if cause != "a foreign table":
        final = {"chain": dataset(confirmations=5, finality_depth=5)}
        sink = table("t", "rows", **{"primary_key": key} if key else {})
        rows = {"rows": sql(f"SELECT {REPEATS} FROM chain", "k")}
        pipeline.run_job({"t": sink}, rows, final)
        pipeline.run_job({"t": sink | {"emit": "finalized"}}, rows)


@pytest.mark.parametrize(
    "body",
    ["NEW.k = NEW.k + 100", "NEW = ROW(NEW.k + 100, NEW.v, NEW.own)"],
    ids=["plain", "hidden"],
)
def test_a_trigger_that_comes_during_a_run_changes_no_key(pipeline, database, body):
    database.execute(KEYED.format(t="t"))
    rows = {"rows": sql(f"SELECT {REPEATS} FROM chain", "k")}
    run = pipeline.start({"t": table("t", "rows", primary_key="k")}, rows)
    pipeline.catch_up(run)
    database.execute(trigger(body, on="t"))
    pipeline.node.mine()

    run.wait_for_log("changes a row's key")
    assert database.value("SELECT max(v) FROM t") == 30


@pytest.mark.parametrize("key", ["k", ""], ids=["keyed", "keyless"])
def test_rows_that_go_back_follow_renamed_columns(pipeline, database, key):
    database.execute(f"CREATE TABLE t (k int8 {key and 'UNIQUE'}, gone int, v int8, own text)")
    run_job(pipeline, ["t"], DELETES if key else REPEATS, 23, primary_key=key)
    database.execute("UPDATE t SET own = 'mine'")
    before = sorted(database.rows("SELECT k, v, own FROM t"))
    run_job(pipeline, ["t"], DELETES if key else REPEATS, primary_key=key)
    database.execute(
        """ALTER TABLE t RENAME v TO w; ALTER TABLE t RENAME own TO v; ALTER TABLE t DROP gone;
           UPDATE t SET k = k"""
    )
    pipeline.node.reorg(7)

    log = run_job(pipeline, ["t"], "log_index AS k, block_number AS w", 23, primary_key=key)
    assert sorted(database.rows("TABLE t")) == before
    assert "default" not in log


@pytest.mark.parametrize("column", ["k", "v"])
def test_rows_that_go_back_follow_a_replaced_column(pipeline, database, column):
    run_job(pipeline, ["t"], REPEATS, 23)
    before = sorted(database.rows("SELECT k, v FROM t"))
    run_job(pipeline, ["t"], REPEATS)
    database.execute(
        f"""ALTER TABLE t ADD new int8; UPDATE t SET new = {column}; ALTER TABLE t DROP {column};
            ALTER TABLE t RENAME new TO {column}"""
    )
    if column == "k":
        database.execute("ALTER TABLE t ADD PRIMARY KEY (k)")
    pipeline.node.reorg(7)
    run_job(pipeline, ["t"], REPEATS, 23)
    assert sorted(database.rows("SELECT k, v FROM t")) == before


def test_an_undo_leaves_the_partitions_of_older_rows_alone(pipeline, database):
    database.execute(
        """CREATE TABLE t (k int8, v int8, PRIMARY KEY (k, v)) PARTITION BY RANGE (v);
           CREATE TABLE old PARTITION OF t FOR VALUES FROM (0) TO (20);
           CREATE TABLE young PARTITION OF t DEFAULT"""
    )
    sinks = {"t": table("t", "rows", primary_key="k,v")}
    run = pipeline.start(sinks, {"rows": sql(f"SELECT {REPEATS} FROM chain", "k")})
    pipeline.catch_up(run)
    with psycopg.connect(database.url) as user:
        user.execute("LOCK old IN SHARE MODE")
        pipeline.fork(5)
        pipeline.catch_up(run)
    assert database.value("SELECT count(*) FROM t") == len(pipeline.all_transfers())


def test_a_renamed_column_in_an_older_journal_is_refused(pipeline, database):
    run_job(pipeline, ["t"], REPEATS, 23)
    run_job(pipeline, ["t"], REPEATS)
    database.execute("UPDATE _penstock_journal SET written = written - -1")
    database.execute("ALTER TABLE t RENAME v TO w")
    pipeline.node.reorg(7)

    assert "a column 'v'" in run_job(pipeline, ["t"], "log_index AS k, 1 AS w", 23, expect=1)
    database.execute("ALTER TABLE t RENAME w TO v")
    run_job(pipeline, ["t"], REPEATS, 23)
    assert database.value("SELECT max(v) FROM t") == 23


@pytest.mark.parametrize("vacuum", ["SELECT", "VACUUM FULL t"])
@pytest.mark.parametrize("edit", ["UPDATE t SET v = -1", "DELETE FROM t"])
def test_an_edited_keyless_orphan_takes_no_equal_row_with_it(pipeline, database, edit, vacuum):
    columns = "log_index AS k, 0 AS v"
    database.execute("CREATE TABLE t (k int8, v int8, n serial)")
    run_job(pipeline, ["t"], columns, 23, primary_key="")
    canonical = sorted(database.rows("TABLE t"))
    run_job(pipeline, ["t"], columns, primary_key="")
    database.execute(f"{edit} WHERE n = {len(canonical) + 1}")
    database.execute(vacuum)
    before = sorted(database.rows("TABLE t"))
    pipeline.node.reorg(7)

    if edit.startswith("UPDATE"):
        failure = run_job(pipeline, ["t"], columns, 23, expect=1, primary_key="")
        assert "1 orphaned rows have been edited or deleted" in failure
        assert sorted(database.rows("TABLE t")) == before
        database.execute("DELETE FROM t WHERE v = -1")
        assert len(database.rows(failure[failure.index("DELETE FROM") :].split(";")[0])) == 1
    run_job(pipeline, ["t"], columns, 23, primary_key="")
    assert sorted(database.rows("TABLE t")) == canonical


def test_equal_keyless_rows_of_several_writers_are_found_after_a_rewrite(pipeline, database):
    keys = {"primary_key": "", "parallelism": 4, "batch_size": 10}
    run_job(pipeline, ["t"], "1 AS k", **keys)
    for end_block in (26, 23):
        database.execute("VACUUM FULL t")
        pipeline.node.reorg(30 - end_block)
        run_job(pipeline, ["t"], "1 AS k", end_block, **keys)
        assert database.value("SELECT count(*) FROM t") == len(
            pipeline.node.transfers(0, end_block)
        )


@pytest.mark.parametrize("rule", ["update", "nothing"])
def test_merged_keys_with_several_writers(pipeline, database, rule):
    database.execute("CREATE EXTENSION citext")
    columns = """substr('aAbBcCd', block_number % 7 + 1, 1) AS k, block_number AS v,
                 CASE WHEN block_number % 5 = 0 THEN 'd' END AS _gs_op"""
    definition = "CREATE TABLE {t} (k citext PRIMARY KEY, v int8)"
    assert_undone(pipeline, definition, columns, parallelism=8, on_conflict=rule)
    assert database.value("SELECT max(writer_count) FROM _penstock_positions") == 1


def test_a_key_of_another_type_that_merges_nothing_keeps_its_writers(pipeline, database):
    definition = "CREATE TABLE {t} (k varchar(200) PRIMARY KEY, v int4)"
    assert_undone(pipeline, definition, "address AS k, block_number AS v", parallelism=3)
    assert database.value("SELECT max(writer_count) FROM _penstock_positions") == 3
