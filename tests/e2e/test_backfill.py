"""A key that is added to a table with `backfill: true` gets its history, exactly once."""

import json
import re
import time
from urllib.parse import urlsplit

import psycopg
import pytest
from histories import Tracker, tracked
from pipelines import dataset, sql, table, watchlist
from sites import Site

from devtools.faulty_provider import FaultyProvider, Limits
from devtools.provider import Provider, Reply
from devtools.proxy import Proxy

EVER = range(10**9)


@pytest.fixture
def tracker(penstock, database, devnet):
    """Blocks 537 to 600 are not final."""
    return Tracker(penstock, database, devnet("--blocks=600", "--transfers-per-block=10"))


@pytest.mark.parametrize(
    "sink",
    [
        {},
        {"parallelism": 3},
        {"primary_key": "id"},
        {"primary_key": "id", "on_conflict": "nothing", "parallelism": 2},
        {"primary_key": "id, direction", "parallelism": 3},
    ],
    ids=str,
)
@pytest.mark.parametrize(
    ("source", "cache"),
    [({}, {}), ({"pushdown": "static"}, {"cache": True})],
    ids=["pushed", "cached"],
)
def test_a_new_wallet_corrects_the_rows_that_it_shares_with_an_old_one(
    tracker, sink, source, cache
):
    tracker.sinks["out"] |= sink
    tracker.source |= source
    tracker.list |= cache
    old_sender, old_recipient = tracker.partners(last=400)
    new_sender, new_recipient = tracker.partners(first=590)
    wallets = {old_recipient, new_recipient}
    tracker.add(*wallets)
    run = tracker.follow()
    tracker.wait_for(*wallets)
    tracker.check(wallets)

    tracker.node.mine(5)
    tracker.add(*{old_sender, new_sender} - wallets)
    wallets |= {old_sender, new_sender}
    tracker.wait_for(*wallets)
    tracker.check(wallets)

    # It reaches below the pipeline's first block, and so takes rows of history.
    tracker.fork(30)
    tracker.catch_up(run)
    expected = sorted(each.id for each, _ in tracked(tracker.all_transfers(), wallets))
    stored = 'SELECT id FROM transfers ORDER BY id COLLATE "C"'
    run.wait_until(lambda: [id for (id,) in tracker.database.rows(stored)] == expected)
    tracker.check(wallets)


@pytest.mark.parametrize("key", [{}, {"primary_key": "id", "on_conflict": "nothing"}], ids=str)
def test_a_correction_keeps_the_users_own_columns(tracker, database, key):
    tracker.sinks["out"] |= key
    pairs = [tracker.partners(last=400), tracker.partners(first=590)]
    recipients = {recipient for _, recipient in pairs}
    tracker.add(*recipients)
    run = tracker.follow()
    tracker.wait_for(*recipients)
    database.execute(
        "ALTER TABLE transfers ADD credited boolean; UPDATE transfers SET credited = true"
    )
    credited = database.value("SELECT count(*) FROM transfers")

    wallets = {wallet for pair in pairs for wallet in pair}
    tracker.add(*wallets - recipients)
    tracker.wait_for(*wallets)
    tracker.check(wallets)
    assert database.value("SELECT count(credited) FROM transfers") == credited
    tracker.node.mine()
    tracker.catch_up(run)


def test_equal_rows_without_an_id_are_corrected_one_for_one(tracker, database):
    tracker.source["start_at"] = 0
    tracker.query = """
        SELECT 'x' AS id, recipient, dynamic_table_check('list', sender) AS is_internal FROM chain
        WHERE dynamic_table_check('list', recipient)"""
    wallets = tracker.busiest(30)
    tracker.add(*wallets[:15])
    run = tracker.follow()
    tracker.wait_for(*wallets[:15])
    tracker.add(*wallets[15:])
    tracker.wait_for(*wallets)
    for depth in (0, 40):
        if depth:
            tracker.fork(depth)
            tracker.catch_up(run)
        expected = [
            (each.recipient, each.sender in wallets)
            for each in tracker.all_transfers()
            if each.recipient in wallets
        ]
        assert sorted(database.rows("SELECT recipient, is_internal FROM transfers")) == sorted(
            expected
        )


@pytest.mark.parametrize(
    ("key", "rule"),
    [
        ("slot", {"block_number": ">="}),
        ("slot", {"block_number": ">"}),
        ("slot", {"block_number": "<"}),
        ("slot", {"place": ">"}),
        ("slot, block_number", {}),
    ],
    ids=str,
)
def test_an_old_row_never_overwrites_a_newer_one(tracker, database, key, rule):
    tracker.query = f"""
        SELECT right(address, 1) AS slot, block_number * 100000 + log_index AS place, *
        FROM ({tracker.query})"""
    tracker.sinks["out"] |= {"primary_key": key, "parallelism": 2} | (
        {"update_where": rule} if rule else {}
    )
    wallets = tracker.busiest(400)
    run = tracker.follow()

    def check(known):
        stored = {}
        for each, way in tracked(tracker.all_transfers(), set(known)):
            slot = (each.address[-1], None if rule else each.block_number)
            held = stored.setdefault(slot, (each, way))[0]
            if rule.get("block_number") != "<" and (
                rule.get("block_number") != ">" or each.block_number > held.block_number
            ):
                stored[slot] = (each, way)
        expected = sorted((each.id, way) for each, way in stored.values())
        assert sorted(database.rows("SELECT id, direction FROM transfers")) == expected

    for count in (100, 200, 400):
        tracker.add(*(wallet for wallet in wallets[:count] if wallet not in tracker.states()))
        tracker.wait_for(*wallets[:count])
        check(wallets[:count])
        tracker.node.mine(20)
        tracker.catch_up(run)
    # What the orphans had overwritten, or kept out, comes back.
    for blocks in (21, 3, 3, 3, 3):
        head = tracker.node.revert(blocks)
        run.wait_until(lambda head=head: database.position("test", "chain") == head)
        check(wallets)


