"""Parquet to a bucket, as DuckDB reads it, and files from a bucket."""

import gzip
import json
import shutil
from datetime import date, datetime
from decimal import Decimal

import duckdb
import pytest
from pipelines import Pipeline, dataset, s3_sink, script, sql, table, watchlist

from devtools.gate import Gate
from devtools.s3 import KEY_ID, SECRET_KEY
from devtools.waiting import PATIENCE_SECONDS

FINAL = 60  # Of the chain below.
QUICK = {"batch_flush_interval": "20ms"}
FAST = {"chain": dataset(poll_interval="20ms")}


@pytest.fixture
def chain(penstock, database, devnet):
    node = devnet("--blocks=120", "--transfers-per-block=5", "--finality-depth=60")
    return Pipeline(penstock, database, node)


@pytest.fixture
def read(bucket, tmp_path):
    def query(columns="id, amount::BIGNUM::VARCHAR", rest=""):
        files = [str(file) for file in bucket.copy_to(tmp_path) if file.suffix == ".parquet"]
        options = "hive_partitioning = true, hive_types_autocast = false, union_by_name = true"
        source = f"read_parquet(?, {options})"
        return (
            duckdb.execute(f"SELECT {columns} FROM {source} {rest}", [files]).fetchall()
            if files
            else []
        )

    return query


def final_rows(chain):
    return sorted((t.id, str(t.amount)) for t in chain.node.transfers(0, chain.node.head() - FINAL))


def test_the_folder_has_the_final_chain_with_exact_amounts(chain, bucket, read):
    sinks = {"out": s3_sink(bucket, prefix="/chains/base/", partition_columns="address", **QUICK)}
    run = chain.start(sinks, sources=FAST)
    for depth in (5, 50, 20):
        chain.fork(depth)
        chain.node.mine(30)
    run.wait_until(lambda: len(read()) >= len(final_rows(chain)))
    assert sorted(read()) == final_rows(chain)
    transfers = chain.node.transfers(0, chain.node.head() - FINAL)
    assert sorted(read("id, address, _gs_op")) == sorted((t.id, t.address, "i") for t in transfers)
    assert read("sum(amount::BIGNUM)::VARCHAR") == [(str(sum(t.amount for t in transfers)),)]
    assert all(key.startswith("chains/base/address=0x") for key in bucket.objects())


def test_rows_wait_for_a_file_of_useful_size_or_a_stop(chain, bucket, read):
    run = chain.start({"out": s3_sink(bucket), "head": table(emit="finalized")}, sources=FAST)
    for _ in range(3):
        chain.database.wait_for_block(chain.node.mine(4) - FINAL, run, "test", "chain")
    assert bucket.objects() == {}
    assert run.terminate() == 0
    assert len(bucket.objects()) == 1
    assert sorted(read()) == final_rows(chain)


def test_every_type_is_read_back(chain, bucket, read):
    query = f"""SELECT id, to_u256('{2**256 - 1}') AS wide, [to_i256('-5'), NULL] AS list,
                       named_struct('n', amount - amount, 'b', true) AS nested,
                       CAST('1.50' AS DECIMAL(38,2)) AS price,
                       CAST('0.1' AS DECIMAL(50,20)) AS long, to_timestamp(5) AS at,
                       CAST('2024-02-29' AS DATE) AS day, unhex('00ff') AS bytes,
                       INTERVAL '1 day' AS span, NULL AS nothing, 'a/b =é%' AS odd,
                       CAST(NULL AS TEXT) AS absent
                FROM chain"""
    sinks = {"out": s3_sink(bucket, "typed", partition_columns="odd, absent")}
    chain.run_job(sinks, {"typed": sql(query)})
    assert read("* EXCLUDE (id, _gs_op)", "LIMIT 1") == [
        (
            str(2**256 - 1),
            ["-5", None],
            {"n": "0", "b": True},
            Decimal("1.50"),
            "0.1" + "0" * 19,
            datetime(1970, 1, 1, 0, 0, 5),
            date(2024, 2, 29),
            b"\0\xff",
            "1 days",
            None,
            None,
            "a/b =é%",
        )
    ]


@pytest.mark.parametrize(
    "change", [{}, {"batch_size": 7, "parallelism": 3, "primary_key": "sender"}, "sql"]
)
def test_a_kill_amid_the_uploads_doubles_nothing_whatever_is_edited(
    chain, bucket, read, penstock, change
):
    gate = penstock.enter(Gate(bucket.server.url))
    sink = s3_sink(
        bucket,
        "all",
        endpoint=gate.url,
        partition_columns="address",
        max_concurrent_partition_uploads=1,
        **QUICK,
    )
    gate.withhold_reply_to(rb"PUT /", after=2)
    run = chain.start({"out": sink}, {"all": sql("SELECT * FROM chain")})
    assert gate.has_withheld.wait(PATIENCE_SECONDS), run.stderr
    run.kill()
    gate.cut()
    assert 0 < len(read()) < len(final_rows(chain))
    chain.node.mine(5)
    query = "SELECT *, 1 AS added FROM chain" if change == "sql" else "SELECT * FROM chain"
    chain.run_job({"out": sink | ({} if change == "sql" else change)}, {"all": sql(query)})
    assert sorted(read()) == final_rows(chain)


