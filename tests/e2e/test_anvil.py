"""Pipelines follow a token on anvil, a real EVM node."""

import pytest
from contracts import transact
from pipelines import EveryDataset, Pipeline, table

from devtools.penstock import ROOT

TRANSFER, APPROVE = "0xa9059cbb", "0x095ea7b3"


@pytest.fixture
def token_bytecode(compiled):
    return "0x" + (compiled / "token_sol_Token.bin").read_text()


def call_data(recipient, amount, method=TRANSFER):
    return f"{method}{int(recipient, 16):064x}{amount:064x}"


def test_reorgs_leave_exactly_the_canonical_rows(anvil, token_bytecode, penstock, database):
    issuer, alice, bob, carol = anvil.call("eth_accounts")[:4]
    token = transact(anvil, **{"from": issuer, "data": token_bytecode})["contractAddress"]
    pipeline = Pipeline(penstock, database, anvil)
    sinks = {"keyless": table("keyless"), "newest": table("newest", primary_key="recipient")}

    def payment(recipient, amount):
        return {"from": issuer, "to": token, "data": call_data(recipient, amount)}

    def amounts_once_level(run):
        anvil.call("anvil_mine", 1)
        pipeline.catch_up(run)
        canonical = pipeline.all_transfers()
        assert database.transfers("keyless") == canonical
        assert set(database.transfers("newest")) == set(
            {t.recipient: t for t in canonical}.values()
        )
        return [each.amount for each in canonical if each.sender == issuer]

    run = pipeline.start(sinks)
    for recipient, amount in [(alice, 1), (bob, 2), (alice, 3), (carol, 4)]:
        transact(anvil, **payment(recipient, amount))
    assert amounts_once_level(run) == [1, 2, 3, 4]

    anvil.call("anvil_reorg", 3, [[payment(bob, 5), 1]])
    assert amounts_once_level(run) == [1, 2, 5]

    run.kill()
    anvil.call("anvil_reorg", 5, [[payment(carol, 6), 0]])
    assert amounts_once_level(pipeline.start(sinks)) == [1, 6]


def test_every_dataset_follows_a_reorg(anvil, compiled, token_bytecode, penstock, database):
    issuer, alice = anvil.call("eth_accounts")[:2]
    collectibles_bytecode = "0x" + (compiled / "collectibles_sol_Collectibles.bin").read_text()
    token, collectibles = (
        transact(anvil, **{"from": issuer, "data": code})["contractAddress"]
        for code in (token_bytecode, collectibles_bytecode)
    )

    def payment(contract, amount, sender=issuer):
        return {"from": sender, "to": contract, "data": call_data(alice, amount)}

    pipeline = EveryDataset(penstock, database, anvil, primary_key="id")
    run = pipeline.follow()
    transact(anvil, **payment(token, 1, sender=alice))  # Reverts.
    for count in (0, 3, 5):
        transact(anvil, **payment(collectibles, count))
    tables = pipeline.tables_once_level(run)
    assert [len(rows) for rows in tables.values()] == [10, 1, 3, 3 + 8, 7, 6]
    assert sorted(row["receipt_status"] for row in tables["raw_transactions"]) == [0, 1, 1, 1, 1, 1]

    anvil.call("anvil_reorg", 2, [[payment(collectibles, 2), 1]])
    anvil.call("anvil_mine", 1)
    assert len(pipeline.tables_once_level(run)["erc1155_transfers"]) == 2 + 2