def test_removing_keeps_rows_and_adding_again_fills_the_gap(tracker):
    stays, goes = tracker.busiest(2)
    tracker.add(stays, goes)
    run = tracker.follow()
    tracker.wait_for(stays, goes)
    tracker.database.execute("DELETE FROM streamling.watched WHERE value = %s", goes)
    tracker.node.mine(900)
    tracker.catch_up(run)
    tracker.check({stays: EVER, goes: range(601)})
    assert tracker.states() == {stays: "done"}

    tracker.add(goes.upper().replace("0X", " 0x"))
    tracker.wait_for(goes)
    tracker.check({stays, goes})


def test_a_keys_own_first_block_counts_and_can_be_lowered(tracker, database):
    tracker.list |= {"backfill_from": 200, "backfill_from_column": "from_block"}
    usual, late = tracker.busiest(2)
    tracker.add(usual)
    tracker.add(late, from_block=450)
    run = tracker.follow()
    tracker.wait_for(usual, late)
    tracker.check({usual: EVER[200:], late: EVER[450:]})

    database.execute("UPDATE streamling.watched SET from_block = 30 WHERE value = %s", late)
    status = """SELECT pipeline, target, state, from_block, to_block, done_through, error
                FROM streamling._penstock_backfills WHERE key = %s"""
    run.wait_until(
        lambda: database.rows(status, late) == [("test", "watched", "done", 30, 600, 600, None)]
    )
    tracker.check({usual: EVER[200:], late: EVER[30:]})

    run.terminate()
    tracker.list["backfill_from"] = 100
    tracker.follow()
    tracker.wait_for(usual, late)
    tracker.check({usual: EVER[100:], late: EVER[30:]})


def test_history_begins_by_default_where_the_source_first_started(tracker):
    del tracker.list["backfill_from"]
    [wallet] = tracker.busiest(1)
    run = tracker.follow()
    tracker.node.mine(600)
    tracker.catch_up(run)
    run.terminate()
    tracker.add(wallet)
    tracker.node.mine(100)
    tracker.follow()
    tracker.wait_for(wallet)
    tracker.check({wallet: EVER[601:]})


@pytest.mark.parametrize("key", [{}, {"primary_key": "id"}], ids=str)
def test_backfill_can_be_turned_on_for_a_table_that_has_rows(tracker, key):
    tracker.sinks["out"] |= key
    wallets = tracker.busiest(60)
    settings, tracker.list = tracker.list, {}
    run = tracker.follow()
    for some in (wallets[:20], wallets[20:40]):
        tracker.add(*some)
        tracker.node.mine(50)
        tracker.catch_up(run)
    run.terminate()

    tracker.list = settings
    tracker.add(*wallets[40:])
    run = tracker.follow()
    tracker.wait_for(*wallets)
    tracker.check(set(wallets))
    tracker.fork(40)
    tracker.catch_up(run)
    tracker.check(set(wallets))


def test_a_new_or_emptied_table_gets_all_history_too(tracker, database):
    wallets = set(tracker.busiest(5))
    tracker.add(*wallets)
    run = tracker.follow()
    tracker.wait_for(*wallets)
    run.terminate()
    database.execute("TRUNCATE transfers")
    tracker.sinks["late"] = table("late", "kept", parallelism=2)
    run = tracker.follow()
    count = len(tracked(tracker.all_transfers(), wallets))
    both = "SELECT (SELECT count(*) FROM transfers), (SELECT count(*) FROM late)"
    run.wait_until(lambda: database.rows(both) == [(count, count)])
    tracker.check(wallets)
    tracker.check(wallets, "late")


def test_a_job_ends_once_its_keys_have_their_history(tracker):
    tracker.source = {"start_at": 500}
    wallets = tracker.busiest(4)
    for count in (2, 4):
        tracker.add(*wallets[count - 2 : count])
        tracker.run_job(*tracker.nodes())
        tracker.check(set(wallets[:count]))
        assert set(tracker.states().values()) == {"done"}


