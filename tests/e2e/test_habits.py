"""With default settings, no row is lost to a node's habits; where none can be had, it says why."""

import functools
import os
import random
from collections import Counter

import pytest
from pipelines import Pipeline, dataset, table

from devtools.database import Database
from devtools.datasets import canonical_tables, stored_table
from devtools.faults.habits import SHAPING, lasting_habits, name_of, passing_habits
from devtools.node import TRANSFER_TOPIC, Devnet
from devtools.penstock import ROOT, Penstock
from devtools.provider import Provider
from devtools.receiver import Receiver

FIRST_SEED = int(os.environ.get("PENSTOCK_TEST_SEED", 1))
OUT = {"out": table(primary_key="id")}
HISTORY = 300
BLOCKS_PER_DAY = 43_200


@pytest.fixture
def database(database, postgres):
    """Dropped at once, since so many take a minute to delete once they have reached the disk."""
    yield database
    Database(postgres.url).execute(f"DROP DATABASE {database.url.split('/')[-1]} WITH (FORCE)")


def chain_flags(blocks, transfers, *habits):
    flags = [f"--blocks={blocks}", f"--transfers-per-block={transfers}"]
    return flags + [f"--habit={habit}" for habit in habits]


def log_ids(node, **conditions):
    logs = node.call("eth_getLogs", {"fromBlock": "0x0", **conditions})
    return [f"log_{log['blockHash']}_{int(log['logIndex'], 16)}" for log in logs]


def stored_ids(database):
    query = "SELECT id FROM transfers ORDER BY block_number, log_index"
    return [id for (id,) in database.rows(query)]


def dense(transfers):
    """Rows in nearly every block."""
    return {each.sender for each in transfers[::2]}


def sparse(transfers):
    """A row in every thirtieth block, and in two of the newest."""
    uses = Counter(wallet for each in transfers for wallet in (each.sender, each.recipient))
    recipients = {}
    for each in transfers:
        recipients.setdefault(each.block_number, []).append(each.recipient)
    blocks = list(recipients.values())
    return {min(block, key=uses.get) for block in [*blocks[10::30], blocks[-4], blocks[-2]]}


def move_on(node):
    node.reorg(2)
    return node.mine(6)


@functools.cache
def final_transfers(seed, *shaping_habits):
    """The model, from a twin of the node, so that a list can name wallets of blocks to come."""
    with Penstock() as penstock:
        twin = Devnet(penstock, f"--seed={seed}", *chain_flags(HISTORY, 4, *shaping_habits))
        return twin.transfers(0, move_on(twin))


@pytest.fixture
def track_wallets(penstock, database, devnet):
    """Runs the example through history, a reorg and new blocks, and checks its table."""

    def track(habits, choose_wallets, seed=1):
        transfers = final_transfers(seed, *(each for each in habits if name_of(each) in SHAPING))
        wallets = choose_wallets(transfers)
        node = devnet(f"--seed={seed}", *chain_flags(HISTORY, 4, *habits))
        penstock.secrets["DATABASE"] = database.url
        penstock.endpoints["ethereum"] = node.url
        example = (ROOT / "examples" / "wallet-tracker.yaml").read_text()
        file = penstock.home / "wallet-tracker.yaml"
        file.write_text(example.replace("start_at: latest", "start_at: earliest"))
        assert penstock("table", "add", file, "watchlist", *wallets).returncode == 0

        run = penstock.start_pipeline(file)
        database.wait_for_block(node.head(), run, "wallet-tracker", "transfers")
        database.wait_for_block(move_on(node), run, "wallet-tracker", "transfers")
        expected = [each for each in transfers if {each.sender, each.recipient} & wallets]
        assert database.transfers("wallet_transfers") == expected, run.stderr

    return track


# A hole in history is only sampled, so a sparse list may miss it; one in new blocks may not.
FOR_BOTH_LISTS = [
    "silent-range=20",
    "late-logs=600ms",
    f"log-hole={HISTORY + 1}-{HISTORY + 5}",
    f"filtered-hole={HISTORY + 1}-{HISTORY + 5}",
    "lagging-logs=150",
    "ignore-block-hash",
    "null-lists",
    "restart-log-index",
    "full-blooms",
    f"full-blooms log-hole={HISTORY + 1}-{HISTORY + 5}",
]
FOR_A_DENSE_LIST = [
    "cut-logs=100",
    "cut-logs=3",
    "stream-status=100",
    "log-hole=100-199",
    "filtered-hole=100-199",
    "no-batches",
    "no-get-logs",
    "no-block-receipts",
    "no-get-logs no-block-receipts",
    "rate-limit=500ms",
    "repeated-transaction",
    "xdc-addresses",
    "stuck-finality=0",
    "drop-orphans",
    "skip-heights=7",
    "null-rounds=2",
    "system-logs",
    "listed-system-logs",
    "null-topics",
]


