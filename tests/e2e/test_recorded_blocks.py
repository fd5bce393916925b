"""Every dataset loads mainnet blocks, and holds what other tools found in them."""

import csv
import json
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import pytest
from pipelines import dataset, sql, table

from devtools.database import Database
from devtools.datasets import NAMES, expected_tables, stored_tables
from devtools.node import Devnet
from devtools.penstock import ROOT, Penstock

RECORDINGS = ROOT.parent / "shared" / "data" / "chain"
PREFIXES_AND_IDS = {
    "base": ("base", 8453),
    "ethereum": ("ethereum", 1),
    "optimism": ("optimism", 10),
    "polygon": ("matic", 137),
}

pytestmark = pytest.mark.skipif(not RECORDINGS.is_dir(), reason="needs ../shared")


class Loaded(NamedTuple):
    chain: str
    files: list[Path]
    tables: dict[str, list[dict]]

    def rows(self, name, blocks):
        return [row for row in self.tables[name] if row["block_number"] in blocks]


def job(prefix, blocks):
    """Logs are read across the gaps between recordings; whole blocks need a source each."""
    columns = {"raw_blocks": "number", "raw_transactions": "block_number"}
    sources = {name: dataset(f"{prefix}.{name}") for name in NAMES if name not in columns}
    unions = {}
    for name, column in columns.items():
        parts = {
            f"{name}_{block}": dataset(
                f"{prefix}.{name}", start_at=block, filter=f"{column} <= {block}"
            )
            for block in blocks
        }
        sources |= parts
        unions[name] = sql(" UNION ALL ".join(f"SELECT * FROM {part}" for part in parts))
    sinks = {f"to_{name}": table(name, name, primary_key="id") for name in NAMES}
    return {"name": "all", "job": True, "sources": sources, "transforms": unions, "sinks": sinks}


def load(chain, database):
    prefix, chain_id = PREFIXES_AND_IDS[chain]
    files = sorted((RECORDINGS / chain).glob("*.json"))
    with Penstock() as penstock:
        node = Devnet(penstock, "--recorded", RECORDINGS / chain, "--chain-id", chain_id)
        penstock.endpoints[prefix] = node.url
        penstock.secrets["DB"] = database.url
        pipeline = penstock.home / "pipeline.yaml"
        pipeline.write_text(json.dumps(job(prefix, [int(file.stem) for file in files])))
        run = penstock("run", pipeline)
        assert run.returncode == 0, run.stderr
    return Loaded(chain, files, stored_tables(database))


@pytest.fixture(scope="module")
def chains(postgres):
    return {chain: load(chain, Database(postgres.create_database())) for chain in PREFIXES_AND_IDS}


def read_lines(file):
    return [json.loads(line) for line in file.read_text().splitlines()]


def expected_files(pattern):
    """Each file, its chain and its blocks."""
    files = sorted((RECORDINGS / "expected").glob(f"*/{pattern}"))
    assert files
    for file in files:
        bounds = [int(number) for number in file.name.partition(".")[0].split("-")]
        yield file, file.parent.name, range(bounds[0], bounds[-1] + 1)


def tally(rows, *columns):
    return Counter(tuple(str(row[column]) for column in columns) for row in rows)


def test_every_field_equals_an_independent_reading(chains):
    assert sum(len(loaded.files) for loaded in chains.values()) == 27
    for loaded in chains.values():
        recordings = (json.loads(file.read_text()) for file in loaded.files)
        assert loaded.tables == expected_tables((r["block"], r["receipts"]) for r in recordings)


def test_counts_equal_those_of_the_sources_list(chains):
    lines = (RECORDINGS / "SOURCES.tsv").read_text().splitlines()
    sources = {source["file"]: source for source in csv.DictReader(lines, delimiter="\t")}
    for loaded in chains.values():
        for file in loaded.files:
            blocks = [int(file.stem)]
            counts = {
                "txs": len(loaded.rows("raw_transactions", blocks)),
                "logs": len(loaded.rows("raw_logs", blocks)),
                "erc20_transfers": len(loaded.rows("erc20_transfers", blocks)),
                "erc721_transfers": len(loaded.rows("erc721_transfers", blocks)),
                "erc1155_events": len(tally(loaded.rows("erc1155_transfers", blocks), "log_index")),
            }
            source = sources[f"{loaded.chain}/{file.name}"]
            assert counts == {key: int(source[key]) for key in counts}, file