def test_only_a_webhook_that_asks_gets_history(tracker, hooks):
    tracker.sinks |= {
        "alerts": hooks.sink("alerts") | {"from": "kept"},
        "archive": hooks.sink("archive", backfill=True) | {"from": "kept"},
    }
    sender, recipient = tracker.partners()
    run = tracker.follow()
    for wallet in (recipient, sender):
        tracker.add(wallet)
        tracker.wait_for(wallet)
    past = tracked(tracker.all_transfers(), {sender, recipient})
    assert sorted(hooks.ids("archive")) == sorted(each.id for each, _ in past)
    shared = [each.id for each, _ in past if (each.sender, each.recipient) == (sender, recipient)]
    assert sorted(hooks.ids("archive", "u")) == sorted(shared)
    assert hooks.ids("alerts") == []

    # A block that follows the INSERT alerts at once.
    more = set(tracker.busiest(300)) - {sender, recipient}
    tracker.add(*more)
    tracker.node.mine(5)
    new = [
        each.id for each, _ in tracked(tracker.node.transfers(601, 605), more | {sender, recipient})
    ]
    run.wait_until(lambda: hooks.ids("alerts") == new)


def test_keys_that_the_pipeline_finds_count_from_where_they_were_found(tracker):
    tracker.source["start_at"] = 0
    tracker.list["sql"] = "SELECT recipient FROM chain WHERE block_number = 300"
    found = {each.recipient: EVER[300:] for each in tracker.node.transfers(300, 300)}
    mine = next(each for each in tracker.busiest(20) if each not in found)
    run = tracker.follow()
    tracker.catch_up(run)
    tracker.add(mine)
    tracker.wait_for(mine)
    assert tracker.states() == {mine: "done"}
    tracker.check(found | {mine: EVER})

    # Pinning makes it the user's.
    pinned = min(found)
    assert tracker.penstock("table", "add", tracker.file, "list", pinned, "--wait").returncode == 0
    tracker.check(found | {mine: EVER, pinned: EVER})


def test_two_tables_each_have_their_history(tracker, database):
    tracker.transforms["tokens"] = watchlist(backend_entity_name="tokens", **tracker.list)
    tracker.query = f"SELECT * FROM ({tracker.query}) WHERE dynamic_table_check('tokens', address)"
    wallets = tracker.busiest(100)
    tokens = sorted({each.address for each in tracker.all_transfers()})[:100]
    tracker.follow()
    for some in (slice(0, 50), slice(50, 100)):
        tracker.add(*wallets[some])
        database.execute("INSERT INTO streamling.tokens SELECT unnest(%s::text[])", tokens[some])
        tracker.wait_for(*wallets[some], *tokens[some])
    expected = [
        (t.id, way)
        for t, way in tracked(tracker.all_transfers(), set(wallets))
        if t.address in tokens
    ]
    assert sorted(database.rows("SELECT id, direction FROM transfers")) == sorted(expected)


def test_done_is_announced_after_the_rows_and_can_be_awaited(tracker, database):
    [wallet] = tracker.busiest(1)
    tracker.follow()
    with psycopg.connect(database.url, autocommit=True) as listener:
        listener.execute("LISTEN penstock_backfill")
        waiting = tracker.penstock.start("table", "add", tracker.file, "list", wallet, "--wait")
        [notice] = listener.notifies(timeout=60, stop_after=1)
    tracker.check({wallet})
    assert json.loads(notice.payload) == {
        "pipeline": "test",
        "target": "watched",
        "key": wallet,
        "state": "done",
    }
    assert waiting.wait() == 0
    assert "the history of 1 key is done" in waiting.stdout


@pytest.mark.parametrize("habit", ["pruned=1500", "pruned-bodies=1500"])
def test_a_node_without_the_old_blocks_fails_only_the_keys_that_need_them(
    penstock, database, devnet, habit
):
    tracker = Tracker(penstock, database, devnet("--blocks=3000", "--transfers-per-block=5"))
    tracker.node.set_habits(habit)
    tracker.list["backfill_from_column"] = "from_block"
    early, earlier, late = tracker.busiest(3)
    for wallet, first in ((early, 900), (earlier, 5), (late, 2000)):
        tracker.add(wallet, from_block=first)
    run = tracker.follow()
    tracker.wait_for(early, earlier, state="failed")
    tracker.wait_for(late)
    error = database.value("SELECT error FROM streamling._penstock_backfills WHERE key = %s", early)
    assert "archive node" in error
    tracker.node.mine(200)
    tracker.catch_up(run)
    query = "SELECT count(*) FROM transfers WHERE block_number > 3000"
    assert database.value(query) == len(
        tracked(tracker.node.transfers(3001, 3200), {early, earlier, late})
    )

    tracker.node.set_habits()
    assert penstock("table", "add", tracker.file, "list", early, earlier, "--wait").returncode == 0
    tracker.check({early: EVER[900:], earlier: EVER[5:], late: EVER[2000:]})


def test_the_wallet_tracker_of_turbo_equals_a_fresh_run(tracker, shared, database):
    tracker.penstock.secrets["MY_POSTGRES"] = database.url
    text = (shared / "spec/pipelines/wallet-tracker.yaml").read_text()
    anchor = "    backend_entity_name: user_wallets\n"
    tracker.file.write_text(
        text.replace(anchor, anchor + "    backfill: true\n    backfill_from: 0\n")
    )
    tracker.run = tracker.penstock.start_pipeline(tracker.file)
    wallets = tracker.busiest(200)
    for some in (wallets[:100], wallets[100:]):
        tracker.node.mine(10)
        database.execute("INSERT INTO streamling.user_wallets SELECT unnest(%s::text[])", some)
        tracker.wait_for(*some)

    fresh = text.replace("start_at: latest", "start_at: earliest").replace(
        "wallet_activity", "fresh"
    )
    tracker.file.write_text(fresh.replace("name: wallet-tracker", "name: fresh\njob: true"))
    assert tracker.penstock("run", tracker.file).returncode == 0
    rows = [
        database.rows(f"SELECT t::text FROM {name} t ORDER BY 1")
        for name in ("wallet_activity", "fresh")
    ]
    assert rows[0] == rows[1] != []


