"""A block is paid for once, and what the cache gives is what the node would."""

import json
import os
import random
import signal
from collections import Counter

import pytest
from contracts import Editor, refuse
from histories import Tracker
from pipelines import Pipeline, dataset, ids_of, sql, table
from watchlists import factory

from devtools.node import Devnet
from devtools.provider import Provider

CHAIN = ("--blocks=300", "--transfers-per-block=4")
LAST = 200  # Final.
ASKING_WHERE_THE_CHAIN_IS = {"eth_chainId", "eth_getBlockByNumber"}
SEED = int(os.environ.get("PENSTOCK_TEST_SEED", 1))


class Reader:
    """Prints a dataset's rows from the start, through a proxy that counts each run's calls."""

    def __init__(self, penstock, node):
        self.penstock = penstock
        self.folder = penstock.home / "cache" / "chains"
        self.proxy = penstock.enter(Provider(node))
        penstock.endpoints["matic"] = self.proxy.url
        self._files = 0

    @property
    def node(self):
        return self.proxy.upstream

    def start(self, name="erc20_transfers", where="true", select="*", env=None, **keys):
        self._files += 1
        document = {
            "name": f"reader-{self._files}",
            "job": True,
            "sources": {"chain": dataset(f"matic.{name}", **{"end_block": LAST} | keys)},
            "transforms": {"kept": sql(f"SELECT {select} FROM chain WHERE {where}")},
            "sinks": {"out": {"type": "print", "from": "kept"}},
        }
        file = self.penstock.home / f"{self._files}.yaml"
        file.write_text(json.dumps(document))
        return self.penstock.start("run", file, env=env)

    def rows_of(self, run):
        assert run.wait() == 0, run.stderr
        self.log = run.stderr
        return [json.loads(line) for line in run.stdout.splitlines()]

    def rows(self, *arguments, **keys):
        self.proxy.calls.clear()
        self.proxy.reads.clear()
        return self.rows_of(self.start(*arguments, **keys))

    def ids(self, *arguments, **keys):
        return [row["id"] for row in self.rows(*arguments, **keys)]

    def true_ids(self, first=0, last=LAST):
        return ids_of(self.node.transfers(first, last))

    def has_paid(self):
        """For more than the head, a trial of its traces, and the hashes that vouch for entries."""
        calls = self.proxy.calls - Counter(["debug_traceBlockByHash"])
        return bool(calls.keys() - ASKING_WHERE_THE_CHAIN_IS) or calls.total() > 20

    def blocks_read(self):
        spans = ((int(one["fromBlock"], 16), int(one["toBlock"], 16)) for one in self.proxy.reads)
        return {block for first, last in spans for block in range(first, last + 1)}

    def entries(self):
        return sorted(self.folder.glob("*/**/*-*-*-*"))

    def shown(self, env=None):
        return json.loads(self.penstock("cache", "--json", env=env).stdout)


@pytest.fixture
def reader(penstock, devnet):
    return Reader(penstock, devnet(*CHAIN, "--erc1155"))


def busiest(reader, column, count):
    counts = Counter(getattr(each, column) for each in reader.node.transfers(0, LAST))
    return [value for value, _ in counts.most_common(count)]


@pytest.mark.parametrize(
    "name",
    [
        "raw_logs",
        "erc20_transfers",
        "erc721_transfers",
        "erc1155_transfers",
        "raw_blocks",
        "raw_transactions",
        "raw_traces",
        "native_transfers",
        "balances",
    ],
)
def test_a_dataset_is_paid_for_once(reader, name):
    rows = reader.rows(name, end_block=80)
    assert rows
    assert reader.has_paid()
    assert reader.rows(name, end_block=80) == rows
    assert not reader.has_paid()
    part = [row for row in rows if 21 <= row.get("block_number", row.get("number")) <= 57]
    assert reader.rows(name, start_at=21, end_block=57) == part
    assert not reader.has_paid()