@pytest.mark.parametrize(
    ("habits", "wallets"),
    [(habits, dense) for habits in FOR_BOTH_LISTS + FOR_A_DENSE_LIST]
    + [(habits, sparse) for habits in FOR_BOTH_LISTS],
)
def test_the_wallet_tracker_is_right_under_each_habit(track_wallets, habits, wallets):
    track_wallets(habits.split(), wallets)


@pytest.mark.parametrize("seed", range(FIRST_SEED, FIRST_SEED + 6))
def test_the_wallet_tracker_is_right_under_a_random_mix(track_wallets, seed):
    chance = random.Random(seed)
    habits = lasting_habits(chance) + passing_habits(chance, HISTORY)
    print("habits:", *habits)
    track_wallets(habits, [dense, sparse][seed % 2], seed)


@pytest.mark.parametrize(
    ("blocks", "transfers", "habit"),
    [
        (300, 10, "cut-logs=1000"),
        (1, 1200, "cut-logs=1000"),
        (1, 10_100, "cut-logs=10000"),
        (2500, 1, "silent-range=500"),
        (1000, 1, "log-hole=400-499"),
        (1000, 1, "lagging-logs=600"),
    ],
)
def test_a_job_gets_every_transfer(penstock, database, devnet, blocks, transfers, habit):
    node = devnet(*chain_flags(blocks, transfers, habit), "--max-logs=20000")
    pipeline = Pipeline(penstock, database, node)
    pipeline.run_job(OUT)
    assert database.transfers("transfers") == pipeline.all_transfers()


@pytest.mark.parametrize(
    ("habits", "source"),
    [
        ("pruned=300", dataset()),
        ("pruned-bodies=300", dataset()),
        ("pruned-bodies=300", dataset("matic.raw_logs")),
        ("pruned-bodies=300", dataset(verify="receipts")),
        ("pruned=300 no-block-receipts", dataset(verify="receipts")),
    ],
    ids=["transfers", "no bodies", "raw_logs", "receipts", "null receipts"],
)
def test_pruned_history_stops_a_job_until_an_endpoint_has_it(
    penstock, database, devnet, habits, source
):
    node, whole = devnet(*chain_flags(500, 1, *habits.split())), devnet(*chain_flags(500, 1))
    pipeline = Pipeline(penstock, database, node)

    stopped = pipeline.run_job(OUT, sources={"chain": source}, expect=1)
    assert "pruned" in stopped.stderr
    assert "lags" not in stopped.stderr
    if database.value("SELECT to_regclass('_penstock_positions')"):
        assert database.position("test", "chain") < 1

    penstock.endpoints["matic"] = f"{node.url},{whole.url}"
    pipeline.run_job(OUT, sources={"chain": source})
    is_raw = source["dataset_name"] == "matic.raw_logs"
    expected = log_ids(whole) if is_raw else [each.id for each in whole.transfers(0, 500)]
    assert stored_ids(database) == expected


@pytest.mark.parametrize("habit", ["system-logs", "listed-system-logs"])
def test_verifying_keeps_the_logs_of_system_transactions(penstock, database, devnet, habit):
    pipeline = Pipeline(penstock, database, devnet(*chain_flags(100, 2, habit)))
    pipeline.run_job(OUT, sources={"chain": dataset(verify="receipts")})
    assert database.transfers("transfers") == pipeline.all_transfers()


@pytest.mark.parametrize(
    ("name", "habit"),
    [
        ("raw_blocks", "xdc-addresses"),
        ("raw_blocks", "skip-heights=7"),
        ("raw_blocks", "null-rounds=7"),
        ("raw_transactions", "xdc-addresses"),
        ("raw_transactions", "null-rounds=7"),
        ("raw_transactions", "repeated-transaction"),
        ("raw_logs", "null-topics"),
        ("raw_logs", "restart-log-index"),
    ],
)
def test_raw_datasets_read_odd_chains(penstock, database, devnet, name, habit):
    node = devnet(*chain_flags(80, 2, habit))
    Pipeline(penstock, database, node).run_job(
        {"out": table(name)}, sources={"chain": dataset(f"matic.{name}")}
    )
    assert stored_table(database, name) == canonical_tables(node)[name]


def test_a_reorg_is_undone_though_the_head_was_called_final(penstock, database, devnet):
    pipeline = Pipeline(penstock, database, devnet(*chain_flags(100, 2), "--finality-depth=0"))
    run = pipeline.start(OUT)
    pipeline.catch_up(run)
    pipeline.fork(2)
    pipeline.catch_up(run)
    assert database.transfers("transfers") == pipeline.all_transfers()


def test_a_chain_replaced_while_stopped_is_not_taken_for_a_reorg(penstock, database, devnet):
    pipeline = Pipeline(penstock, database, devnet(*chain_flags(200, 1)))
    pipeline.run_job(OUT)
    penstock.endpoints["matic"] = devnet(*chain_flags(300, 1), "--seed=2").url

    assert "was final" in pipeline.run_job(OUT, expect=1).stderr
    assert database.transfers("transfers") == pipeline.all_transfers()
    assert database.position("test", "chain") == 200


