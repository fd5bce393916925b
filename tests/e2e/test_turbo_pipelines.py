"""Turbo's documented pipelines run unchanged, most while their watchlists are edited."""

from collections import Counter

import pytest
from contracts import swaps_of


def watch_in_phases(chain, database, run, pipeline, source, watchlist, phases):
    """Mines blocks under each set of keys in turn. Returns each transfer with the set it met."""
    # The start block must pass while the list is empty, wherever `latest` puts it.
    database.wait_for_block(chain.mine(), run, pipeline, source)
    seen = []
    for keys in phases:
        database.execute(f"DELETE FROM {watchlist} WHERE value <> ALL (%s)", list(keys))
        database.execute(
            f"INSERT INTO {watchlist} (value) SELECT unnest(%s::text[]) ON CONFLICT DO NOTHING",
            list(keys),
        )
        first, last = chain.head() + 1, chain.mine(10)
        database.wait_for_block(last, run, pipeline, source)
        seen += [(transfer, keys) for transfer in chain.transfers(first, last)]
    assert run.terminate() == 0
    return seen


def phases_over(values):
    """Adds a key, adds another, removes the first, empties the list."""
    [(one, _), (other, _)] = Counter(values).most_common(2)
    return [{one}, {one, other}, {other}, set()]


@pytest.fixture
def chain(devnet, penstock):
    node = devnet("--blocks=50")
    penstock.endpoints["matic"] = node.url
    return node


@pytest.fixture
def start(shared, penstock, database, chain):
    penstock.secrets.update(MY_POSTGRES=database.url, MY_POSTGRES_SECRET=database.url)
    return lambda name: penstock.start_pipeline(shared / "spec" / "pipelines" / f"{name}.yaml")


def test_token_tracker(start, chain, database):
    phases = phases_over(transfer.address for transfer in chain.transfers(1, 50))
    name, watchlist = "token-tracker", "streamling.tracked_tokens"

    seen = watch_in_phases(
        chain, database, start(name), name, "polygon_transfers", watchlist, phases
    )

    expected = [transfer for transfer, tokens in seen if transfer.address in tokens]
    assert len({transfer.address for transfer in expected}) == 2
    assert database.transfers("tracked_token_transfers") == expected


def test_erc20_filtered_transfers(start, chain, database):
    phases = phases_over(transfer.address for transfer in chain.transfers(1, 50))
    name, watchlist = "erc20-filtered-transfers", "streamling.tracked_contracts"

    seen = watch_in_phases(
        chain, database, start(name), name, "polygon_erc20_transfers", watchlist, phases
    )

    expected = [transfer for transfer, tokens in seen if transfer.address in tokens]
    assert database.transfers("erc20_transfers") == expected
    assert database.rows("SELECT DISTINCT network FROM erc20_transfers") == [("polygon",)]


def test_wallet_tracker(start, chain, database):
    phases = phases_over(transfer.sender for transfer in chain.transfers(1, 50))
    name, watchlist = "wallet-tracker", "streamling.user_wallets"

    seen = watch_in_phases(
        chain, database, start(name), name, "polygon_transfers", watchlist, phases
    )

    expected = {
        transfer: "outgoing" if transfer.sender in wallets else "incoming"
        for transfer, wallets in seen
        if wallets & {transfer.sender, transfer.recipient}
    }
    assert set(expected.values()) == {"outgoing", "incoming"}
    assert database.transfers("wallet_activity") == list(expected)
    directions = database.rows("SELECT id, direction FROM wallet_activity")
    assert dict(directions) == {transfer.id: way for transfer, way in expected.items()}


def test_uniswap_pool_tracker(start, chain, database, penstock, clickhouse):
    penstock.endpoints["base"] = chain.url
    penstock.secrets["MY_CLICKHOUSE"] = clickhouse.url
    chain.mine(280)
    run = start("uniswap-pool-tracker")
    run.wait_until(lambda: clickhouse.has_table("uniswap_swaps"))

    pools = "SELECT value FROM streamling.factory_addresses"
    run.wait_until(lambda: len(database.rows(pools)) == 33, "every pool")
    known = {pool for (pool,) in database.rows(pools)}
    expected = {tuple(map(str, swap)) for swap in swaps_of(chain) if swap[1] in known}
    swaps = """SELECT id, pool_address, sender, recipient, amount0, amount1, sqrt_price_x96,
                      liquidity, tick FROM uniswap_swaps FINAL"""
    run.wait_until(lambda: len(clickhouse.rows(swaps)) >= len(expected), "every swap")
    assert set(clickhouse.rows(swaps)) == expected != set()
