"""The least that a client can do: it subscribes, fetches each block's logs and inserts them."""

import json
import sys

import psycopg
from websockets.sync.client import connect

from devtools.node import TRANSFER_TOPIC

TABLE = """CREATE TABLE timed.transfers (
    id text COLLATE "C" PRIMARY KEY, block_number bigint, block_timestamp bigint, block_hash text,
    transaction_hash text, transaction_index bigint, log_index bigint, address text, sender text,
    recipient text, amount numeric(78))"""


def request(method: str, parameter: object) -> str:
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": [parameter]})


def main(node_url: str, database_url: str) -> None:
    with (
        connect(node_url, compression=None, proxy=None) as heads,
        connect(node_url, compression=None, proxy=None) as node,
        psycopg.connect(database_url, autocommit=True) as database,
    ):
        database.execute(TABLE)
        heads.send(request("eth_subscribe", "newHeads"))
        heads.recv()
        print("is running", file=sys.stderr, flush=True)
        for message in heads:
            head = json.loads(message)["params"]["result"]
            block = int(head["number"], 16), int(head["timestamp"], 16), head["hash"]
            query = {"blockHash": head["hash"], "topics": [TRANSFER_TOPIC]}
            node.send(request("eth_getLogs", query))
            logs = json.loads(node.recv())["result"]
            with database.cursor().copy("COPY timed.transfers FROM STDIN") as copy:
                for log in logs:
                    index = int(log["logIndex"], 16)
                    place = log["transactionHash"], int(log["transactionIndex"], 16), index
                    parties = ("0x" + topic[-40:] for topic in log["topics"][1:])
                    transfer = log["address"], *parties, int(log["data"], 16)
                    copy.write_row((f"log_{head['hash']}_{index}", *block, *place, *transfer))


if __name__ == "__main__":
    main(*sys.argv[1:])