def test_blocks_reverted_while_stopped_are_undone(pipeline, database):
    pipeline.run_job(OUT)
    pipeline.node.revert(3)
    survivors = pipeline.all_transfers()

    run = pipeline.start(OUT)
    run.wait_until(lambda: database.transfers("transfers") == survivors, "the undo")
    pipeline.node.mine(5)
    pipeline.catch_up(run)
    assert database.transfers("transfers") == pipeline.all_transfers()
    assert "empty" not in run.stderr
    assert "--clear-state" not in run.stderr


def test_a_webhook_hears_only_of_the_orphan_that_the_node_has_dropped(penstock, database, devnet):
    node = devnet(*chain_flags(100, 1, "drop-orphans"))
    pipeline, receiver = Pipeline(penstock, database, node), penstock.enter(Receiver())
    sinks = {"hook": {"type": "webhook", "from": "chain", "url": receiver.url}}
    pipeline.run_job(sinks)
    [orphan] = node.transfers(100, 100)
    node.reorg(1)
    [successor] = node.transfers(100, 100)

    pipeline.run_job(sinks)
    sent = [(row["_gs_op"], row["id"]) for row in receiver.rows[100:]]
    assert sent == [("d", orphan.id), ("i", successor.id)]


def test_old_blocks_are_history_though_finality_is_stuck(penstock, database, devnet):
    head, most_calls = 1_000_000, 10_000  # The newest hour's 1,800 blocks may be read singly.
    node = devnet(*chain_flags(head, 1, "stuck-finality=0"))
    wallet = max(node.transfers(1, 20), key=lambda each: each.recipient).recipient
    provider = penstock.enter(Provider(node))
    pipeline = Pipeline(penstock, database, provider)

    run = pipeline.start(OUT, sources={"chain": dataset(filter=f"recipient = '{wallet}'")})
    run.wait_until(
        lambda: provider.calls.total() > most_calls or database.position("test", "chain") == head
    )
    assert provider.calls.total() <= most_calls
    topics = [TRANSFER_TOPIC, None, f"0x{wallet[2:]:0>64}"]
    collectibles = set(log_ids(node, topics=[*topics, None]))
    expected = [id for id in log_ids(node, topics=topics) if id not in collectibles]
    assert stored_ids(database) == expected
    query = "SELECT count(*) FROM _penstock_journal WHERE unit < %s"
    assert database.value(query, head - 2 * BLOCKS_PER_DAY) == 0


@pytest.mark.parametrize(("prefix", "chain_id"), [("polygon", 137), ("eth", 1), ("bnb", 56)])
def test_a_common_name_of_a_chain_is_held_to_its_id(penstock, database, devnet, prefix, chain_id):
    right = devnet(*chain_flags(5, 1), f"--chain-id={chain_id}")
    base = devnet(*chain_flags(5, 1), "--chain-id=8453", "--seed=2")
    pipeline = Pipeline(penstock, database, right)
    sources = {"chain": dataset(f"{prefix}.erc20_transfers")}

    penstock.endpoints[prefix] = base.url
    assert "chain id 8453" in pipeline.run_job(OUT, sources=sources, expect=1).stderr
    penstock.endpoints[prefix] = right.url
    pipeline.run_job(OUT, sources=sources)
    assert database.transfers("transfers") == pipeline.all_transfers()


def test_a_private_name_may_stand_for_a_known_chain(penstock, database, devnet):
    pipeline = Pipeline(penstock, database, devnet(*chain_flags(5, 1), "--chain-id=8453"))
    penstock.endpoints["ours"] = pipeline.node.url
    pipeline.run_job(OUT, sources={"chain": dataset("ours.erc20_transfers")})
    assert database.transfers("transfers") == pipeline.all_transfers()


@pytest.mark.parametrize("flag", ["--habit=rate-limit=1h", "--chain-id=8453"])
def test_a_key_in_the_hosts_name_is_never_shown(penstock, database, devnet, flag):
    key = "5f0c9a7e41d2b83c6e19f4a07d35b8c2"
    node = devnet("--blocks=5", flag)
    file = Pipeline(penstock, database, node).write(OUT)
    # libcurl itself resolves names under localhost to the loopback address.
    penstock.endpoints["matic"] = node.url.replace("127.0.0.1", f"{key}.eth.rpc.localhost")

    run = penstock.start("run", file, env={"no_proxy": "localhost"})
    run.wait_for_log("rpc.localhost")
    run.kill()
    assert key not in run.stdout + run.stderr


def test_a_start_ahead_of_a_growing_chain_is_not_called_lag(pipeline, database):
    node = pipeline.node
    start = node.head() + 15
    keys = {"poll_interval": "20ms", "health_check_interval": "50ms"}
    run = pipeline.start(OUT, sources={"chain": dataset(start_at=start, **keys)})
    # A block for each look, so that several health checks find the chain short of the start.
    run.wait_until(lambda: node.mine() > start)
    pipeline.catch_up(run)

    assert database.transfers("transfers") == node.transfers(start, node.head())
    assert "lags" not in run.stderr
