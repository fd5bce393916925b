"""Deposits on anvil show as pending at once, and are credited by a webhook only when final."""

import shutil

from contracts import transact
from pipelines import Pipeline, dataset, sql, table, watchlist


def test_only_the_deposit_that_survives_is_credited(anvil, compiled, penstock, database, hooks):
    issuer, customer, stranger = anvil.call("eth_accounts")[:3]
    code = "0x" + (compiled / "token_sol_Token.bin").read_text()
    token = transact(anvil, **{"from": issuer, "data": code})["contractAddress"]
    pipeline = Pipeline(penstock, database, anvil)
    pipeline.top_keys = {"state_secret_name": "DB"}

    def payment(recipient, amount):
        data = f"0xa9059cbb{int(recipient, 16):064x}{amount:064x}"
        return {"from": issuer, "to": token, "data": data}

    def start_on_an_empty_disk():
        for folder in filter(lambda each: each.is_dir(), penstock.home.iterdir()):
            shutil.rmtree(folder)
        transforms = {
            "customers": watchlist(),
            "deposits": sql(
                "SELECT * FROM chain WHERE dynamic_table_check('customers', recipient)"
            ),
        }
        sinks = {
            "pending": table("pending", "deposits", primary_key="id"),
            "credit": hooks.sink("credit", emit="finalized") | {"from": "deposits"},
        }
        source = dataset(start_at="latest", poll_interval="20ms")
        return pipeline.start(sinks, transforms, {"chain": source})

    def pending(run):
        anvil.call("anvil_mine", 1)
        pipeline.catch_up(run)
        return [each.amount for each in database.transfers("pending")]

    def credited():
        return [(row["_gs_op"], int(row["amount"])) for row in hooks.rows]

    run = start_on_an_empty_disk()
    database.execute("INSERT INTO streamling.watched (value) VALUES (%s)", customer)
    transact(anvil, **payment(stranger, 1))
    transact(anvil, **payment(customer, 100))
    assert pending(run) == [100]

    run.kill()
    anvil.call("anvil_reorg", 2, [])
    transact(anvil, **payment(customer, 250))
    run = start_on_an_empty_disk()
    assert pending(run) == [250]
    anvil.call("anvil_mine", 40)
    assert pending(run) == [250]
    assert credited() == []

    run.kill()
    anvil.call("anvil_mine", 100)
    run = start_on_an_empty_disk()
    run.wait_until(credited, "the credit")
    assert credited() == [("i", 250)]
    assert hooks.ids("credit") == [each.id for each in database.transfers("pending")]

    # A later deposit shows that the first is not sent again.
    assert run.terminate() == 0
    transact(anvil, **payment(customer, 7))
    anvil.call("anvil_mine", 100)
    start_on_an_empty_disk().wait_until(lambda: len(credited()) > 1, "the next credit")
    assert credited() == [("i", 250), ("i", 7)]