def test_a_wider_filter_serves_a_narrower_one_and_never_the_reverse(reader):
    a, b, c = busiest(reader, "sender", 3)
    transfers = reader.node.transfers(0, LAST)

    def pays_for(where, keeps):
        assert reader.ids(where=where) == ids_of(filter(keeps, transfers))
        return reader.has_paid()

    assert pays_for(f"sender IN ('{a}', '{b}')", lambda t: t.sender in (a, b))
    assert not pays_for(f"sender = '{b}'", lambda t: t.sender == b)
    token = next(each.address for each in transfers if each.sender == a)
    assert not pays_for(
        f"sender = '{a}' AND address = '{token}'", lambda t: (t.sender, t.address) == (a, token)
    )
    assert pays_for(f"sender IN ('{a}', '{c}')", lambda t: t.sender in (a, c))
    assert pays_for(f"recipient = '{a}'", lambda t: t.recipient == a)
    assert pays_for(
        f"sender = '{a}' OR block_number > 150", lambda t: t.sender == a or t.block_number > 150
    )
    assert pays_for("true", lambda _: True)
    assert not pays_for(f"recipient = '{c}'", lambda t: t.recipient == c)


def test_raw_logs_serve_the_tables_that_are_made_of_them_but_not_the_reverse(reader):
    reader.rows("erc20_transfers")
    tokens = reader.rows("erc721_transfers", env={"PENSTOCK_CACHE_SIZE": "0"})
    assert reader.rows("erc721_transfers") == tokens  # They have the same first topic.
    reader.rows("raw_logs")
    assert reader.has_paid()
    items = reader.rows("erc1155_transfers")
    assert not reader.has_paid()
    assert items == reader.rows("erc1155_transfers", env={"PENSTOCK_CACHE_SIZE": "0"})


def test_native_transfers_of_one_kind_do_not_stand_for_all(reader):
    everything = reader.rows("native_transfers", end_block=40, env={"PENSTOCK_CACHE_SIZE": "0"})
    fees = reader.rows("native_transfers", "kind = 'fee'", end_block=40)
    assert fees == [row for row in everything if row["kind"] == "fee"]
    assert reader.rows("native_transfers", end_block=40) == everything
    inner = reader.rows("native_transfers", "kind = 'internal'", end_block=40)
    assert inner == [row for row in everything if row["kind"] == "internal"]
    assert not reader.has_paid()


def test_a_range_without_rows_is_remembered(reader):
    nobody = f"sender = '0x{'ab' * 20}'"
    assert reader.rows(where=nobody) == []
    assert reader.has_paid()
    assert reader.rows(where=nobody) == []
    assert not reader.has_paid()


def test_only_the_gaps_are_fetched(reader):
    reader.rows(start_at=30, end_block=70)
    reader.rows(start_at=120, end_block=150)
    assert reader.ids() == reader.true_ids()
    assert reader.blocks_read() == {*range(30), *range(71, 120), *range(151, LAST + 1)}


def test_contract_reads_are_paid_for_once(reader):
    select = "id, eth_call(address, 'balanceOf(address)(uint256)', recipient) AS balance"
    rows = reader.rows(select=select, end_block=40)
    assert reader.proxy.calls["eth_call"]
    assert any(row["balance"] for row in rows)
    assert reader.rows(select=select, end_block=40) == rows
    assert not reader.has_paid()


@pytest.mark.parametrize(
    ("failure", "is_a_limit"),
    [
        ("out of gas", True),
        ("call returned result on length 200000 exceeding --rpc.returndata.limit 100000", True),
        ("execution reverted", False),
        (None, False),
    ],
)
def test_a_call_that_one_node_could_not_answer_is_asked_of_a_better_one(
    reader, penstock, failure, is_a_limit
):
    def fail(call, answer):
        if call["method"] == "eth_call" and failure:
            refuse(answer, failure)
        elif call["method"] == "eth_call":
            answer["result"] = "0x"

    def balances():
        select = "id, eth_call(address, 'balanceOf(address)(uint256)', recipient) AS balance"
        return [row["balance"] for row in reader.rows(select=select, end_block=5)]

    poor = penstock.enter(Editor(reader.node, fail))
    penstock.endpoints["matic"] = poor.url
    assert set(balances()) == {None}
    poor.calls.clear()
    balances()
    assert ("eth_call" in poor.calls) == is_a_limit
    penstock.endpoints["matic"] = reader.proxy.url
    assert None not in balances()


def test_what_was_only_sampled_does_not_serve_a_source_that_verifies(reader):
    reader.rows(end_block=60)
    reader.rows(end_block=100, verify="receipts")
    assert reader.proxy.calls["eth_getBlockReceipts"] >= 100
    assert reader.ids(end_block=100) == reader.true_ids(0, 100)
    assert not reader.has_paid()


