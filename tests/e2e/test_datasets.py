"""Every dataset on the simulated chain, and the verb that describes them."""

import json

import pytest
from pipelines import EveryDataset, Pipeline, dataset, sql, table

from devtools.datasets import NAMES


def test_every_dataset_follows_reorgs_and_resumes(devnet, penstock, database):
    chain = devnet("--blocks=40", "--transfers-per-block=6", "--finality-depth=8", "--erc1155")
    pipeline = EveryDataset(penstock, database, chain)
    run = pipeline.follow()
    assert all(pipeline.tables_once_level(run).values())

    pipeline.fork(5)
    pipeline.tables_once_level(run)

    run.kill()
    pipeline.fork(7)
    chain.mine(30)
    pipeline.tables_once_level(pipeline.follow())


def test_a_range_of_blocks_is_given_by_number_and_resumes_under_an_alias(
    devnet, penstock, database
):
    pipeline = Pipeline(penstock, database, devnet("--blocks=300", "--transfers-per-block=1"))
    for name in ("matic.raw_blocks", "matic.blocks"):
        source = dataset(name, filter="number BETWEEN 7 AND 250")
        pipeline.run_job({"all": table("blocks")}, sources={"chain": source})
        assert database.rows("SELECT number FROM blocks ORDER BY 1") == [
            (number,) for number in range(7, 251)
        ]


def test_rows_of_one_batch_transfer_keep_their_order_and_aliases(devnet, penstock, database):
    pipeline = Pipeline(penstock, database, devnet("--blocks=5", "--erc1155"))
    pipeline.run_job(
        {"all": table("every", "moved"), "last": table("last", "moved", primary_key="log")},
        {"moved": sql("SELECT id, to_address, split_part(id, '_', 2) AS log FROM chain")},
        {"chain": dataset("matic.erc1155_transfers", batch_size=1)},
    )
    assert database.value("SELECT count(to_address) FROM every") == 15
    assert database.rows("SELECT split_part(id, '_', 4) FROM last") == [("2",)] * 5


def test_list_names_every_dataset_and_chain(penstock):
    listed = json.loads(penstock("dataset", "list", "--json").stdout)
    names = (*NAMES, "raw_traces", "native_transfers", "balances")
    assert tuple(one["name"] for one in listed["datasets"]) == names
    assert {"prefix": "matic", "chain_id": 137} in listed["chains"]
    text = penstock("dataset", "list").stdout
    assert all(word in text for word in (*NAMES, "receipt_transactions", "base_sepolia"))


def test_get_shows_columns_types_and_aliases(penstock):
    shown = penstock("turbo", "dataset", "get", "base.blocks", "--outputFormat", "json").stdout
    assert shown == penstock("dataset", "get", "base.raw_blocks", "--json").stdout
    blocks = json.loads(shown)
    assert blocks["chain"] == {"prefix": "base", "chain_id": 8453}
    assert (blocks["primary_key"], blocks["block_column"]) == (["id"], "number")
    assert {"name": "difficulty", "type": "DOUBLE", "aliases": []} in blocks["columns"]

    lines = penstock("dataset", "get", "erc721_transfers").stdout.splitlines()
    assert ["sender", "TEXT", "(also", "from_address)"] in [line.split() for line in lines]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("base.decoded_logs", "dataset 'decoded_logs' is not supported"),
        ("base.transactions", "did you mean 'raw_transactions'?"),
        ("base.erc721_transfer", "did you mean 'erc721_transfers'?"),
        ("solana.blocks", "EVM chains only"),
        ('ba"se.logs', "cannot name a chain"),
    ],
)
def test_other_names_are_refused_alike_by_the_verb_and_in_a_pipeline(name, message, penstock):
    file = penstock.home / "pipeline.yaml"
    sinks = {"out": {"type": "blackhole", "from": "chain"}}
    file.write_text(json.dumps({"name": "p", "sources": {"chain": dataset(name)}, "sinks": sinks}))
    for result in (penstock("dataset", "get", name), penstock("validate", "--offline", file)):
        assert result.returncode == 2
        assert message in result.stderr