CHECK = "dynamic_table_check('list', recipient)"


@pytest.mark.parametrize(
    ("query", "sink", "expected"),
    [
        (f"SELECT * FROM chain WHERE NOT {CHECK}", {}, "negated"),
        (f"SELECT *, now() AS seen FROM chain WHERE {CHECK}", {}, "now() is volatile"),
        (
            f"SELECT * FROM chain WHERE {CHECK}",
            {"primary_key": "recipient"},
            "update_where: {block_number: '>='}",
        ),
        (
            f"SELECT * FROM chain WHERE {CHECK}",
            {"primary_key": "recipient", "on_conflict": "nothing"},
            "update_where: {block_number: '<'}",
        ),
        (
            f"SELECT * FROM chain WHERE {CHECK}",
            {"primary_key": "recipient", "update_where": {"amount": ">"}},
            "update_where: {block_number: '>='}",
        ),
        (
            f"SELECT id, recipient FROM chain WHERE {CHECK}",
            {"primary_key": "recipient"},
            "select block_number too",
        ),
        (f"SELECT *, {CHECK} AS mine FROM chain", {"primary_key": "mine"}, "depends on a check"),
    ],
)
def test_what_cannot_be_exact_is_refused(tracker, query, sink, expected):
    tracker.query = query
    tracker.sinks["out"] |= sink
    result = tracker.penstock("validate", "--offline", tracker.write(*tracker.nodes()))
    assert result.returncode == 2
    assert expected in result.stderr


def test_a_source_that_has_no_blocks_is_refused(tracker):
    (tracker.penstock.home / "rows.csv").write_text("id,recipient\n1,a\n")
    sources = {"chain": {"type": "file", "path": "rows.csv", "format": "csv"}}
    transforms = {
        "list": watchlist(**tracker.list),
        "kept": sql(f"SELECT * FROM chain WHERE {CHECK}"),
    }
    result = tracker.penstock("validate", tracker.write(tracker.sinks, transforms, sources))
    assert result.returncode == 2
    assert "cannot be read again" in result.stderr


def test_a_block_number_is_refused_for_two_chains(tracker):
    tracker.list["backfill_from"] = 5
    tracker.query = (
        f"SELECT * FROM (SELECT * FROM chain UNION ALL SELECT * FROM other) WHERE {CHECK}"
    )
    sinks, transforms, sources = tracker.nodes()
    file = tracker.write(sinks, transforms, sources | {"other": dataset("base.erc20_transfers")})
    assert "suits only one" in tracker.penstock("validate", "--offline", file).stderr


def test_rows_that_nothing_identifies_are_not_doubled_by_turning_backfill_on(tracker):
    tracker.source = {"start_at": 500}
    tracker.query = f"SELECT 'x' AS id, amount FROM chain WHERE {CHECK}"
    settings, tracker.list = tracker.list, {}
    tracker.add(*tracker.busiest(9))
    tracker.run_job(*tracker.nodes())
    tracker.list = settings
    assert "TRUNCATE" in tracker.refusal(*tracker.nodes())


@pytest.mark.parametrize("key", [{}, {"primary_key": "id", "on_conflict": "nothing"}], ids=str)
def test_a_column_that_the_application_edits_stays_when_backfill_is_turned_on(
    tracker, database, key
):
    tracker.sinks["out"] |= key
    tracker.source = {"start_at": 300}
    tracker.query = f"SELECT *, false AS credited FROM ({tracker.query})"
    wallets = tracker.busiest(100)
    settings, tracker.list = tracker.list, {}
    tracker.add(*wallets[:50])
    tracker.run_job(*tracker.nodes())
    database.execute("UPDATE transfers SET credited = true")
    credited = database.value("SELECT count(*) FROM transfers")

    tracker.list = settings
    tracker.add(*wallets[50:])
    tracker.run_job(*tracker.nodes())
    tracker.check(set(wallets))
    assert database.value("SELECT count(*) FROM transfers WHERE credited") == credited


def test_a_table_that_another_pipeline_filled_gets_no_row_twice(tracker, database):
    """Each transfer has a row for each of its watched wallets, and both have its id."""
    leg = "SELECT id, {0} AS wallet FROM chain WHERE dynamic_table_check('list', {0})"
    tracker.query = f"{leg.format('sender')} UNION ALL {leg.format('recipient')}"
    sender, recipient = tracker.partners(last=400)
    tracker.add(recipient)
    tracker.top_keys = {"name": "earlier"}
    sinks, transforms, _ = tracker.nodes()
    tracker.run_job(sinks, transforms | {"list": watchlist()}, {"chain": dataset(end_block=500)})

    database.execute("TRUNCATE streamling.watched")
    tracker.top_keys = {}
    tracker.follow()
    for wallet in (sender, recipient):
        tracker.add(wallet)
        tracker.wait_for(wallet)
        assert database.value("SELECT count(*) FROM transfers WHERE wallet = %s", recipient) > 0
    legs = [(t.id, side) for t in tracker.all_transfers() for side in (t.sender, t.recipient)]
    assert sorted(database.rows("SELECT id, wallet FROM transfers")) == sorted(
        leg for leg in legs if leg[1] in (sender, recipient)
    )


