"""A model of every dataset that shares no code with Penstock."""

from collections.abc import Iterable, Iterator
from typing import Any

from devtools.database import Database
from devtools.node import TRANSFER_TOPIC, Node

Json = dict[str, Any]
Tables = dict[str, list[Json]]

SINGLE_TOPIC = "0xc3d58168c5ae7397731d063d5bbf3d657854427343f4c083240f7aacaa2d0f62"
BATCH_TOPIC = "0x4a39dc06d4c0dbc64b70af90fd698a233a518aa5d07e595d983b8c0526c8f7fb"
NAMES = (
    "raw_logs",
    "erc20_transfers",
    "erc721_transfers",
    "erc1155_transfers",
    "raw_blocks",
    "raw_transactions",
)


def _number(text: str | None) -> int | None:
    return None if text is None else int(text, 16)


def _double(text: str | None) -> float | None:
    if text is None:
        return None
    return float(int(text, 16)) if text.startswith("0x") else float(text)


def _block_row(block: Json) -> Json:
    return {
        "id": f"block_{block['hash']}",
        "number": _number(block["number"]),
        "hash": block["hash"],
        "parent_hash": block["parentHash"],
        "nonce": block.get("nonce"),
        "sha3_uncles": block.get("sha3Uncles"),
        "logs_bloom": block.get("logsBloom"),
        "transactions_root": block.get("transactionsRoot"),
        "state_root": block.get("stateRoot"),
        "receipts_root": block.get("receiptsRoot"),
        "miner": block.get("miner"),
        "difficulty": _double(block.get("difficulty")),
        "total_difficulty": _double(block.get("totalDifficulty")),
        "size": _number(block.get("size")),
        "extra_data": block.get("extraData"),
        "gas_limit": _number(block.get("gasLimit")),
        "gas_used": _number(block.get("gasUsed")),
        "timestamp": _number(block["timestamp"]),
        "transaction_count": len(block["transactions"]),
        "base_fee_per_gas": _number(block.get("baseFeePerGas")),
        "withdrawals_root": block.get("withdrawalsRoot"),
    }


def _transaction_row(block: Json, transaction: Json, receipt: Json) -> Json:
    blobs = transaction.get("blobVersionedHashes")
    return {
        "id": f"transaction_{transaction['hash']}",
        "hash": transaction["hash"],
        "nonce": _number(transaction.get("nonce")),
        "block_hash": block["hash"],
        "block_number": _number(block["number"]),
        "transaction_index": _number(transaction["transactionIndex"]),
        "from_address": transaction["from"],
        "to_address": transaction.get("to"),
        "value": _number(transaction["value"]),
        "gas": _number(transaction["gas"]),
        "gas_price": _number(transaction.get("gasPrice")),
        "input": transaction["input"],
        "max_fee_per_gas": _number(transaction.get("maxFeePerGas")),
        "max_priority_fee_per_gas": _number(transaction.get("maxPriorityFeePerGas")),
        "transaction_type": _number(transaction.get("type")),
        "block_timestamp": _number(block["timestamp"]),
        "receipt_cumulative_gas_used": _number(receipt["cumulativeGasUsed"]),
        "receipt_gas_used": _number(receipt["gasUsed"]),
        "receipt_contract_address": receipt.get("contractAddress"),
        "receipt_status": _number(receipt.get("status")),
        "receipt_effective_gas_price": _number(receipt.get("effectiveGasPrice")),
        "receipt_root_hash": receipt.get("root"),
        "receipt_l1_fee": _number(receipt.get("l1Fee")),
        "receipt_l1_gas_used": _number(receipt.get("l1GasUsed")),
        "receipt_l1_gas_price": _number(receipt.get("l1GasPrice")),
        "receipt_l1_fee_scalar": _double(receipt.get("l1FeeScalar")),
        "receipt_l1_blob_base_fee": _number(receipt.get("l1BlobBaseFee")),
        "receipt_l1_blob_base_fee_scalar": _number(receipt.get("l1BlobBaseFeeScalar")),
        "blob_versioned_hashes": None if blobs is None else ",".join(blobs),
    }