def test_blocks_that_were_followed_through_forks_serve_once_they_are_final(reader, database):
    pipeline = Pipeline(reader.penstock, database, reader.node)
    reader.penstock.endpoints["matic"] = reader.proxy.url
    run = pipeline.start({"out": table()}, sources={"chain": dataset(poll_interval="20ms")})
    for depth in (1, 3, 2):
        pipeline.catch_up(run)
        reader.node.mine(depth)
        pipeline.catch_up(run)
        pipeline.fork(depth)
    pipeline.catch_up(run)
    head = reader.node.head()
    # It is still running, as it is beside a rebuild.
    run.wait_until(lambda: reader.shown()["contents"][0]["last_block"] == head, "the save")
    reader.node.mine(100)
    pipeline.catch_up(run)
    assert run.terminate() == 0
    assert reader.ids(end_block=head) == reader.true_ids(0, head)
    assert not reader.has_paid()


def test_a_fork_whose_blocks_come_from_the_cache_leaves_no_orphans_in_it(
    penstock, database, devnet
):
    node = devnet("--blocks=70", "--transfers-per-block=2", "--finality-depth=0")
    reader, pipeline = Reader(penstock, node), Pipeline(penstock, database, node)
    # It begins near the head, so it first looks into the cache after the fork.
    source = dataset(start_at=60, poll_interval="20ms")
    run = pipeline.start({"out": table()}, sources={"chain": source})
    for blocks in (14, 16):
        pipeline.catch_up(run)
        node.mine(blocks)
    pipeline.catch_up(run)
    # Another pipeline meets the fork first, and stores the part of it that is history.
    os.kill(run.pid, signal.SIGSTOP)
    node.reorg(30)
    assert reader.ids(start_at=71, end_block=84) == reader.true_ids(71, 84)
    os.kill(run.pid, signal.SIGCONT)
    run.wait_until(lambda: database.transfers("transfers") == node.transfers(60, 100), "the fork")
    assert run.terminate() == 0
    node.mine(100)
    assert reader.ids(start_at=60, end_block=100) == reader.true_ids(60, 100)


def test_blocks_that_were_orphaned_after_they_were_stored_are_fetched_again(reader):
    reader.rows(end_block=300)
    reader.node.reorg(10)
    reader.node.mine(100)
    assert reader.ids(end_block=300) == reader.true_ids(0, 300)
    assert set(range(291, 301)) <= reader.blocks_read() < set(range(100, 301))


def test_a_new_sink_and_a_cleared_state_cost_nothing(reader, database):
    pipeline = Pipeline(reader.penstock, database, reader.proxy)
    sinks, sources = {"out": table(primary_key="id")}, {"chain": dataset(end_block=LAST)}
    pipeline.run_job(sinks, sources=sources)
    database.execute("TRUNCATE transfers")
    for more, flags in (({}, ["--clear-state"]), ({"new": table("copy")}, [])):
        reader.proxy.calls.clear()
        pipeline.run_job(sinks | more, sources=sources, flags=flags)
        assert not reader.has_paid()
    assert database.transfers("transfers") == reader.node.transfers(0, LAST)
    assert database.transfers("copy") == reader.node.transfers(0, LAST)


def test_a_factory_is_paid_for_once(reader, database):
    pipeline = Pipeline(reader.penstock, database, reader.proxy)
    nodes = factory(source={"end_block": LAST})
    pipeline.run_job(*nodes)
    logs = sorted(database.rows("SELECT id FROM pool_logs"))
    assert logs
    database.execute("DROP TABLE pool_logs")
    reader.proxy.calls.clear()
    pipeline.run_job(*nodes, flags=["--clear-state"])
    assert sorted(database.rows("SELECT id FROM pool_logs")) == logs
    assert "eth_getLogs" not in reader.proxy.calls


def test_the_history_of_a_key_is_paid_for_once(reader, database):
    tracker = Tracker(reader.penstock, database, reader.node)
    reader.penstock.endpoints["matic"] = reader.proxy.url
    tracker.sinks = {"out": table(source="kept", primary_key="id")}
    wallets = tracker.busiest(2)
    tracker.follow()
    tracker.add(*wallets)
    tracker.wait_for(*wallets)
    assert tracker.run.terminate() == 0
    assert min(reader.blocks_read()) == 0
    database.execute("TRUNCATE transfers")
    reader.proxy.reads.clear()
    tracker.follow("--clear-state")
    tracker.run.wait_until(lambda: database.value("SELECT count(*) FROM transfers"), "rows")
    tracker.wait_for(*wallets)
    tracker.check(set(wallets))
    assert all(block > LAST for block in reader.blocks_read())


