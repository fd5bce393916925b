"""Variables in a pipeline's values, and files as people write and paste them."""

import json

import pytest
from pipelines import dataset, table

FILE = """\
name: demo
job: true
sources:
  rows:
    type: file
    path: rows.csv
    format: csv
    mode: {type: bounded}
transforms:
  kept:
    type: sql
    primary_key: id
    sql: |
      SELECT id, label
      FROM rows WHERE id > 1
sinks:
  out:
    type: print
    from: kept
"""
ROW = {"id": 2, "label": "O'Brien", "_gs_op": "i"}


@pytest.fixture
def run(penstock):
    (penstock.home / "rows.csv").write_text("id,label\n1,a\n2,O'Brien\n")

    def run_edited(*changes, text=FILE, **variables):
        for old, new in changes:
            assert old in text
            text = text.replace(old, new)
        (penstock.home / "p.yaml").write_text(text)
        return penstock("run", penstock.home / "p.yaml", env=variables)

    return run_edited


def printed(result):
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_one_file_serves_two_environments(pipeline, penstock, database):
    source = dataset(filter="address = '${WANTED_TOKEN}'", end_block="${LAST:-}")
    sink = table("${WANTED_TABLE}", batch_size="${ROWS:-100}")
    pipeline.top_keys = {"name": "to-${WANTED_TABLE}", "job": "${JOB:-true}"}
    file = pipeline.write({"out": sink}, sources={"chain": source})
    transfers = pipeline.all_transfers()
    tokens = sorted({each.address for each in transfers})
    for name, token, last in (("staging", tokens[0], "20"), ("production", tokens[1], "")):
        variables = {"WANTED_TABLE": name, "WANTED_TOKEN": token, "LAST": last}
        result = penstock("run", file, env=variables)
        assert result.returncode == 0, result.stderr
        wanted = [t for t in transfers if t.address == token and t.block_number <= int(last or 99)]
        assert database.transfers(name) == wanted != []

    unset = penstock("run", file)
    assert unset.returncode == 2
    assert "the variable WANTED_TOKEN is not set" in unset.stderr
    assert "3 errors" in unset.stderr


def test_a_value_stays_a_value(run):
    where = ("id > 1", "label = '${WHO}' AND id IN (${IDS})")
    assert printed(run(where, WHO="O'Brien", IDS="1, 2")) == [ROW]
    assert printed(run(where, WHO="x' OR 'a' = 'a", IDS="1, 2")) == []
    odd = "a: [b]\n  # *c ${D}"
    column = ("id, label", "id, '${ODD} $${ODD}' AS label")
    assert printed(run(column, ODD=odd)) == [ROW | {"label": odd + " ${ODD}"}]


def test_mistakes_are_shown_where_the_file_has_them(run):
    both = ("id > 1", "${CONDITION} AND labl = 'a'")
    assert "p.yaml:15:40: error: unknown column 'labl'" in run(both, CONDITION="id > 1").stderr
    inside = run(("id > 1", "${CONDITION}"), CONDITION="id > 1 AND wrong").stderr
    assert "p.yaml:15:23: error: unknown column 'wrong'" in inside
    assert "needs them" in run(("{type: bounded}", "{type: ${MODE}}"), MODE="bounded").stderr


def test_a_copy_from_a_web_page_runs(run):
    text = FILE.replace("  ", "\u00a0 ").replace("name: ", "name:\u00a0")
    label = ("id, label", "id, 'a:\u00a0b' AS label")
    result = run(label, ("print", "Print"), text=text)
    assert printed(result) == [ROW | {"label": "a:\u00a0b"}]


def test_goldskys_spellings_are_accepted(run):
    result = run(
        ("    type: sql\n", "    display_name: Kept\n"),
        ("    type: file\n", "    type: file\n    display_name: Rows\n"),
        ("job:", "version: 1\napiVersion: 3\njob:"),
    )
    assert printed(result) == [ROW]
    untyped = run(("    type: sql\n", "    backend_type: Postgres\n"))
    assert "add 'type: dynamic_table'" in untyped.stderr


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("```yaml\n", "```"),
        ("My pipeline\n\n```yaml\n", "```\n"),
        ("Here it is: é\n~~~\n", "~~~\n\nRun it with `penstock run`.\n"),
    ],
)
def test_a_pipeline_in_a_markdown_fence_runs(run, before, after):
    assert printed(run(text=before + FILE + after)) == [ROW]
    line = before.count("\n") + 14
    assert f"p.yaml:{line}:18:" in run(("id, label", "id, labl"), text=before + FILE + after).stderr


def test_a_fence_is_named_where_the_pipeline_is_in_doubt(run):
    for text in (
        f"Title\n```yaml\n{FILE}",
        f"Title\n```yaml\n{FILE}```\nresource_size: m\n",
        f"Title\n```yaml\n{FILE}```\n```yaml\n{FILE}```\n",
    ):
        assert "Markdown fence" in run(text=text).stderr
    assert printed(run(("job:", "description: |\n  ```\n  x\n  ```\njob:"))) == [ROW]
