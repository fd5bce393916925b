"""What every sink that stores or sends rows must survive, and every transform before it."""

import json
import random
import shutil
from contextlib import suppress

import destinations
import pytest
from pipelines import dataset, sql, table

from devtools.waiting import PATIENCE_SECONDS

# No two rows share an id. A token's row is overwritten often, also long after it is final.
KEYS = {"every": "id", "newest": "address"}
NOTED = """SELECT id, address, amount,
                  CASE WHEN log_index % 3 = 1 THEN repeat('x', 3000) ELSE '' END AS note
           FROM chain WHERE block_number > 24"""


class Trial:
    def __init__(self, pipeline, destination):
        self.pipeline, self.node = pipeline, pipeline.node
        self.destination, self.gate = destination, destination.gate
        self.run = None
        self.transforms = {}
        self.transfers = pipeline.all_transfers

    def start(self, others=None, **keys):
        if "state_secret_name" in self.pipeline.top_keys:
            shutil.rmtree(self.pipeline.penstock.home / "state", ignore_errors=True)
        self.run = self.pipeline.penstock.start_pipeline(self.write(others, **keys))

    def write(self, others=None, **keys):
        if hasattr(self.destination, "transform"):
            self.transforms["through"] = self.destination.transform(keys.get("from", "chain"))
            keys["from"] = "through"
        sinks = {
            name: self.destination.sink(name) | {"from": "chain", "primary_key": key, **keys}
            for name, key in KEYS.items()
        }
        sources = {"chain": dataset(poll_interval="20ms")}
        return self.pipeline.write(sinks | (others or {}), self.transforms, sources)

    def expect_the_chain(self):
        transfers = self.transfers()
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


class Picky:
    """A trial whose destination rejects a third of the rows, until it is mended."""

    def __init__(self, trial):
        self.trial = trial
        self.keys = {"from": "noted", "on_error": "dead_letter", "parallelism": 2}
        trial.transforms = {"noted": sql(NOTED)}
        trial.transfers = lambda: [each for each in self.all() if each.log_index % 3 != 1]
        for name, key in KEYS.items():
            limits = trial.destination.refuse_notes(name, key)
        self.limits = limits

    def all(self):
        return [each for each in self.trial.pipeline.all_transfers() if each.block_number > 24]

    def start(self):
        self.trial.start(**self.keys, **self.limits)

    def letters(self, name):
        listed = self.command("dead-letters", name, "--json").stdout.splitlines()
        return sorted(json.loads(line)["row"]["id"] for line in listed)

    def expect_letters(self):
        self.trial.expect_the_chain()
        bad = sorted(each.id for each in self.all() if each.log_index % 3 == 1)
        for name in KEYS:
            self.trial.run.wait_until(lambda name=name: self.letters(name) == bad)

    def mend(self):
        """Leaves the pipeline stopped."""
        assert self.trial.run.terminate() == 0
        for name in KEYS:
            self.trial.destination.take_notes(name)
        self.limits = {}
        self.trial.write(**self.keys)
        self.trial.transfers = self.all

    def command(self, verb, *arguments, expect=0):
        pipeline = self.trial.pipeline
        result = pipeline.penstock(verb, pipeline.file, *arguments)
        assert result.returncode == expect, result.stdout + result.stderr
        return result

    def fork(self, depth):
        """Returns once the pipeline has followed it."""
        self.trial.pipeline.fork(depth)
        newest = {each.id for each in self.all() if each.block_number == self.trial.node.head()}
        for name, key in KEYS.items():
            self.trial.run.wait_until(
                lambda name=name, key=key: (
                    newest & {id for id, _ in self.trial.destination.contents(name, key)}
                )
            )


@pytest.fixture(
    params=[
        destinations.Postgres,
        pytest.param(destinations.ClickHouse, marks=pytest.mark.all_only),
        destinations.Webhook,
        destinations.WebhookWithoutDisk,
        destinations.Kafka,
        pytest.param(destinations.KafkaWithAvro, marks=pytest.mark.all_only),
        destinations.S3,
        destinations.BehindScript,
        destinations.BehindHandler,
        pytest.param(destinations.BehindThrottle, marks=pytest.mark.all_only),
    ]
)
def trial(request, pipeline, penstock, devnet):
    pipeline.node = devnet("--blocks=30", "--transfers-per-block=10", "--finality-depth=8")
    penstock.endpoints["matic"] = pipeline.node.url
    return Trial(pipeline, request.param(request, penstock))


@pytest.mark.parametrize("is_running", [True, False])
def test_dead_letters_are_replayed_and_then_undone(trial, is_running):
    picky = Picky(trial)
    picky.start()
    picky.expect_letters()
    trial.run.kill()
    trial.pipeline.fork(3)
    picky.start()
    picky.expect_letters()
    assert "rejected again" in picky.command("replay", "every", expect=1).stdout

    picky.mend()
    if is_running:
        picky.start()
    picky.command("replay")
    assert picky.letters("every") == []
    if not is_running:
        picky.start()
    trial.expect_the_chain()
    # A letter that only an orphan had overtaken is its key's newest row again.
    picky.fork(4)
    picky.command("replay")
    trial.expect_the_chain()


def test_a_replay_is_killed_before_the_reply_and_then_a_reorg(trial, penstock):
    picky = Picky(trial)
    picky.start()
    picky.expect_letters()
    picky.mend()

    # In Postgres, the first COMMIT would be that of a read.
    is_postgres = isinstance(trial.destination, destinations.Postgres)
    trial.gate.withhold_reply_to(rb"wrote_rows = true" if is_postgres else trial.destination.write)
    replay = penstock.start("replay", trial.pipeline.file, "every")
    assert trial.gate.has_withheld.wait(PATIENCE_SECONDS), replay.stderr
    replay.kill()
    trial.gate.cut()
    picky.start()
    picky.fork(7)
    picky.command("replay")
    trial.expect_the_chain()


def test_an_outage_makes_no_dead_letter(trial):
    trial.start(on_error="dead_letter")
    trial.expect_the_chain()
    trial.gate.close()
    trial.node.mine(3)
    trial.run.wait_for_log("trying again")
    trial.gate.is_open = True
    trial.expect_the_chain()
    assert (
        trial.pipeline.penstock("dead-letters", trial.pipeline.file).stdout == "no dead letters\n"
    )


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