def test_watchlist_edits_select_exactly_the_right_transfers(
    anvil, token_bytecode, penstock, database
):
    issuer, alice, bob = anvil.call("eth_accounts")[:3]
    penstock.endpoints["ethereum"] = anvil.url
    penstock.secrets["DATABASE"] = database.url
    example = ROOT / "examples" / "wallet-tracker.yaml"
    run = penstock.start_pipeline(example)
    token = transact(anvil, **{"from": issuer, "data": token_bytecode})["contractAddress"]

    def send(sender, recipient, amount, method=TRANSFER):
        data = call_data(recipient, amount, method)
        return transact(anvil, **{"from": sender, "to": token, "data": data})["status"]

    def catch_up():
        database.wait_for_block(anvil.head(), run, "wallet-tracker", "transfers")

    send(issuer, alice, 1)
    catch_up()
    database.execute("INSERT INTO streamling.watched_wallets (value) VALUES (%s)", alice)
    send(issuer, alice, 2**255 + 2)
    send(issuer, bob, 3)
    send(alice, bob, 4)
    send(alice, bob, 5, method=APPROVE)
    assert send(alice, bob, 2**256 - 1) == "0x0", "more than she has, so it reverts"
    catch_up()
    assert penstock("table", "add", example, "watchlist", alice, "--wait").returncode == 0
    database.execute("UPDATE streamling.watched_wallets SET value = %s", bob)
    send(alice, issuer, 6)
    send(alice, bob, 7)
    send(bob, bob, 0)
    catch_up()
    assert penstock("table", "add", example, "watchlist", bob, "--wait").returncode == 0
    database.execute("DELETE FROM streamling.watched_wallets")
    send(bob, alice, 8)
    catch_up()
    assert run.terminate() == 0

    assert database.rows(
        """SELECT address, sender, recipient, amount, direction
           FROM wallet_transfers ORDER BY block_number"""
    ) == [
        (token, issuer, alice, 1, "in"),
        (token, issuer, alice, 2**255 + 2, "in"),
        (token, issuer, bob, 3, "in"),
        (token, alice, bob, 4, "out"),
        (token, alice, bob, 7, "in"),
        (token, bob, bob, 0, "out"),
    ]
    assert set(database.transfers("wallet_transfers")) < set(anvil.transfers(0, anvil.head()))


@pytest.mark.parametrize("for_holders", [True, False], ids=["holders", "watchlist"])
def test_balances_equal_the_tokens_own(anvil, token_bytecode, penstock, database, for_holders):
    issuer, *others = wallets = anvil.call("eth_accounts")[:5]
    token = transact(anvil, **{"from": issuer, "data": token_bytecode})["contractAddress"]
    penstock.secrets["DATABASE"], penstock.endpoints["ethereum"] = database.url, anvil.url
    file = penstock.home / "balances.yaml"
    flags = ["--address", token] if for_holders else []
    assert penstock("init", "balances", file, *flags).returncode == 0

    def payment(sender, recipient, amount):
        return {"from": sender, "to": token, "data": call_data(recipient, amount)}

    def check(run, holders):
        if not for_holders:
            assert penstock("table", "add", file, "watchlist", *holders, "--wait").returncode == 0
        anvil.call("anvil_mine", 1)
        database.wait_for_block(anvil.head(), run, "balances", "transfers")
        calls = {each: {"to": token, "data": f"0x70a08231{int(each, 16):064x}"} for each in holders}
        own = {
            each: int(anvil.call("eth_call", call, "latest"), 16) for each, call in calls.items()
        }
        stored = dict(database.rows("SELECT wallet, balance FROM balances_by_wallet"))
        assert stored == {each: balance for each, balance in own.items() if balance}

    for number, recipient in enumerate(others[:3]):
        transact(anvil, **payment(issuer, recipient, 2 ** (254 - number)))
    run = penstock.start_pipeline(file)
    for sender, recipient in [others[:2], others[1:3], (others[0], others[0]), others[2:]]:
        transact(anvil, **payment(sender, recipient, 12345))
    watched = wallets if for_holders else others[2:]
    check(run, watched)
    # The last wallet loses its only transfer.
    anvil.call("anvil_reorg", 3, [[payment(others[2], issuer, 5), 1]])
    check(run, watched)
    run.kill()
    anvil.call("anvil_reorg", 4, [[payment(issuer, others[3], 6), 0]])
    check(penstock.start_pipeline(file), wallets)