def test_it_does_not_write_its_rows_again(chain, bucket, read, penstock):
    bucket.put("batch_of_turbo.txt", "")
    sinks = {"out": s3_sink(bucket)}
    chain.run_job(sinks)
    written = bucket.objects()
    assert (
        "would write them twice" in chain.run_job(sinks, flags=["--clear-state"], expect=1).stderr
    )
    chain.run_job({"renamed": sinks["out"]})
    shutil.rmtree(penstock.home / "state")
    assert "restore the pipeline's state" in chain.run_job(sinks, expect=1).stderr
    assert bucket.objects() == written

    chain.run_job(sinks := {"out": s3_sink(bucket, prefix="again")})
    [again] = bucket.objects("again/")
    bucket.delete(again)
    chain.run_job(sinks, flags=["--clear-state"])
    assert len(bucket.objects("again/")) == 1


def test_shards_share_a_folder_and_a_stream_goes_on(chain, bucket, read, penstock):
    sinks, sources = {"out": s3_sink(bucket)}, {"chain": dataset(start_at=0, end_block=49)}
    chain.run_job(sinks, sources=sources, flags=["--shard=0/2"])
    shutil.move(penstock.home / "state", penstock.home / "kept")
    refused = chain.run_job(sinks, sources=sources, flags=["--shard=0/2"], expect=1)
    assert "would write them twice" in refused.stderr
    refused = chain.run_job(sinks, sources=sources, flags=["--shard=1/4"], expect=1)
    assert "would write them twice" in refused.stderr
    shutil.rmtree(penstock.home / "state", ignore_errors=True)
    shutil.move(penstock.home / "kept", penstock.home / "state")
    chain.run_job(sinks, sources=sources, flags=["--shard=1/2"])
    chain.run_job(sinks, sources={"chain": dataset(start_at=0)})
    assert sorted(read()) == final_rows(chain)


def test_a_shard_refuses_the_folder_of_an_undivided_run(chain, bucket, penstock):
    sinks, sources = {"out": s3_sink(bucket)}, {"chain": dataset(start_at=0, end_block=49)}
    chain.run_job(sinks, sources=sources)
    shutil.rmtree(penstock.home / "state")
    refused = chain.run_job(sinks, sources=sources, flags=["--shard=1/2"], expect=1)
    assert "would write them twice" in refused.stderr


@pytest.mark.parametrize(("column", "status"), [("amount", 0), ("{check} AS is_out", 2)])
def test_history_may_not_change_a_row_that_is_in_a_file(chain, bucket, penstock, column, status):
    check = "dynamic_table_check('watched', sender)"
    query = f"""SELECT id, {column.format(check=check)} FROM chain
                WHERE {check} OR dynamic_table_check('watched', recipient)"""
    transforms = {"watched": watchlist(backfill=True), "mine": sql(query)}
    result = penstock("validate", chain.write({"out": s3_sink(bucket, "mine")}, transforms))
    assert (result.returncode, "never takes one back" in result.stderr) == (status, status != 0)


def test_a_partitions_value_keeps_a_nul(chain, bucket):
    code = r"({id}) => ({id, tag: 'a\0b'})"
    transforms = {"tagged": script(code, schema={"id": "string", "tag": "string"})}
    chain.run_job({"out": s3_sink(bucket, "tagged", partition_columns="tag")}, transforms)
    [key] = bucket.objects()
    assert "tag=a%00b/" in key


def test_a_value_too_long_for_a_folder_is_a_dead_letter(chain, bucket, read):
    query = (
        "SELECT *, repeat('x', CASE WHEN block_number = 9 THEN 300 ELSE 1 END) AS tag FROM chain"
    )
    sink, transforms = s3_sink(bucket, "tagged", partition_columns="tag"), {"tagged": sql(query)}
    assert "too long a name" in chain.run_job({"out": sink}, transforms, expect=1).stderr
    chain.run_job({"out": sink | {"on_error": "dead_letter"}}, transforms)
    letters = chain.penstock("dead-letters", chain.file, "--json").stdout.splitlines()
    aside = [json.loads(line)["row"] for line in letters]
    assert {row["block_number"] for row in aside} == {9}
    assert sorted(read() + [(row["id"], row["amount"]) for row in aside]) == final_rows(chain)


