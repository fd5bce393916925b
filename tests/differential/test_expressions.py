"""Penstock gives DataFusion's value and type, or both fail, or differences.py says why not."""

import itertools
from collections import Counter

import pytest
from differences import explanation
from engines import Answer, DataFusion, Failure, Penstock
from generator import Generator
from grammar import FORMS

EXPRESSIONS_PER_QUERY = 16


def agree(expected, actual):
    return expected == actual or (isinstance(expected, Failure) and isinstance(actual, Failure))


@pytest.fixture(scope="module")
def outcomes(pytestconfig, tmp_path_factory):
    """Penstock's outcome by case. One with an operand that differs would tell nothing new."""
    generator = Generator(pytestconfig.getoption("seed"), DataFusion())
    cases = generator.cases(pytestconfig.getoption("count"))
    penstock = Penstock(tmp_path_factory.mktemp("differential"))
    found = {}
    for _, level in itertools.groupby(sorted(cases, key=lambda c: c.depth), lambda c: c.depth):
        sound = [c for c in level if all(found.get(o) == o.expected for o in c.operands)]
        # Cases of one form tend to fail together, so grouping them spares the other groups.
        answered = sorted(
            (c for c in sound if isinstance(c.expected, Answer)), key=lambda c: c.form
        )
        for group in itertools.batched(answered, EXPRESSIONS_PER_QUERY):
            actual = penstock.evaluate([(case.sql, case.expected.type) for case in group])
            found.update(zip(group, actual, strict=True))
        for case in sound:
            if isinstance(case.expected, Failure):
                [found[case]] = penstock.evaluate([(case.sql, "")])
    return found


@pytest.mark.parametrize("topic", FORMS)
def test_agrees_with_datafusion(outcomes, topic):
    tally = Counter()
    unexplained = []
    for case, actual in outcomes.items():
        if case.topic != topic:
            continue
        if agree(case.expected, actual):
            tally["equal" if isinstance(actual, Answer) else "both fail"] += 1
        elif difference := explanation(case, actual):
            tally[difference.name] += 1
        else:
            unexplained.append(f"{case.sql}\n  DataFusion {case.expected}\n  Penstock   {actual}")
    print(dict(tally))
    if unexplained:
        pytest.fail("\n".join(unexplained), pytrace=False)


def test_most_expressions_give_equal_values(outcomes, pytestconfig):
    """Otherwise a broken setup, in which everything fails on both sides, would pass."""
    equal = sum(isinstance(got, Answer) and got == case.expected for case, got in outcomes.items())
    assert equal > 0.75 * pytestconfig.getoption("count")
