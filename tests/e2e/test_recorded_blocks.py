"""Mainnet blocks give the ERC-20 transfers that other indexers found in them."""

import json

import pytest

PIPELINE = """\
name: blocks-{first}
job: true
sources:
  transfers:
    type: dataset
    dataset_name: {prefix}.erc20_transfers
    version: 1.2.0
    start_at: earliest
    filter: block_number BETWEEN {first} AND {last}
sinks:
  archive:
    type: postgres
    from: transfers
    secret_name: DATABASE
    schema: public
    table: transfers_{first}
    primary_key: id
"""
PREFIXES_AND_IDS = {
    "base": ("base", 8453),
    "ethereum": ("ethereum", 1),
    "optimism": ("optimism", 10),
    "polygon": ("matic", 137),
}


def read_lines(file):
    return [json.loads(line) for line in file.read_text().splitlines()]


def in_their_terms(transfer):
    return {
        "block_number": transfer.block_number,
        "log_index": transfer.log_index,
        "transaction_hash": transfer.transaction_hash,
        "token_address": transfer.address,
        "from_address": transfer.sender,
        "to_address": transfer.recipient,
        "value": transfer.amount,
    }


def assert_same(transfers, records):
    assert transfers
    found = [in_their_terms(transfer) for transfer in transfers]
    records = sorted(records, key=lambda record: (record["block_number"], record["log_index"]))
    assert found == [
        {key: record[key] for key in found[0]} | {"value": int(record["value"])}
        for record in records
    ]


@pytest.fixture
def recordings(shared):
    return shared / "data" / "chain"


@pytest.fixture
def loader(recordings, devnet, penstock, database, tmp_path):
    """loader(chain) serves that chain, and returns a function that loads a range of its blocks."""

    def serve(chain):
        prefix, chain_id = PREFIXES_AND_IDS[chain]
        node = devnet("--recorded", recordings / chain, "--chain-id", chain_id)
        penstock.endpoints[prefix] = node.url
        penstock.secrets["DATABASE"] = database.url

        def load(first, last):
            file = tmp_path / f"{first}.yaml"
            file.write_text(PIPELINE.format(prefix=prefix, first=first, last=last))
            run = penstock("run", file)
            assert run.returncode == 0, run.stderr
            transfers = database.transfers(f"transfers_{first}")
            assert transfers == node.transfers(first, last)
            return transfers

        return load

    return serve


@pytest.mark.parametrize("chain", PREFIXES_AND_IDS)
def test_rows_equal_chainstorage_transfers(chain, recordings, loader):
    load = loader(chain)
    files = sorted((recordings / "expected" / chain).glob("*.token_transfers.jsonl"))
    assert files
    for file in files:
        block = int(file.name.partition(".")[0])
        erc20 = [record for record in read_lines(file) if record["standard"] == "erc20"]
        assert_same(load(block, block), erc20)


def test_rows_equal_ethereum_etl_transfers(recordings, loader):
    load = loader("ethereum")
    files = sorted((recordings / "expected" / "ethereum").glob("*.etl_token_transfers.jsonl"))
    assert files
    for file in files:
        blocks = file.name.partition(".")[0]
        # ethereum-etl mixes in ERC-721 transfers, which have a fourth topic.
        erc721 = {
            (log["block_number"], log["log_index"])
            for log in read_lines(file.with_name(f"{blocks}.etl_logs.jsonl"))
            if len(log["topics"]) == 4
        }
        erc20 = [
            record
            for record in read_lines(file)
            if (record["block_number"], record["log_index"]) not in erc721
        ]
        assert_same(load(*map(int, blocks.split("-"))), erc20)