@pytest.mark.parametrize(
    ("keys", "status", "problem"),
    [
        ({"bucket": "no-such-bucket"}, 1, "create the bucket"),
        (
            {"secret_name": None, "access_key_id": KEY_ID, "secret_access_key": "hunter2"},
            1,
            "check the keys",
        ),
        ({"secret_name": None}, 1, "no keys were given"),
        ({"secret_access_key": "hunter2"}, 2, "keep one of the two"),
        ({"secret_name": None, "secret_access_key": ["hunter2"]}, 2, "must be text"),
        ({"allow_http": False}, 2, "`allow_http` is false"),
        ({"bucket": "a b"}, 2, "cannot be the name of a bucket"),
        ({"prefix": "a/../b"}, 2, "cannot have . or .."),
        ({"partition_columns": "adress"}, 2, "did you mean 'address'?"),
    ],
)
def test_mistakes_are_named_and_show_no_key(chain, bucket, keys, status, problem):
    log = chain.run_job({"out": s3_sink(bucket) | keys}, expect=status).stderr
    assert problem in log
    assert "hunter2" not in log


def test_keys_come_from_a_stored_secret_or_the_usual_variables(chain, bucket, read, penstock):
    del penstock.secrets["S3"]
    assert (
        "the s3 secret"
        in penstock("secret", "create", "S3", "--value", f"{KEY_ID}:{SECRET_KEY}").stdout
    )
    assert penstock("validate", chain.write({"out": s3_sink(bucket)})).returncode == 0
    variables = {
        "AWS_ACCESS_KEY_ID": KEY_ID,
        "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
        "AWS_ENDPOINT_URL": bucket.server.url,
    }
    file = chain.write({"out": s3_sink(bucket, secret_name=None, endpoint=None)}, job=True)
    assert penstock("run", file, env=variables).returncode == 0
    assert sorted(read()) == final_rows(chain)


def files_in(bucket, path, format, scheme="s3", **keys):
    source = {"type": "file", "path": f"{scheme}://{bucket.name}/{path}", "format": format}
    return {"chain": source | {"secret_name": "S3", "endpoint": bucket.server.url, **keys}}


def test_a_source_reads_what_the_sink_wrote(chain, bucket, database):
    chain.run_job({"files": s3_sink(bucket, prefix="lake", partition_columns="address")})
    keys = {"mode": {"type": "bounded"}, "schema": {"amount": "uint256"}}
    chain.top_keys["name"] = "reader"
    for _ in range(2):
        chain.run_job({"out": table()}, sources=files_in(bucket, "lake/", "parquet", "s3a", **keys))
        assert database.transfers("transfers") == chain.node.transfers(0, FINAL)


def test_a_source_follows_a_folder_through_kills_and_outages(chain, bucket, database, penstock):
    gate = penstock.enter(Gate(bucket.server.url))
    bucket.put("in/day=1/b c+d.csv", "id\n1\n2")
    bucket.put("in/_temporary/a.csv", "id\n0\n")
    bucket.put("inside/a.csv", "id\n0\n")
    mode = {"type": "continuous", "poll_interval": "20ms"}
    nodes = {"out": table()}, {}, files_in(bucket, "in", "csv", mode=mode, endpoint=gate.url)

    def expect(*ids):
        run.wait_until(lambda: database.value("SELECT count(*) FROM transfers") >= len(ids))
        assert database.rows("SELECT id FROM transfers ORDER BY id") == [(id,) for id in ids]

    run = chain.start(*nodes)
    expect(1, 2)
    gate.close()
    run.wait_for_log("trying again")
    bucket.put("in/day=0/a.csv.gz", gzip.compress(b"id\n3\n"))
    gate.is_open = True
    expect(1, 2, 3)
    run.kill()
    bucket.put("in/day=1/b c+d.csv", "id\n1\n2\n4\n")
    bucket.put("in/day=0/copy.csv", "id\n3\n")
    run = chain.start(*nodes)
    expect(1, 2, 3, 4)
    bucket.put("in/day=1/b c+d.csv", "id\n9\n9\n9\n9\n")
    run.wait_for_log("has been rewritten")


def test_a_source_of_one_object_and_what_is_missing(chain, bucket, database, penstock):
    bucket.put("rows.txt", '{"id": 5}\n')
    bounded = {"mode": {"type": "bounded"}}
    missing = chain.run_job(
        {"out": table()}, sources=files_in(bucket, "row", "json", **bounded), expect=2
    )
    assert "has no rows yet" in missing.stderr
    chain.run_job({"out": table()}, sources=files_in(bucket, "rows.txt", "json", "gs", **bounded))
    assert database.rows("SELECT id FROM transfers") == [(5,)]
    offline = penstock("validate", "--offline", chain.file)
    assert (offline.returncode, "is not read offline" in offline.stderr) == (0, True)
