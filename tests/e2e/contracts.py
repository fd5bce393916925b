"""Sends transactions to anvil, and reads Uniswap's logs with no help from Penstock."""

from devtools.penstock import ROOT
from devtools.waiting import wait_until

NODE_MODULES = ROOT / "build" / "node" / "node_modules"
SWAP_TOPIC = "0xc42079f94a6350d7e6235f29174924f928cc2ac818eb64fed8004e115fbcca67"


def transact(node, **transaction):
    """Returns the receipt. The fixed gas lets a transaction that reverts into a block."""
    sent = node.call("eth_sendTransaction", transaction | {"gas": hex(12_000_000)})
    return wait_until(lambda: node.call("eth_getTransactionReceipt", sent), "a receipt")


def signed(word):
    return int.from_bytes(bytes.fromhex(word), signed=True)


def swaps_of(node):
    """id, sender, recipient and the five numbers of each Uniswap V3 swap."""
    query = {"fromBlock": "0x0", "toBlock": "latest", "topics": [SWAP_TOPIC]}
    return [
        (
            f"log_{log['blockHash']}_{int(log['logIndex'], 16)}",
            log["address"],
            *("0x" + topic[-40:] for topic in log["topics"][1:]),
            *(signed(log["data"][at : at + 64]) for at in range(2, 322, 64)),
        )
        for log in node.call("eth_getLogs", query)
    ]