OUR_TRANSFER = ("block_number", "log_index", "transaction_hash", "address", "sender", "recipient")
THEIR_TRANSFER = (*OUR_TRANSFER[:3], "token_address", "from_address", "to_address")


def test_transfers_equal_chainstorages(chains):
    for file, chain, blocks in expected_files("*.token_transfers.jsonl"):
        for standard, moved in (("erc20", "amount"), ("erc721", "token_id")):
            theirs = [
                record | {"moved": record.get("token_id", record.get("value"))}
                for record in read_lines(file)
                if record["standard"] == standard
            ]
            ours = chains[chain].rows(f"{standard}_transfers", blocks)
            assert tally(ours, *OUR_TRANSFER, moved) == tally(theirs, *THEIR_TRANSFER, "moved")


def test_transfers_equal_ethereum_etls(chains):
    for file, chain, blocks in expected_files("*.etl_token_transfers.jsonl"):
        # It mixes the two standards, with a token id as the value.
        ours = tally(chains[chain].rows("erc20_transfers", blocks), *OUR_TRANSFER, "amount")
        ours += tally(chains[chain].rows("erc721_transfers", blocks), *OUR_TRANSFER, "token_id")
        assert ours == tally(read_lines(file), *THEIR_TRANSFER, "value")


LOG = ("block_number", "block_hash", "log_index", "transaction_hash", "transaction_index")
LOG += ("address", "data", "topics")


def test_logs_equal_ethereum_etls(chains):
    for file, chain, blocks in expected_files("*.etl_logs.jsonl"):
        theirs = [log | {"topics": ",".join(log["topics"])} for log in read_lines(file)]
        ours = chains[chain].rows("raw_logs", blocks)
        assert tally(ours, *LOG, "block_timestamp") == tally(theirs, *LOG, "block_timestamp")


def test_logs_equal_real_nodes_answers(chains):
    for file, chain, blocks in expected_files("*.getLogs.json"):
        exchange = json.loads(file.read_text())
        if isinstance(exchange, list):
            query, answer = {}, exchange[1]["result"]
        else:
            query, answer = exchange["request"]["params"][0], exchange["response"]["result"]
        addresses = [address.lower() for address in query.get("address", [])]
        events = tuple(query["topics"][0]) if query.get("topics") else ""
        ours = [
            row
            for row in chains[chain].rows("raw_logs", blocks)
            if (not addresses or row["address"] in addresses) and row["topics"].startswith(events)
        ]
        recorded = {int(one.stem) for one in chains[chain].files}
        theirs = [
            log
            | {
                "block_number": int(log["blockNumber"], 16),
                "block_hash": log["blockHash"],
                "log_index": int(log["logIndex"], 16),
                "transaction_hash": log["transactionHash"],
                "transaction_index": int(log["transactionIndex"], 16),
                "topics": ",".join(log["topics"]),
            }
            for log in answer
            if int(log["blockNumber"], 16) in recorded
        ]
        assert ours
        assert tally(ours, *LOG) == tally(theirs, *LOG)


@pytest.mark.parametrize(
    ("standard", "moved"),
    [("erc20", ["amount"]), ("erc721", ["token_id"]), ("erc1155", ["token_id", "amount"])],
)
def test_transfers_equal_those_decoded_by_ethers_and_viem(standard, moved, chains):
    def arguments_of_each_row(event):
        arguments = event["args"][1:] if standard == "erc1155" else event["args"]
        if event["event"] != "erc1155_batch":
            return [arguments]
        return [[*arguments[:2], *pair] for pair in zip(*arguments[2:], strict=True)]

    events = read_lines(RECORDINGS / "expected" / "decoded_events.jsonl")
    columns = ("block_number", "log_index", "address", "sender", "recipient", *moved)
    for loaded in chains.values():
        recorded = {int(file.stem) for file in loaded.files}
        theirs = Counter(
            (str(event["block"]), str(event["log_index"]), event["address"], *arguments)
            for event in events
            if event["chain"] == loaded.chain and event["block"] in recorded
            if event["event"].startswith(f"{standard}_")
            for arguments in arguments_of_each_row(event)
        )
        assert tally(loaded.tables[f"{standard}_transfers"], *columns) == theirs
    assert chains["ethereum"].tables[f"{standard}_transfers"]
