"""Sends transactions to anvil, and reads Uniswap's logs with no help from Penstock."""

import json

from devtools.penstock import ROOT
from devtools.provider import Provider, Reply
from devtools.waiting import wait_until

NODE_MODULES = ROOT / "build" / "node" / "node_modules"
SWAP_TOPIC = "0xc42079f94a6350d7e6235f29174924f928cc2ac818eb64fed8004e115fbcca67"


def transact(node, **transaction):
    """Returns the receipt. The fixed gas lets a transaction that reverts into a block."""
    sent = node.call("eth_sendTransaction", transaction | {"gas": hex(12_000_000)})
    return wait_until(lambda: node.call("eth_getTransactionReceipt", sent), "a receipt")


def deploy(node, compiled, name, **more):
    """From the node's first account."""
    code = "0x" + next(compiled.glob(f"*_sol_{name}.bin")).read_text()
    sender = node.call("eth_accounts")[0]
    return transact(node, **{"from": sender, "data": code}, **more)["contractAddress"]


def encode(node, signature, *words):
    """A call whose arguments are addresses and numbers."""
    selector = node.call("web3_sha3", "0x" + signature.encode().hex())[:10]
    numbers = (int(each, 16) if isinstance(each, str) else each for each in words)
    return selector + "".join(f"{number:064x}" for number in numbers)


class Editor(Provider):
    """Lets `edit(call, answer)` change each answer in place."""

    def __init__(self, upstream, edit=lambda call, answer: None):
        super().__init__(upstream)
        self.edit = edit

    def answer(self, body):
        calls, answers = json.loads(body), json.loads(super().answer(body).body)
        by_id = {each["id"]: each for each in (answers if type(answers) is list else [answers])}
        for call in calls if type(calls) is list else [calls]:
            self.edit(call, by_id[call["id"]])
        return Reply(json.dumps(answers).encode())


def refuse(answer, message, code=-32000):
    answer.pop("result", None)
    answer["error"] = {"code": code, "message": message}


def without(prefix):
    """For an Editor: the methods that begin so do not exist."""

    def edit(call, answer):
        if call["method"].startswith(prefix):
            refuse(answer, f"the method {call['method']} does not exist/is not available", -32601)

    return edit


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
