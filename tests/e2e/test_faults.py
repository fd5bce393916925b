"""About a minute of the fault test. `./dev faults` runs more."""

import json
import os
import random

import pytest

from devtools.faults.chain import Block, Event
from devtools.faults.hooks import Hooks
from devtools.faults.rig import Rig
from devtools.faults.rounds import FAULTS_PER_ROUND, Figures, run_round
from devtools.faults.tables import MODELLED
from devtools.receiver import Answer, Request

FIRST_SEED = int(os.environ.get("PENSTOCK_TEST_SEED", 1))


@pytest.mark.parametrize("seed", range(FIRST_SEED, FIRST_SEED + 3))
def test_every_table_equals_the_model(seed):
    run_round(seed, FAULTS_PER_ROUND, Figures())


@pytest.mark.all_only
def test_the_same_through_a_pooler():
    run_round(FIRST_SEED, FAULTS_PER_ROUND, Figures(), pooled=True)


def test_the_receiver_notices_a_lost_row_an_orphan_and_a_retraction_of_a_final_row():
    def problem(emit, *operations):
        receiver = Hooks({"hook": emit})
        rows = [{"id": id, "_gs_op": operation} for operation, id in operations]
        receiver.requests = [Request("POST", "/hook", {}, json.dumps(rows), answer=Answer())]
        with receiver:
            return receiver.problem("hook", [Block(transfers=[Event("a", "")])])

    assert problem(0, "ia", "ib", "db", "ia") == ""
    assert "missing" in problem(0, "ia", "da")
    assert "stray" in problem(0, "ia", "ib")
    assert "retraction" in problem("finalized", "ia", "ib", "db")


def test_the_comparison_notices_a_lost_doubled_changed_or_orphaned_row(penstock, database):
    penstock.secrets["DB"] = database.url
    rig = Rig(penstock, database.url, random.Random(1), list(MODELLED))
    assert rig.compare() == []

    damage = {
        "keyed": "DELETE FROM keyed WHERE id = (SELECT min(id) FROM keyed)",
        "keyless": "INSERT INTO keyless SELECT * FROM keyless LIMIT 1",
        "last_of_slot": "UPDATE last_of_slot SET amount = 7 WHERE slot < '1'",
        "watched_cached": "INSERT INTO watched_cached VALUES ('orphan')",
        "watched_uncached": "DELETE FROM watched_uncached",
        "tracked_keyless": "INSERT INTO tracked_keyless SELECT * FROM tracked_keyless LIMIT 1",
        "tracked_keyed": "UPDATE tracked_keyed SET direction = 'in'",
        "tracked_ends": "UPDATE tracked_ends SET n = n + 1",
        "joined": "UPDATE joined SET amount = 7",
    }
    for statement in damage.values():
        database.execute(statement)
    assert {problem.split(":")[0] for problem in rig.compare()} == set(damage)
