"""What `validate` says of dynamic tables."""

import pytest
from pipelines import dataset, sql, table, watchlist

CHECKED = "SELECT id FROM chain WHERE dynamic_table_check('list', sender)"


@pytest.fixture
def validate(pipeline, penstock):
    def run(query=CHECKED, **nodes):
        nodes.setdefault("list", watchlist(sql="SELECT sender FROM chain"))
        sinks = {"out": table(source="kept"), "rest": table("rest", "other")}
        sources = {"chain": dataset(), "other": dataset()}
        file = pipeline.write(sinks, {**nodes, "kept": sql(query)}, sources)
        return penstock("validate", "--offline", file)

    return run


def pointed_at(result):
    """The text under the first report's caret."""
    source, caret = result.stderr.splitlines()[1:3]
    return "".join(
        c for c, mark in zip(source, caret.split(" hint")[0], strict=False) if mark in "^~"
    )


@pytest.mark.parametrize(
    ("query", "message", "place"),
    [
        (
            "SELECT a.sender FROM chain a JOIN other b ON a.id = b.id",
            "only a dynamic table",
            "other",
        ),
        ("SELECT max(sender) FROM chain", "aggregate 'max'", "max"),
        ("SELECT sender FROM chain GROUP BY sender", "GROUP BY is not", "GROUP"),
        ("SELECT sender, recipient FROM chain", "gives 2 columns", "recipient"),
        ("SELECT * FROM chain", "columns", "*"),
        ("SELECT block_number FROM chain", "keys are text", "block_number"),
        ("SELECT sender FROM chian", "did you mean 'chain'", "chian"),
        ("SELECT sender FROM other", "filled from 'other', but checked", "dynamic_table_check"),
        (
            "SELECT sender FROM chain UNION ALL SELECT sender FROM other",
            "'chain' and 'other'",
            "dyn",
        ),
        ("SELECT id FROM kept", "would depend on this check", "dynamic_table_check"),
        ("SELECT id FROM chain WHERE dynamic_table_check('list', id)", "would depend", "dynamic"),
    ],
)
def test_a_population_is_refused_with_its_place(validate, query, message, place):
    result = validate(list=watchlist(sql=query))
    assert result.returncode == 2
    assert message in result.stderr
    assert pointed_at(result).startswith(place)


def test_every_branch_of_a_union_is_judged_by_its_own_source(validate):
    assert validate(f"{CHECKED} UNION ALL SELECT id FROM other").returncode == 0
    assert validate(f"{CHECKED} UNION ALL {CHECKED.replace('chain', 'other')}").returncode == 2
    both = "(SELECT * FROM chain UNION ALL SELECT * FROM other) u"
    assert validate(CHECKED.replace("chain", both)).returncode == 2
    assert validate(CHECKED.replace("chain", both), list=watchlist()).returncode == 0


def test_tables_may_depend_on_each_other_but_not_in_a_circle(validate):
    def filled_if_in(other, name):
        query = f"SELECT sender FROM chain WHERE dynamic_table_check('{other}', id)"
        return watchlist(backend_entity_name=name, sql=query)

    second = watchlist(backend_entity_name="b", sql="SELECT id FROM chain")
    assert validate(list=filled_if_in("second", "a"), second=second).returncode == 0
    circle = validate(list=filled_if_in("second", "a"), second=filled_if_in("list", "b"))
    assert circle.stderr.count("would depend on this check") == 2


@pytest.mark.parametrize("form", ["NOT {}", "{} = false", "{} IS NOT TRUE", "NOT (id = '' OR {})"])
def test_a_negated_check_of_a_filled_table_needs_next_row(validate, form):
    query = "SELECT id FROM chain WHERE " + form.format("dynamic_table_check('list', sender)")
    result = validate(query)
    assert result.returncode == 0
    assert "visible_from: next_row" in result.stderr
    fixed = watchlist(sql="SELECT sender FROM chain", visible_from="next_row")
    assert validate(query, list=fixed).stderr == validate(query, list=watchlist()).stderr == ""
    assert validate().stderr == ""


def test_two_nodes_for_one_filled_table(validate):
    assert "UNION ALL" in validate(twin=watchlist(sql="SELECT id FROM chain")).stderr
    reader = validate(twin=watchlist())
    assert reader.returncode == 0
    assert "whenever it arrives" in reader.stderr


def test_keys_without_effect_warn(validate):
    result = validate(list=watchlist(cache_sync="poll", visible_from="next_row"))
    assert result.returncode == 0
    assert result.stderr.count("has no effect") == 2