def test_a_reorg_leaves_a_pair_that_history_has_too(tracker, database):
    tracker.query = f"SELECT 'x' AS id, recipient FROM chain WHERE {CHECK}"
    tracker.sinks["out"]["primary_key"] = "id, recipient"
    tracker.list["backfill_from_column"] = "from_block"
    wallets = set(tracker.busiest(200))
    tracker.add(*wallets, from_block=601)
    run = tracker.follow()
    tracker.node.mine(30)
    tracker.catch_up(run)
    assert database.value("SELECT count(*) FROM transfers") > 0
    database.execute("UPDATE streamling.watched SET from_block = 0")
    run.wait_until(lambda: database.value("SELECT count(*) FROM transfers") == len(wallets))
    tracker.wait_for(*wallets)
    head = tracker.node.revert(30)
    run.wait_until(lambda: database.position("test", "chain") == head)
    assert {wallet for (wallet,) in database.rows("SELECT recipient FROM transfers")} == wallets


def test_a_row_that_passes_anyway_is_part_of_its_wallets_past(tracker, database):
    tracker.query = f"SELECT * FROM chain WHERE log_index < 5 OR {CHECK}"
    [wallet] = tracker.busiest(1)
    tracker.add(wallet)
    tracker.follow()
    tracker.wait_for(wallet)
    assert database.transfers("transfers") == [
        t for t in tracker.all_transfers() if t.recipient == wallet
    ]


@pytest.mark.parametrize("culprit", ["sql", "table"])
def test_a_bad_row_fails_only_its_own_key(tracker, database, culprit):
    *good, bad = tracker.busiest(20)
    number = (
        f"CAST(CASE WHEN recipient = '{bad}' AND '{culprit}' = 'sql' THEN id ELSE '1' END AS INT)"
    )
    tracker.query = f"SELECT id, recipient, {number} AS number FROM chain WHERE {CHECK}"
    database.execute(
        f"CREATE TABLE transfers (id text, number int, recipient text CHECK (recipient <> '{bad}'))"
    )
    tracker.follow()
    tracker.add(*good[:7], bad, *good[7:])
    tracker.wait_for(bad, state="failed")
    tracker.wait_for(*good)
    expected = sorted((t.id,) for t in tracker.all_transfers() if t.recipient in good)
    assert sorted(database.rows("SELECT id FROM transfers")) == expected


def test_a_job_whose_last_block_is_orphaned_still_ends(tracker):
    provider = tracker.penstock.enter(Provider(tracker.node))
    tracker.penstock.endpoints["matic"] = provider.url
    provider.delay = 0.1
    tracker.source = {"start_at": 600}
    wallets = set(tracker.busiest(50))
    tracker.add(*wallets)
    run = tracker.penstock.start_pipeline(tracker.write(*tracker.nodes(), job=True))
    tracker.catch_up(run)
    tracker.node.reorg(10)
    provider.delay = 0
    assert run.wait() == 0, run.stderr
    tracker.check(wallets)


def test_the_node_is_asked_only_for_the_new_key_of_a_long_list(tracker):
    provider = tracker.penstock.enter(Provider(tracker.node))
    tracker.penstock.endpoints["matic"] = provider.url
    others = [f"0x{number:040x}" for number in range(1, 6001)]
    tracker.add(*others)
    tracker.follow()
    tracker.wait_for(*others)
    provider.reads.clear()
    [wallet] = tracker.busiest(1)
    tracker.add(wallet)
    tracker.wait_for(wallet)
    tracker.check({wallet})
    assert provider.reads
    assert all(
        wallet[2:] in str(read["topics"][-1]) and len(str(read)) < 400 for read in provider.reads
    )


def test_a_late_key_does_not_wait_for_long_scans(penstock, database, devnet):
    tracker = Tracker(penstock, database, devnet("--blocks=2000000", "--transfers-per-block=1"))
    limited = penstock.enter(FaultyProvider(tracker.node, limits=Limits(blocks=500), mishaps=()))
    penstock.endpoints["matic"] = limited.url
    limited.delay = 0.02
    tracker.list["backfill_from_column"] = "from_block"
    *early, late = sorted({each.sender for each in tracker.node.transfers(1_997_000, 1_997_005)})
    tracker.follow()
    for wallet in early:
        tracker.add(wallet)
        tracker.wait_for(wallet, state="running")
    tracker.add(late, from_block=1_996_000)
    tracker.wait_for(late)
    assert [state for key, state in tracker.states().items() if key != late] == ["running"] * len(
        early
    )
    assert database.value("SELECT count(*) FROM transfers WHERE sender = %s", late) > 0