@pytest.mark.parametrize(
    "flags", [["--seed=2", *CHAIN], ["--blocks=300", "--transfers-per-block=5"], list(CHAIN)]
)
def test_a_devnet_that_was_reset_gets_nothing_stale(reader, devnet, flags):
    old = reader.ids()
    reader.proxy.upstream = devnet(*flags)
    assert reader.ids() == reader.true_ids() != old
    assert reader.ids() == reader.true_ids()
    assert not reader.has_paid()


def test_a_reset_that_keeps_the_genesis_and_the_first_blocks_gets_nothing_stale(reader, devnet):
    for depth in (150, 250):
        reader.proxy.upstream = devnet(*CHAIN)
        reader.node.reorg(depth)
        assert reader.ids() == reader.true_ids()
    assert reader.node.call("eth_getBlockByNumber", "0x0", False) == devnet(*CHAIN).call(
        "eth_getBlockByNumber", "0x0", False
    )


def test_two_chains_of_one_id_share_the_cache(reader, penstock):
    reader.rows()
    other = Reader(penstock, Devnet(penstock, "--seed=2", *CHAIN))
    assert other.ids() == other.true_ids()
    penstock.endpoints["matic"] = reader.proxy.url
    assert reader.ids() == reader.true_ids()
    assert not reader.has_paid()


@pytest.mark.parametrize("keys", [{}, {"verify": "receipts"}])
def test_an_endpoint_that_is_caught_is_forgotten_and_no_other(reader, penstock, keys):
    honest = Reader(penstock, reader.node)
    honest.rows(end_block=20)
    penstock.endpoints["matic"] = reader.proxy.url
    reader.rows(end_block=60)
    reader.node.set_habits("log-hole=100-200")
    assert reader.ids(start_at=61, **keys) == reader.true_ids(61)
    assert "the chain cache forgets" in reader.log
    reader.node.set_habits()
    assert reader.ids() == reader.true_ids()
    assert reader.blocks_read() == set(range(21, LAST + 1))


def test_an_endpoints_key_is_not_stored(reader, penstock):
    key = "k3y" * 8
    penstock.endpoints["matic"] = f"{reader.proxy.url}/v2/{key}"
    reader.rows()
    assert reader.entries()
    for path in reader.folder.rglob("*"):
        assert key not in path.name
        assert path.stat().st_mode & 0o077 == 0
        assert path.is_dir() or key.encode() not in path.read_bytes()


def damage(file, chance):
    data = bytearray(file.read_bytes())
    place = chance.randrange(len(data) or 1)
    match chance.randrange(4):
        case 0 if data:
            data[place] ^= 1 << chance.randrange(8)
        case 1 if data:
            del data[place:]
        case 2:
            data += b"more"
        case _:
            data = bytearray(chance.randbytes(len(data) + 1))
    file.write_bytes(data)


@pytest.mark.parametrize("name", ["erc20_transfers", "raw_transactions", "balances"])
def test_damaged_files_are_fetched_again(reader, name):
    chance, rows = random.Random(SEED), reader.rows(name, end_block=30)
    for _ in range(5):
        for file in [*reader.entries(), reader.folder / "size"]:
            damage(file, chance)
        (reader.folder / "format").write_bytes(chance.randbytes(30))
        assert reader.rows(name, end_block=30) == rows
        assert reader.has_paid()
    assert reader.rows(name, end_block=30) == rows
    assert not reader.has_paid()


def test_an_entry_under_another_name_counts_as_damaged(reader):
    reader.rows(start_at=50, end_block=100)
    for entry in reader.entries():
        entry.rename(entry.with_name("0-" + entry.name.partition("-")[2]))
    assert reader.ids() == reader.true_ids()


def test_it_keeps_to_its_size_and_drops_what_was_used_longest_ago(reader):
    env = {"PENSTOCK_CACHE_SIZE": "100 kib"}
    for first in range(0, 200, 20):
        assert reader.ids(start_at=first, end_block=first + 19, env=env)
        assert reader.ids(end_block=19, env=env) == reader.true_ids(0, 19)
        assert not reader.has_paid()
        assert 0 < sum(entry.stat().st_size for entry in reader.entries()) <= 100 * 1024
    reader.rows(start_at=180, end_block=199, env=env)
    assert not reader.has_paid()
    assert reader.ids(end_block=199, env=env) == reader.true_ids(0, 199)
    assert 20 in reader.blocks_read()


