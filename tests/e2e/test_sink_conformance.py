"""What every sink that stores or sends rows must survive."""

import random
from contextlib import suppress

import destinations
import pytest
from pipelines import dataset, table

from devtools.waiting import PATIENCE_SECONDS

# No two rows share an id. A token's row is overwritten often, also long after it is final.
KEYS = {"every": "id", "newest": "address"}


class Trial:
    def __init__(self, pipeline, destination):
        self.pipeline, self.node = pipeline, pipeline.node
        self.destination, self.gate = destination, destination.gate
        self.run = None

    def start(self, others=None, **keys):
        sinks = {
            name: self.destination.sink(name) | {"from": "chain", "primary_key": key, **keys}
            for name, key in KEYS.items()
        }
        sources = {"chain": dataset(poll_interval="20ms")}
        self.run = self.pipeline.start(sinks | (others or {}), sources=sources)

    def expect_the_chain(self):
        transfers = self.pipeline.all_transfers()
        for name, key in KEYS.items():
            newest = {getattr(each, key): each for each in transfers}
            expected = sorted((each.id, each.amount) for each in newest.values())

            def contents(name=name, key=key):
                return self.destination.contents(name, key)

            with suppress(TimeoutError):
                self.run.wait_until(lambda expected=expected: contents() == expected)
            assert contents() == expected, self.run.stderr

    def withhold_a_reply(self, cause):
        self.gate.withhold_reply_to(self.destination.write)
        cause()
        assert self.gate.has_withheld.wait(PATIENCE_SECONDS), self.run.stderr


@pytest.fixture(
    params=[
        destinations.Postgres,
        pytest.param(destinations.ClickHouse, marks=pytest.mark.all_only),
        destinations.Webhook,
        destinations.Kafka,
    ]
)
def trial(request, pipeline, penstock, devnet):
    pipeline.node = devnet("--blocks=30", "--transfers-per-block=10", "--finality-depth=8")
    penstock.endpoints["matic"] = pipeline.node.url
    return Trial(pipeline, request.param(request, penstock))


def test_reorgs(trial):
    trial.start(parallelism=2)
    for depth in (1, 8, 3):
        trial.expect_the_chain()
        trial.pipeline.fork(depth)
    trial.expect_the_chain()


def test_a_reorg_while_stopped(trial):
    trial.start()
    trial.expect_the_chain()
    assert trial.run.terminate() == 0
    trial.pipeline.fork(5)
    trial.start(parallelism=3)
    trial.expect_the_chain()


def test_lost_replies_to_rows_and_to_an_undo(trial):
    trial.start()
    for cause in (trial.node.mine, lambda: trial.pipeline.fork(4)):
        trial.expect_the_chain()
        trial.withhold_a_reply(cause)
        trial.gate.cut()
    trial.expect_the_chain()


@pytest.mark.parametrize("during", ["rows", "an undo"])
def test_a_kill_before_the_reply_and_then_a_reorg(trial, during):
    trial.start()
    trial.expect_the_chain()
    trial.withhold_a_reply(trial.node.mine if during == "rows" else lambda: trial.pipeline.fork(4))
    trial.run.kill()
    trial.gate.cut()
    trial.pipeline.fork(2)
    trial.start()
    trial.expect_the_chain()


def test_kills_at_any_time(trial):
    dice = random.Random(1)
    for _ in range(6):
        trial.start(batch_size=20, parallelism=2)
        for _ in range(dice.randrange(4)):
            trial.node.mine(dice.randrange(1, 20))
            trial.destination.contents("every", "id")
        trial.run.kill()
        trial.pipeline.fork(dice.randrange(1, 6))
    trial.start(batch_size=20, parallelism=2)
    trial.expect_the_chain()


def test_an_outage_with_a_reorg_in_it(trial):
    trial.start()
    trial.expect_the_chain()
    trial.gate.close()
    trial.node.mine(3)
    trial.run.wait_for_log("trying again")
    trial.pipeline.fork(5)
    trial.gate.is_open = True
    trial.expect_the_chain()


def test_a_long_outage_does_not_hold_up_another_sink(trial, database):
    trial.pipeline.top_keys["resource_size"] = "xs"
    trial.start({"other": table("other", schema="beside")})
    trial.expect_the_chain()
    trial.gate.close()
    # More rows than a queue holds.
    while "is stuck" not in trial.run.stderr:
        trial.node.mine(2500)
        trial.pipeline.catch_up(trial.run, "beside")
    trial.pipeline.fork(5)
    trial.pipeline.catch_up(trial.run, "beside")
    trial.gate.is_open = True
    trial.expect_the_chain()
    assert database.transfers("beside.other") == trial.pipeline.all_transfers()
