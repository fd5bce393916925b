"""Factory pipelines follow the real Uniswap V3 contracts on anvil."""

import json

import pytest
from contracts import NODE_MODULES, swaps_of, transact

from devtools.penstock import ROOT

FACTORY_ON_BASE = "0x33128a8fc17869897dce68ed026d694621f6fdfd"
ARTIFACT = "@uniswap/v3-core/artifacts/contracts/UniswapV3Factory.sol/UniswapV3Factory.json"
OPEN, SELL = "0xb95460f8", "0x18061cea"


class Market:
    """Two factories, of which the pipelines follow one, and a trader for each."""

    def __init__(self, anvil, compiled):
        self.anvil, self.account = anvil, anvil.call("eth_accounts")[0]
        factory_code = json.loads((NODE_MODULES / ARTIFACT).read_text())["bytecode"]
        # Its constructor runs in place, since the factory checks its own address.
        anvil.call("anvil_setCode", FACTORY_ON_BASE, factory_code)
        deployed = anvil.call("eth_call", {"to": FACTORY_ON_BASE}, "latest")
        self.send(to=FACTORY_ON_BASE)
        anvil.call("anvil_setCode", FACTORY_ON_BASE, deployed)
        other_factory = self.send(data=factory_code)["contractAddress"]

        trader_code = "0x" + (compiled / "trader_sol_Trader.bin").read_text()
        self.trader, self.stranger = (self.send(data=trader_code)["contractAddress"] for _ in "12")
        self.open_pool(self.stranger, other_factory)

    def send(self, **transaction):
        receipt = transact(self.anvil, **{"from": self.account, **transaction})
        assert receipt["status"] == "0x1"
        return receipt

    def open_pool(self, trader, factory=FACTORY_ON_BASE):
        created, *_ = self.send(to=trader, data=f"{OPEN}{int(factory, 16):064x}")["logs"]
        return "0x" + created["data"][-40:]

    def sale(self, trader, amount):
        return {"from": self.account, "to": trader, "data": f"{SELL}{amount:064x}"}


def follow_through_a_reorg(market, run, stored_swaps, stored_pools, columns=range(9)):
    """`stored_swaps` gives these columns of `swaps_of`, as text."""

    def expect(amounts, pools):
        swaps = [swap for swap in swaps_of(market.anvil) if swap[1] in pools]
        assert [swap[4] for swap in swaps] == amounts
        assert all(-swap[4] < swap[5] < 0 for swap in swaps), "the pool pays out less a fee"
        run.wait_until(lambda: {row[0] for row in stored_swaps()} == {swap[0] for swap in swaps})
        assert sorted(stored_swaps()) == sorted(
            tuple(str(swap[i]) for i in columns) for swap in swaps
        )
        assert stored_pools() == pools

    first = market.open_pool(market.trader)
    market.send(**market.sale(market.trader, 10**18))
    market.send(**market.sale(market.stranger, 5000))
    market.send(**market.sale(market.trader, 2 * 10**18))
    second = market.open_pool(market.trader)
    market.send(**market.sale(market.trader, 3 * 10**18))
    expect([10**18, 2 * 10**18, 3 * 10**18], {first, second})

    market.anvil.call("anvil_reorg", 3, [[market.sale(market.trader, 4 * 10**22), 1]])
    market.anvil.call("anvil_mine", 1)
    expect([10**18, 4 * 10**22], {first})


@pytest.fixture
def market(anvil, compiled, penstock):
    penstock.endpoints["base"] = anvil.url
    return Market(anvil, compiled)


def test_turbos_factory_pipeline_unchanged(market, shared, penstock, database, clickhouse):
    penstock.secrets.update(MY_POSTGRES=database.url, MY_CLICKHOUSE=clickhouse.url)
    swaps = """SELECT id, pool_address, sender, recipient, amount0, amount1, sqrt_price_x96,
                      liquidity, tick FROM uniswap_swaps FINAL"""
    pools = "SELECT value FROM streamling.factory_addresses"
    follow_through_a_reorg(
        market,
        penstock.start_pipeline(shared / "spec" / "pipelines" / "uniswap-pool-tracker.yaml"),
        lambda: clickhouse.rows(swaps) if clickhouse.has_table("uniswap_swaps") else [],
        lambda: {pool for (pool,) in database.rows(pools)},
    )


def test_the_factory_example(market, penstock, database):
    penstock.secrets["DATABASE"] = database.url
    swaps = "SELECT id, pool, amount0::text, amount1::text FROM pool_swaps"
    pools = "SELECT value FROM streamling.uniswap_pools"
    follow_through_a_reorg(
        market,
        penstock.start_pipeline(ROOT / "examples" / "factory-pools.yaml"),
        lambda: database.rows(swaps),
        lambda: {pool for (pool,) in database.rows(pools)},
        columns=(0, 1, 4, 5),
    )
