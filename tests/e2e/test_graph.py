import json

from pipelines import dataset, sql, table, watchlist


def test_two_chains_through_chained_transforms_into_several_sinks(
    pipeline, penstock, database, devnet
):
    base = devnet("--blocks=12", "--transfers-per-block=4", "--seed=9")
    penstock.endpoints["base"] = base.url
    sources = {"chain": dataset(), "raw.base": dataset("base.erc20_transfers")}
    transforms = {
        "even": sql("SELECT id, amount, network FROM merged WHERE block_number % 2 = 0"),
        "merged": sql(
            "SELECT *, 'matic' AS network FROM chain UNION ALL SELECT *, 'base' FROM raw.base"
        ),
    }
    sinks = {
        "everything": table(source="merged", primary_key="id", parallelism=2),
        "only_base": table("base", "raw.base"),
        "screen": {"type": "print", "from": "even"},
        "nowhere": {"type": "blackhole", "from": "chain"},
    }
    result = pipeline.run_job(sinks, transforms, sources)

    networks = {"matic": pipeline.all_transfers(), "base": base.transfers(0, base.head())}
    assert set(database.transfers("transfers")) == {*networks["matic"], *networks["base"]}
    assert database.transfers("base") == networks["base"]
    printed = [json.loads(line) for line in result.stdout.splitlines()]
    for network, transfers in networks.items():
        assert [row for row in printed if row["network"] == network] == [
            {"id": each.id, "amount": str(each.amount), "network": network, "_gs_op": "i"}
            for each in transfers
            if each.block_number % 2 == 0
        ]
    assert f"sink 'nowhere': {len(networks['matic'])} rows written" in result.stderr


def test_raw_logs_keep_every_log_and_join_its_topics(pipeline, database):
    pipeline.run_job({"out": table("logs")}, sources={"chain": dataset("matic.raw_logs")})

    logs = pipeline.node.call("eth_getLogs", {"fromBlock": "0x0", "toBlock": "latest"})
    assert database.rows(
        "SELECT id, address, topics, data FROM logs ORDER BY block_number, log_index"
    ) == [
        (
            f"log_{log['blockHash']}_{int(log['logIndex'], 16)}",
            log["address"],
            ",".join(log["topics"]),
            log["data"],
        )
        for log in logs
    ]


def test_a_failing_expression_stops_with_its_node_and_row(pipeline):
    transforms = {"ratio": sql("SELECT id, 1 / (block_number - 7) AS r FROM chain")}
    failed = pipeline.run_job({"out": table(source="ratio")}, transforms, expect=1)

    assert "transform 'ratio'" in failed.stderr
    assert "1 / (block_number - 7)" in failed.stderr


WATCHED = {"hits": sql("SELECT * FROM chain WHERE dynamic_table_check('list', recipient)")}


def test_a_dynamic_table_is_created_as_documented(pipeline, database):
    custom = watchlist(schema="my_app", column="addr", time_column="created_at")
    pipeline.run_job({"out": table(source="hits")}, {"list": custom, **WATCHED})

    assert database.rows(
        """SELECT column_name, data_type, column_default FROM information_schema.columns
           WHERE table_schema = 'my_app' AND table_name = 'watched' ORDER BY ordinal_position"""
    ) == [("addr", "text", None), ("created_at", "timestamp with time zone", "clock_timestamp()")]
    assert database.position("test", "chain") == pipeline.node.head()


def test_an_existing_dynamic_table_needs_only_select(penstock, database, devnet, pipeline):
    busy = devnet("--blocks=40", "--transfers-per-block=200")
    penstock.endpoints["matic"] = busy.url
    transfers = busy.transfers(0, busy.head())
    # More distinct keys than one query takes.
    listed = [each.id for each in transfers[::3]]
    database.execute("CREATE SCHEMA streamling; CREATE TABLE streamling.watched (value varchar)")
    database.execute("INSERT INTO streamling.watched SELECT unnest(%s::text[])", listed)
    database.execute(
        """CREATE ROLE list_reader LOGIN PASSWORD 'plain';
           GRANT USAGE ON SCHEMA streamling TO list_reader;
           GRANT SELECT ON streamling.watched TO list_reader"""
    )
    penstock.secrets["READER"] = "postgres://list_reader:plain@" + database.url.split("@")[1]

    transforms = {
        "list": watchlist(secret_name="READER"),
        "hits": sql("SELECT * FROM chain WHERE dynamic_table_check('list', id)"),
    }
    pipeline.run_job({"out": table(source="hits")}, transforms)
    assert len(listed) > 2000
    assert database.transfers("transfers") == transfers[::3]
    assert database.rows("SELECT tablename FROM pg_tables WHERE schemaname = 'streamling'") == [
        ("watched",)
    ]