def test_a_short_history_does_not_wait_for_a_long_one_in_its_scan(penstock, database, devnet):
    tracker = Tracker(penstock, database, devnet("--blocks=2000000", "--transfers-per-block=1"))
    limited = penstock.enter(FaultyProvider(tracker.node, limits=Limits(blocks=500), mishaps=()))
    penstock.endpoints["matic"] = limited.url
    limited.delay = 0.1
    tracker.list["backfill_from_column"] = "from_block"
    tracker.follow()
    assert tracker.run.terminate() == 0
    long, short = "0x" + "1" * 40, "0x" + "2" * 40
    tracker.add(long)
    tracker.add(short, from_block=1_996_000)
    tracker.follow()
    tracker.wait_for(short)
    assert tracker.states()[long] == "running"


def test_status_and_metrics_show_what_is_left(penstock, database, devnet):
    tracker = Tracker(penstock, database, devnet("--blocks=2000000", "--transfers-per-block=1"))
    limited = penstock.enter(FaultyProvider(tracker.node, limits=Limits(blocks=500), mishaps=()))
    penstock.endpoints["matic"] = limited.url
    limited.delay = 0.02
    wallets = ["0x" + digit * 40 for digit in "12"]
    tracker.add(*wallets)
    site = Site(tracker, *tracker.nodes())

    def backfill():
        return site.nodes()["list"].get("backfill", {})

    site.run.wait_until(lambda: backfill().get("seconds_left"), "an estimate")
    shown = backfill()
    assert (shown["keys_waiting"], shown["keys_failed"]) == (2, 0)
    assert 0 < shown["blocks_left"] < 2_000_000
    metrics = dict(re.findall(r"(?m)^penstock_backfill_(\w+)\S+ (\S+)", site.get("/metrics")[1]))
    assert metrics.keys() == shown.keys() and metrics["keys_waiting"] == "2"
    assert float(metrics["blocks_left"]) <= shown["blocks_left"]

    database.execute("DELETE FROM streamling.watched")
    site.run.wait_until(lambda: backfill()["keys_waiting"] == backfill()["blocks_left"] == 0)
    assert backfill()["seconds_left"] is None


@pytest.mark.parametrize("renamed", ["pipeline", "sink", "source"])
def test_a_rename_neither_doubles_nor_loses_history(tracker, database, renamed):
    sender, recipient = tracker.partners()
    tracker.add(recipient)
    tracker.follow()
    tracker.wait_for(recipient)
    assert tracker.run.terminate() == 0

    sinks, transforms, sources = tracker.nodes()
    if renamed == "pipeline":
        tracker.top_keys["name"] = "other"
    elif renamed == "sink":
        sinks = {"other": sinks["out"]}
    else:
        sources = {"other": sources["chain"]}
        transforms["kept"] = sql(tracker.query.replace("chain", "other"))
    tracker.add(sender)
    tracker.run = tracker.start(sinks, transforms, sources)
    tracker.wait_for(sender, recipient)
    tracker.check({sender, recipient})


def test_a_node_that_serves_single_blocks_does_not_cost_a_commit_for_each(tracker, penstock):
    limited = penstock.enter(FaultyProvider(tracker.node, limits=Limits(blocks=1), mishaps=()))
    penstock.endpoints["matic"] = limited.url
    wallets = tracker.busiest(30)
    tracker.follow()
    began = time.monotonic()
    tracker.add(*wallets)
    tracker.wait_for(*wallets)
    seconds = time.monotonic() - began

    tracker.check(set(wallets))
    commits = "SELECT count(DISTINCT xmin::text) FROM transfers WHERE block_number < 500"
    # Five a second for each of four scans, and more for full ones and ends.
    assert tracker.database.value(commits) <= 20 * seconds + 10


LISTS = "streamling._penstock_backfill_lists"


def kill_amid_a_rename(tracker, held):
    """Kills a start under the name 'second' as it waits for the rows of the table `held`."""
    tracker.top_keys["name"] = "second"
    with psycopg.connect(tracker.database.url) as holder:
        holder.execute(f"SELECT FROM {held} FOR UPDATE")
        run = tracker.penstock.start("run", tracker.write(*tracker.nodes()))
        waiting = "SELECT FROM pg_stat_activity WHERE %s = ANY (pg_blocking_pids(pid))"
        run.wait_until(lambda: tracker.database.rows(waiting, holder.info.backend_pid), "the lock")
        run.kill()


def test_a_rebuild_is_refused_until_a_rename_has_finished(tracker):
    tracker.follow()
    assert tracker.run.terminate() == 0
    kill_amid_a_rename(tracker, LISTS)

    result = tracker.penstock("rebuild", tracker.file)
    assert result.returncode == 1
    assert "has not finished its rename from 'test'" in result.stderr


@pytest.mark.parametrize("last_name", ["test", "second", "third"])
@pytest.mark.parametrize("held", ["_penstock_positions", LISTS])
def test_history_is_kept_through_a_kill_amid_a_rename(tracker, database, held, last_name):
    sender, recipient = tracker.partners()
    tracker.add(recipient)
    tracker.follow()
    tracker.wait_for(recipient)
    assert tracker.run.terminate() == 0
    lists = f"SELECT id, pipeline FROM {LISTS}"
    ((list_id, _),) = database.rows(lists)
    kill_amid_a_rename(tracker, held)

    tracker.top_keys["name"] = last_name
    tracker.add(sender)
    tracker.follow()
    assert database.rows(lists) == [(list_id, last_name)]
    assert not database.rows("SELECT FROM _penstock_positions WHERE definitions::text ~ '[(]was '")
    tracker.wait_for(sender, recipient)
    tracker.check({sender, recipient})


