import pytest
from pipelines import watchlist
from watchlists import listed, watched

ONE, OTHER = "0x" + "aB" * 20, "0x" + "Cd" * 20


@pytest.fixture(params=["Postgres", "InMemory"])
def edit(pipeline, penstock, request):
    pipeline.write(*watched(backend_type=request.param))
    penstock.endpoints.clear()  # Only the table's own secret is needed.

    def run(verb, *arguments, expect=0):
        result = penstock("table", verb, pipeline.file, "list", *arguments)
        assert result.returncode == expect, result.stderr
        return result

    return run


def test_add_and_remove(edit, pipeline):
    assert "added 3 keys" in edit("add", ONE, ONE.lower(), OTHER, "It's").stdout
    assert listed(pipeline) == {ONE.lower(), OTHER.lower(), "It's"}
    assert "removed 1 key " in edit("remove", ONE, "it's").stdout
    assert "40 hex digits" in edit("add", ONE, OTHER[:-1], expect=2).stderr
    assert listed(pipeline) == {OTHER.lower(), "It's"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_import_takes_all_of_a_list_or_none(edit, pipeline, penstock, encoding):
    file = penstock.home / "list.csv"
    text = f'Name;Wallet\r\n"Zoë; Ltd"; {ONE} \r\n\r\nBob;"{OTHER}"\r\n'
    file.write_bytes(text.encode(encoding))
    assert "added 2 keys" in edit("import", file, "--column", "wallet").stdout
    assert "column 2 has the addresses" in edit("import", file).stderr
    file.write_bytes(f'["{ONE}", "{OTHER}"]'.encode(encoding))
    assert "2 already there" in edit("import", file).stdout

    file.write_bytes(f"{'0x' + '1' * 40}\r\n\r\n{ONE[:30]}\r\n".encode(encoding))
    assert "list.csv: line 3" in edit("import", file, expect=2).stderr
    assert listed(pipeline) == {ONE.lower(), OTHER.lower()}


def test_a_running_in_memory_table_sees_edits(pipeline, penstock, database):
    token = pipeline.all_transfers()[0].address
    run = pipeline.start(*watched(backend_type="InMemory", cache_refresh_debounce_ms=0))
    pipeline.catch_up(run)
    penstock("table", "add", pipeline.file, "list", token)
    pipeline.node.mine(200)
    pipeline.catch_up(run)
    expected = [t for t in pipeline.node.transfers(31, 230) if t.address == token]
    assert database.transfers("transfers") == expected != []


def test_the_table_must_be_named_unless_it_is_the_only_one(pipeline, penstock):
    sinks, transforms = watched()
    pipeline.write(sinks, {**transforms, "second": watchlist(backend_entity_name="b")})
    assert "has 2 dynamic tables" in penstock("table", "list", pipeline.file).stderr
    assert "did you mean 'list'" in penstock("table", "add", pipeline.file, "lists", ONE).stderr
    assert "does not exist" in penstock("table", "list", pipeline.file, "second").stderr