def _word(data: bytes, at: int) -> int:
    if at + 32 > len(data):
        raise IndexError(at)
    return int.from_bytes(data[at : at + 32])


def _words(data: bytes, argument: int) -> list[int]:
    start = _word(data, 32 * argument)
    return [_word(data, start + 32 * (i + 1)) for i in range(_word(data, start))]


def _transfers(log: Json, common: Json) -> list[tuple[str, Json]]:
    """Raises IndexError or ValueError if the log does not decode."""
    topics, data = log["topics"], bytes.fromhex(log["data"][2:])
    parties = topics[1:3] if topics[0] == TRANSFER_TOPIC else topics[2:]
    sender, recipient = (f"0x{int(topic, 16):040x}" for topic in parties)
    if len(sender) > 42 or len(recipient) > 42:
        return []
    row = common | {"sender": sender, "recipient": recipient}
    if topics[0] == TRANSFER_TOPIC and len(topics) == 3:
        return [("erc20_transfers", row | {"amount": _word(data, 0)})]
    if topics[0] == TRANSFER_TOPIC:
        return [("erc721_transfers", row | {"token_id": int(topics[3], 16)})]
    if topics[0] == SINGLE_TOPIC:
        moved = [(row["id"], _word(data, 0), _word(data, 32))]
    elif topics[0] == BATCH_TOPIC:
        pairs = zip(_words(data, 0), _words(data, 1), strict=True)
        moved = [(f"{row['id']}_{place}", *pair) for place, pair in enumerate(pairs, 1)]
    else:
        return []
    columns = ("id", "token_id", "amount")
    return [("erc1155_transfers", row | dict(zip(columns, one, strict=True))) for one in moved]


def _log_rows(block: Json, log: Json) -> list[tuple[str, Json]]:
    common = {
        "id": f"log_{block['hash']}_{int(log['logIndex'], 16)}",
        "address": log["address"],
        "block_number": _number(block["number"]),
        "block_hash": block["hash"],
        "block_timestamp": _number(block["timestamp"]),
        "transaction_hash": log["transactionHash"],
        "transaction_index": _number(log["transactionIndex"]),
        "log_index": _number(log["logIndex"]),
    }
    raw = ("raw_logs", common | {"data": log["data"], "topics": ",".join(log["topics"])})
    try:
        return [raw, *_transfers(log, common)]
    except (IndexError, ValueError):
        return [raw]


def _rows(block: Json, receipts: list[Json]) -> Iterator[tuple[str, Json]]:
    yield "raw_blocks", _block_row(block)
    by_hash = {receipt["transactionHash"]: receipt for receipt in receipts}
    for transaction in block["transactions"]:
        yield "raw_transactions", _transaction_row(block, transaction, by_hash[transaction["hash"]])
    for receipt in receipts:
        for log in receipt["logs"]:
            yield from _log_rows(block, log)


def _by_id(rows: Iterable[Json]) -> list[Json]:
    return sorted(rows, key=lambda row: row["id"])


def expected_tables(blocks: Iterable[tuple[Json, list[Json]]]) -> Tables:
    """Every dataset's rows for these blocks and their receipts, ordered by id."""
    rows = [row for block, receipts in blocks for row in _rows(block, receipts)]
    return {name: _by_id(row for dataset, row in rows if dataset == name) for name in NAMES}


def canonical_tables(node: Node) -> Tables:
    numbers = map(hex, range(node.head() + 1))
    blocks = (node.call("eth_getBlockByNumber", number, True) for number in numbers)
    return expected_tables(
        (block, node.call("eth_getBlockReceipts", block["number"])) for block in blocks if block
    )


def stored_table(database: Database, name: str) -> list[Json]:
    query = """SELECT attname FROM pg_attribute
               WHERE attrelid = %s::regclass AND attnum > 0 ORDER BY attnum"""
    columns = [column for (column,) in database.rows(query, name)]
    rows = database.rows(f"SELECT * FROM {name}")
    return _by_id(dict(zip(columns, row, strict=True)) for row in rows)


def stored_tables(database: Database) -> Tables:
    """As canonical_tables, but read from a table for each dataset, named after it."""
    return {name: stored_table(database, name) for name in NAMES}