def test_it_gives_way_when_the_disk_runs_short(reader):
    reader.rows(end_block=100)
    assert reader.ids(env={"PENSTOCK_CACHE_KEEP_FREE": "1000TB"}) == reader.true_ids()
    assert "of its disk free" in reader.log
    assert reader.entries() == []


def test_it_can_be_turned_off(reader):
    off = {"PENSTOCK_CACHE_SIZE": "Off"}
    reader.rows(env=off)
    assert not reader.folder.exists()
    reader.rows()
    reader.rows(env=off)
    assert reader.blocks_read() == set(range(LAST + 1))


@pytest.mark.parametrize("size", ["10", "-1GB", "lots", "1 GB 2"])
def test_a_size_that_is_unclear_is_refused(reader, penstock, size):
    env = {"PENSTOCK_CACHE_SIZE": size}
    for run in (reader.start(env=env), penstock("cache", env=env)):
        assert run.wait() == 2
        assert f"PENSTOCK_CACHE_SIZE: '{size}' is not a size" in run.stderr


def test_a_folder_that_cannot_be_made_costs_one_warning(reader, penstock):
    (penstock.home / "cache").write_text("in the way")
    assert reader.ids() == reader.true_ids()
    assert reader.log.count("the chain cache is not being filled") == 1


def test_a_newer_format_is_left_alone(reader, penstock):
    reader.rows(end_block=100)
    (reader.folder / "format").write_text("penstock chain cache 3\n")
    before = reader.entries()
    assert reader.ids() == reader.true_ids()
    assert "has format 3" in reader.log
    assert reader.blocks_read() == set(range(LAST + 1))
    assert reader.entries() == before
    assert "has format 3" in penstock("cache").stderr
    assert penstock("cache", "clear").returncode == 0
    reader.rows()
    assert reader.entries()


def test_the_verb_shows_and_clears_it(reader, penstock):
    assert "holds 0 B of at most 10.0 GiB" in penstock("cache").stdout
    assert penstock("cache", "clear").returncode == 0
    reader.rows(start_at=5)
    shown = reader.shown(env={"PENSTOCK_CACHE_SIZE": "1.5GB"})
    assert (shown["folder"], shown["limit_bytes"]) == (str(reader.folder), 1_500_000_000)
    assert shown["bytes"] >= sum(entry.stat().st_size for entry in reader.entries()) > 0
    [line] = penstock("cache").stdout.splitlines()[2:]
    assert line.split()[:5] == ["31337", "erc20_transfers", "5", "to", str(LAST)]
    assert penstock("cache", "clear", "nowhere").returncode == 2
    assert "removed 0 B of chain 8453" in penstock("cache", "clear", "Base").stdout
    assert reader.entries()
    assert penstock("cache", "clear", "31337").returncode == 0
    assert reader.shown()["contents"] == []
    assert reader.ids() == reader.true_ids()
    assert reader.has_paid()


def test_clearing_a_linked_folder_leaves_other_files_in_it(reader, penstock, tmp_path):
    reader.folder.parent.mkdir()
    reader.folder.symlink_to(tmp_path)
    others = [tmp_path / name / "report.csv" for name in ("2026", "31337")]
    for file in others:
        file.parent.mkdir()
        file.write_text("mine")
    for chain in ([], ["31337"]):
        reader.rows(end_block=20)
        assert reader.entries()
        assert penstock("cache", "clear", *chain).returncode == 0
        assert reader.entries() == []
        assert all(file.exists() for file in others)


def test_pipelines_share_it_while_it_evicts_and_is_cleared_and_they_are_killed(reader, penstock):
    chance, env = random.Random(SEED), {"PENSTOCK_CACHE_SIZE": "120KiB"}
    for _ in range(3):
        spans = [sorted(chance.sample(range(LAST), 2)) for _ in range(5)]
        runs = [reader.start(start_at=first, end_block=last, env=env) for first, last in spans]
        runs[0].wait_until(lambda run=runs[0]: run.stdout)
        runs[0].kill()
        if chance.random() < 0.5:
            assert penstock("cache", "clear").returncode == 0
        for run, span in zip(runs[1:], spans[1:], strict=True):
            assert [row["id"] for row in reader.rows_of(run)] == reader.true_ids(*span)
            assert "chain cache" not in run.stderr
        assert reader.shown()["bytes"] <= 120 * 1024