@pytest.mark.parametrize(
    "keys",
    [
        {"primary_key": "id"},
        {"primary_key": "id", "append_only_mode": False},
        {"primary_key": "id, direction"},
        {"primary_key": "slot", "version_column_name": "block_number"},
        {"primary_key": "slot", "version_column_name": "place"},
    ],
    ids=str,
)
def test_clickhouse_holds_what_it_would_had_the_keys_been_there(tracker, clickhouse, keys):
    tracker.penstock.secrets["CH"] = clickhouse.url
    tracker.query = f"""
        SELECT right(address, 1) AS slot, block_number * 100000 + log_index AS place, *
        FROM ({tracker.query})"""
    sink = {"type": "clickhouse", "from": "kept", "table": "t", "secret_name": "CH"}
    tracker.sinks = {"out": sink | {"batch_flush_interval": "50ms"} | keys}
    wallets = tracker.busiest(400)
    run = tracker.follow()

    def is_right(known):
        rows = tracked(tracker.all_transfers(), set(known))
        if keys["primary_key"] == "slot":
            rows = {each.address[-1]: (each, way) for each, way in rows}.values()
        stored = clickhouse.rows("SELECT id, direction FROM t FINAL")
        return sorted(stored) == sorted((each.id, way) for each, way in rows)

    for count in (100, 200, 400):
        tracker.add(*(wallet for wallet in wallets[:count] if wallet not in tracker.states()))
        tracker.wait_for(*wallets[:count])
        assert is_right(wallets[:count])
        tracker.node.mine(10)
        run.wait_until(lambda count=count: is_right(wallets[:count]), "the new blocks")
    for blocks in (21, 15):
        tracker.fork(blocks)
        run.wait_until(lambda: is_right(wallets), "the fork")


@pytest.mark.parametrize("lowered", ["column", "file"])
def test_waiting_is_for_the_first_block_that_the_key_has_now(tracker, database, lowered):
    tracker.list |= {"backfill_from": 500, "backfill_from_column": "from_block"}
    [wallet] = tracker.busiest(1)
    tracker.add(wallet)
    tracker.follow()
    tracker.wait_for(wallet)
    assert tracker.run.terminate() == 0
    if lowered == "column":
        database.execute("UPDATE streamling.watched SET from_block = 0")
    else:
        tracker.list["backfill_from"] = "earliest"
    add = ["table", "add", tracker.write(*tracker.nodes()), "list", "--wait"]
    waiting, in_vain = tracker.penstock.start(*add, wallet), tracker.penstock.start(*add, "other")
    for each in (waiting, in_vain):
        each.wait_for_log("waiting for the pipeline")
    database.execute("DELETE FROM streamling.watched WHERE value = 'other'")
    assert in_vain.wait() == 1 and "has been removed" in in_vain.stderr
    tracker.follow()
    assert waiting.wait() == 0
    tracker.check({wallet})


def test_a_key_that_is_there_twice_counts_for_both_its_rows(tracker, database):
    tracker.list |= {"backfill_from": 300, "backfill_from_column": "from_block"}
    late, early = tracker.busiest(2)
    for wallet, first in ((late, 5000), (early, 100)):
        tracker.add(wallet)
        tracker.add("0x" + wallet[2:].upper(), from_block=first)
    run = tracker.follow()
    tracker.wait_for(late, early)
    tracker.node.mine(100)
    tracker.catch_up(run)
    tracker.check({late: EVER[300:], early: EVER[100:]})


def test_the_command_line_sets_a_first_block_and_drops_none(tracker, penstock):
    one, other = tracker.busiest(2)
    add = ["table", "add", tracker.write(*tracker.nodes()), "list"]
    assert "backfill_from_column" in penstock(*add, one, "--from-block=1").stderr
    tracker.list["backfill_from_column"] = "from_block"
    tracker.follow()
    listed = penstock.home / "wallets.csv"
    listed.write_text(f"Address,From_Block\n{one},400\n")
    assert penstock("table", "import", tracker.file, "list", listed, "--wait").returncode == 0
    tracker.check({one: EVER[400:]})
    assert penstock(*add, one, other, "--from-block=200", "--wait").returncode == 0
    tracker.check({one: EVER[200:], other: EVER[200:]})


class Forgetful(Provider):
    """Lacks the logs of the first 100 blocks, and says so as if it were down."""

    def answer(self, body):
        request = json.loads(body)
        calls = request if isinstance(request, list) else [request]
        answers = {
            each["id"]: each for each in json.loads(super().answer(json.dumps(calls).encode()).body)
        }
        for call in calls:
            if (
                call["method"] == "eth_getLogs"
                and int(call["params"][0].get("fromBlock", "ff"), 16) < 100
            ):
                answers[call["id"]] = {
                    "id": call["id"],
                    "error": {"code": -32603, "message": "internal error"},
                }
        return Reply(
            json.dumps([*answers.values()] if calls is request else answers[request["id"]]).encode()
        )


