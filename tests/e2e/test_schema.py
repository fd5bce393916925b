import copy
import json

import pytest
from jsonschema import Draft7Validator
from manual import complete_pipelines, read_yaml
from pipelines import dataset, sql, table, watchlist

from devtools.penstock import ROOT, Penstock

PIPELINE = {
    "name": "test",
    "sources": {
        "chain": dataset(),
        "csv": {
            "type": "file",
            "path": str(ROOT / "examples" / "payouts.csv"),
            "format": "csv",
            "mode": {"type": "bounded"},
        },
    },
    "transforms": {
        "list": watchlist(),
        "kept": sql("SELECT id FROM chain WHERE dynamic_table_check('list', address)"),
    },
    "sinks": {"out": table(source="kept"), "shown": {"type": "print", "from": "csv"}},
}
ABSENT = object()


@pytest.fixture(scope="module")
def schema():
    with Penstock() as penstock:
        document = json.loads(penstock("schema").stdout)
    Draft7Validator.check_schema(document)
    return Draft7Validator(document)


@pytest.mark.parametrize("label", complete_pipelines())
def test_examples_and_the_manual_pass(schema, label):
    schema.validate(read_yaml(complete_pipelines()[label]))


@pytest.mark.parametrize("template", ["wallet", "token", "factory"])
def test_templates_pass(schema, penstock, template):
    schema.validate(read_yaml(penstock("init", template, "-").stdout))


@pytest.mark.parametrize(
    ("path", "good", "bad"),
    [
        ("name", ["a-1", 12], [ABSENT, None, ["a"]]),
        ("nmae", [ABSENT], ["x"]),
        ("job", [False, "FALSE", None, "${JOB:-false}"], ["no", 0]),
        ("resource_size", ["xs", "XXL", "${SIZE:-m}"], ["xxxl", 1]),
        ("sinks", [], [ABSENT, {}, [], {"out": "postgres"}]),
        ("sources.chain.type", [], [ABSENT, "hybrid", "postgres"]),
        ("sources.chain.start_at", [5, "latest"], [" ", {}]),
        ("sources.chain.start_block", [5], []),
        ("sources.chain.pushdown", [True, False, "static"], ["sometimes"]),
        ("sources.chain.poll_interval", ["1m 30s", "1.5s"], [5, "5", "soon"]),
        ("sources.chain.fetch_parallelism", [1, 32, "8", "${N:-4}"], [0, 33, 1.5, "many"]),
        ("sources.chain.table", [], ["of a sink"]),
        ("sources.csv.mode.type", ["continuous"], [ABSENT, "endless"]),
        ("sources.csv.mode.pol_interval", [], ["1s"]),
        ("transforms.kept.type", [ABSENT], []),
        ("transforms.list.type", [], [ABSENT]),
        ("transforms.kept.primary_key", [], [ABSENT, ["id"]]),
        ("transforms.kept.description", ["a stray only warns"], []),
        ("transforms.list.visible_from", ["next_row", "NextRow"], ["next"]),
        ("transforms.list.backend_type", ["postgres", "in_memory"], [ABSENT, "Redis"]),
        ("sinks.out.update_where", [None], ["id"]),
        ("sinks.out.from", [], [ABSENT]),
        ("sinks.shown.sample_every", [1, 10], [0]),
    ],
)
def test_the_schema_agrees_with_the_parser(schema, penstock, path, good, bad):
    *parents, key = path.split(".")
    for value, is_valid in [(each, True) for each in good] + [(each, False) for each in bad]:
        document = place = copy.deepcopy(PIPELINE)
        for parent in parents:
            place = place[parent]
        place[key] = value
        if value is ABSENT:
            del place[key]
        file = penstock.home / "pipeline.yaml"
        file.write_text(json.dumps(document))
        result = penstock("validate", "--offline", file)
        assert (result.returncode == 0) == is_valid, (value, result.stderr)
        assert schema.is_valid(document) == is_valid, value


def test_the_reference_of_keys_is_current(penstock):
    page = (ROOT / "docs" / "keys.md").read_text()
    remedy = "run: build/penstock schema --markdown > docs/keys.md"
    assert penstock("schema", "--markdown").stdout == page, remedy
    assert "| `on_error` | `stop`, `dead_letter` | stop | What happens to" in page
