"""State that the first release stored opens, resumes and is undone exactly."""

import json
import shutil

import pytest
from pipelines import Pipeline, ids_of
from released_state import CHAIN_FLAGS, restore


@pytest.fixture
def old(penstock, database, devnet, hooks):
    pipeline = Pipeline(penstock, database, devnet(*CHAIN_FLAGS))
    restore(pipeline, hooks)
    yield pipeline
    penstock("delete", "test")


def expected_tables(transfers):
    firsts = {}
    for each in transfers:
        firsts.setdefault(each.recipient[-1], each)
    odd = [each for each in transfers if each.block_number % 2]
    even = [each for each in transfers if each not in odd]
    tables = {
        "SELECT id FROM newest": {each.block_number % 3: each for each in transfers}.values(),
        "SELECT id FROM keyless": transfers,
        "SELECT id FROM picky": odd,
        "SELECT data ->> 'id' FROM _penstock_dead_letters": even,
        "SELECT id FROM even": even,
        "SELECT id FROM firsts": firsts.values(),
    }
    return {query: sorted(ids_of(rows)) for query, rows in tables.items()} | {
        "SELECT value FROM streamling.tokens": sorted({each.address for each in transfers}),
        "SELECT note FROM rows": ["one", "three", "two"],
    }


def fork_and_append(pipeline):
    orphans = ids_of(pipeline.node.transfers(4, 6))
    pipeline.fork(3)
    with (pipeline.penstock.home / "rows.csv").open("a") as rows:
        rows.write("3,three\n")
    return orphans


def assert_all_is_right(pipeline, hooks, orphans, wait_until):
    expected = expected_tables(pipeline.all_transfers())

    def stored():
        return {query: sorted(id for (id,) in pipeline.database.rows(query)) for query in expected}

    wait_until(lambda: stored() == expected and len(hooks.rows) >= 14, "the new fork's rows")
    assert hooks.ids("hook", "d") == orphans[::-1]
    assert hooks.ids("hook") == ids_of(pipeline.node.transfers(4, 7))


def test_a_background_pipeline_resumes_through_a_reorg(old, penstock, hooks, wait_until):
    assert json.loads(penstock("get", "test", "--json").stdout)["state"] == "paused"
    orphans = fork_and_append(old)
    resumed = penstock("resume", "test")

    assert resumed.returncode == 0, resumed.stderr
    assert "changed" not in resumed.stderr
    assert_all_is_right(old, hooks, orphans, wait_until)


def test_its_positions_follow_renamed_sinks(old, penstock, hooks):
    shutil.rmtree(penstock.home / "pipelines")
    orphans = fork_and_append(old)
    document = json.loads(old.file.read_text())
    document["sinks"] = {
        name if name == "hook" else f"new_{name}": sink for name, sink in document["sinks"].items()
    }
    old.file.write_text(json.dumps(document))

    assert_all_is_right(old, hooks, orphans, penstock.start_pipeline(old.file).wait_until)


def test_its_local_state_moves_to_postgres(old, penstock, hooks):
    shutil.rmtree(penstock.home / "pipelines")
    old.file.write_text(json.dumps(json.loads(old.file.read_text()) | {"state_secret_name": "DB"}))
    run = penstock.start_pipeline(old.file)
    assert run.stderr.count("to Postgres\n") == 3 and run.terminate() == 0
    assert not list(penstock.home.rglob("*.sqlite"))

    shutil.rmtree(penstock.home / "state")
    orphans = fork_and_append(old)
    assert_all_is_right(old, hooks, orphans, penstock.start_pipeline(old.file).wait_until)


def test_secrets_and_chains_are_read(old, penstock):
    assert "SPARE" in penstock("secret", "list").stdout
    assert "spare" in penstock("chain", "list").stdout