@pytest.mark.all_only
def test_a_block_that_alone_keeps_failing_fails_its_keys(tracker, penstock):
    penstock.endpoints["matic"] = penstock.enter(Forgetful(tracker.node)).url
    tracker.list["backfill_from_column"] = "from_block"
    early, earlier, late = tracker.busiest(3)
    for wallet, first in ((early, 90), (earlier, 5), (late, 150)):
        tracker.add(wallet, from_block=first)
    tracker.follow()
    waiting = penstock.start("table", "add", tracker.file, "list", early, earlier, "--wait")
    assert waiting.wait(timeout=200) == 1
    assert "2 of the keys" in waiting.stderr and "archive node" in waiting.stderr
    tracker.wait_for(early, state="failed")
    tracker.wait_for(late)


def test_a_correction_that_is_rejected_fails_only_its_key(tracker, database):
    sender, recipient = tracker.partners()
    tracker.add(recipient)
    run = tracker.follow()
    tracker.wait_for(recipient)
    database.execute(
        f"""ALTER TABLE transfers ADD CHECK
            ((sender, recipient, direction) <> ('{sender}', '{recipient}', 'out'))"""
    )
    tracker.add(sender)
    tracker.wait_for(sender, state="failed")
    tracker.node.mine(5)
    tracker.catch_up(run)


@pytest.mark.parametrize(
    "key", [{}, {"primary_key": "id"}, {"primary_key": "id, direction"}], ids=str
)
def test_a_dead_letter_is_corrected_too(tracker, database, penstock, key):
    tracker.sinks["out"] |= key | {"on_error": "dead_letter"}
    sender, recipient = tracker.partners()
    tracker.catch_up(tracker.follow())
    database.execute(f"ALTER TABLE transfers ADD CONSTRAINT odd CHECK (sender <> '{sender}')")
    for wallet in (recipient, sender):
        tracker.add(wallet)
        tracker.wait_for(wallet)
    database.execute("ALTER TABLE transfers DROP CONSTRAINT odd")

    replayed = penstock("replay", tracker.file)
    assert (replayed.returncode, "delivered" in replayed.stdout) == (0, True), replayed.stdout
    tracker.check({sender, recipient})


def test_a_writer_that_fails_on_history_is_held_and_the_others_go_on(tracker, database):
    wallet, other = tracker.busiest(2)
    tracker.add(wallet)
    tracker.sinks["spare"] = table("spare", source="kept")
    run = tracker.follow()
    tracker.wait_for(wallet)
    database.execute("ALTER TABLE transfers DROP COLUMN amount")
    tracker.add(other)
    run.wait_for_log("amount")
    tracker.node.mine(5)
    expected = len(tracked(tracker.all_transfers(), {wallet, other}))
    run.wait_until(lambda: database.value("SELECT count(*) FROM spare") == expected)
    assert tracker.states()[other] != "done"


def test_a_correction_does_not_replace_a_later_log_of_its_block(tracker, database):
    tracker.sinks["out"] |= {"primary_key": "block_number", "update_where": {"log_index": ">="}}
    transfers = tracker.all_transfers()
    wallets = set(tracker.busiest(100))
    tracker.add(*wallets)
    tracker.follow()
    tracker.wait_for(*wallets)
    senders = {each.sender for each, _ in tracked(transfers, wallets)[:100]} - wallets
    tracker.add(*senders)
    tracker.wait_for(*senders)
    last = {t.block_number: (t.id, way) for t, way in tracked(transfers, wallets | senders)}
    assert sorted(database.rows("SELECT id, direction FROM transfers")) == sorted(last.values())


def test_a_row_is_not_doubled_after_its_branch_has_changed(tracker, database):
    sides = """
        SELECT id, recipient AS wallet, '{}' AS kind FROM chain
        WHERE dynamic_table_check('list', recipient)
        UNION ALL
        SELECT id, sender, 'out' FROM chain WHERE dynamic_table_check('list', sender)"""
    sender, recipient = tracker.partners()
    for wallet, kind in ((recipient, "in"), (sender, "deposit")):
        tracker.query = sides.format(kind)
        tracker.add(wallet)
        tracker.follow()
        tracker.wait_for(wallet)
        assert tracker.run.terminate() == 0
    expected = [
        (t.id, w)
        for t in tracker.all_transfers()
        for w in (t.sender, t.recipient)
        if w in (sender, recipient)
    ]
    assert sorted(database.rows("SELECT id, wallet FROM transfers")) == sorted(expected)


def test_a_key_whose_entry_was_committed_without_a_reply_is_done_on_an_idle_chain(
    tracker, database
):
    proxy = tracker.penstock.enter(Proxy(urlsplit(database.url).port))
    tracker.penstock.secrets["DB"] = proxy.url_for(database.url)
    first, second = tracker.busiest(2)
    tracker.add(first)
    run = tracker.follow()
    tracker.wait_for(first)
    if "fetching the history" in run.stderr:  # It may be over before the first report.
        run.wait_for_log("no key waits")
    trap = proxy.trap(lambda message: message.is_commit())
    tracker.add(second)
    link = run.wait_until(lambda: trap.link, "the commit")
    link.deliver()
    link.cut()
    tracker.wait_for(second)
    tracker.check({first, second})
