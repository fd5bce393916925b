"""Pipelines around the dynamic table `list`, and models of what they must give."""

from pipelines import dataset, sql, table, watchlist

FACTORY = "0x33128a8fc17869897dce68ed026d694621f6fdfd"
POOL_CREATED = "0x783cca1c0412dd0d695e784568c96da2e9c22ff989357a2e8b1d9b2b4e6b7118"
BACKENDS = {
    "uncached": {},
    "triggers": {"cache": True},
    "poll": {"cache": True, "cache_sync": "poll"},
    "memory": {"backend_type": "InMemory"},
}


def watched(**keys):
    """The sinks and transforms that keep the transfers of the listed tokens."""
    kept = sql("SELECT * FROM chain WHERE dynamic_table_check('list', address)")
    return {"out": table(source="kept")}, {"list": watchlist(**keys), "kept": kept}


def deduplicated(**keys):
    """Keeps each recipient's first transfer, in a table without a key."""
    filling = {"sql": "SELECT recipient FROM chain", "visible_from": "next_row"}
    kept = sql("SELECT * FROM chain WHERE NOT dynamic_table_check('list', recipient)")
    return {"out": table(source="kept")}, {"list": watchlist(**filling | keys), "kept": kept}


def first_transfers(transfers):
    firsts = {}
    for transfer in transfers:
        firsts.setdefault(transfer.recipient, transfer)
    return list(firsts.values())


def factory(address=FACTORY, source=None, **keys):
    """Keeps every log of the factory's pools, in a table without a key."""
    pools = f"""SELECT concat('0x', substr(data, 91, 40)) FROM chain
                WHERE address = '{address}' AND split_index(topics, ',', 0) = '{POOL_CREATED}'"""
    kept = sql("SELECT id FROM chain WHERE dynamic_table_check('list', address)")
    return (
        {"out": table("pool_logs", "kept")},
        {"list": watchlist(sql=pools, **keys), "kept": kept},
        {"chain": dataset("matic.raw_logs", **source or {})},
    )


def pools_and_their_logs(node, first=0):
    pools, ids = set(), []
    for block in range(first, node.head() + 1):
        logs = node.call("eth_getLogs", {"fromBlock": hex(block), "toBlock": hex(block)})
        pools |= {"0x" + log["data"][-40:] for log in logs if log["address"] == FACTORY}
        ids += [
            f"log_{log['blockHash']}_{int(log['logIndex'], 16)}"
            for log in logs
            if log["address"] in pools
        ]
    return pools, sorted(ids)


def pool_logs(database):
    return sorted(id for (id,) in database.rows("SELECT id FROM pool_logs"))


def listed(pipeline):
    result = pipeline.penstock("table", "list", pipeline.file)
    assert result.returncode == 0, result.stderr
    return set(result.stdout.split())
