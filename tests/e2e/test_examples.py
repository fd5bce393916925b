from collections import Counter

import duckdb
import pytest
from manual import code_blocks
from watchlists import first_transfers, pools_and_their_logs

from devtools.penstock import ROOT
from devtools.receiver import Answer, Receiver
from devtools.registry import Registry


@pytest.fixture
def example(pipeline, penstock, database):
    penstock.secrets["DATABASE"] = database.url
    penstock.endpoints.update(ethereum=pipeline.node.url, base=pipeline.node.url)

    def run(name, source):
        process = penstock.start_pipeline(ROOT / "examples" / f"{name}.yaml")
        database.wait_for_block(pipeline.node.mine(40), process, name, source)
        assert "warning" not in process.stderr

    return run


def test_token_tracker(example, pipeline, penstock, database):
    [(token, _)] = Counter(t.address for t in pipeline.all_transfers()).most_common(1)
    penstock("table", "add", ROOT / "examples" / "token-tracker.yaml", "tokens", token.upper())
    example("token-tracker", "transfers")
    expected = [t for t in pipeline.node.transfers(31, 70) if t.address == token]
    assert database.transfers("token_transfers") == expected != []


def test_factory_pools(example, pipeline, database):
    example("factory-pools", "logs")
    swaps = sorted(id for (id,) in database.rows("SELECT id FROM pool_swaps"))
    assert swaps == pools_and_their_logs(pipeline.node)[1] != []


def test_first_transfers(example, pipeline, database):
    example("first-transfers", "transfers")
    assert database.transfers("first_transfers") == first_transfers(pipeline.node.transfers(31, 70))


def test_load_csv(penstock, database):
    penstock.secrets["DATABASE"] = database.url
    assert penstock("run", ROOT / "examples" / "load-csv.yaml").returncode == 0
    assert database.rows("SELECT lower(right(wallet, 2)), amount FROM payouts ORDER BY id") == [
        ("a1", 15 * 10**17),
        ("b2", 250 * 10**18),
    ]


def test_transfer_alerts(pipeline, penstock):
    receiver = penstock.enter(Receiver())
    text = (ROOT / "examples" / "transfer-alerts.yaml").read_text()
    pipeline.file.write_text(text.replace("http://127.0.0.1:8000", receiver.url))
    penstock.secrets["HOOK_KEY"] = "whsec_" + "a" * 32
    penstock.endpoints["ethereum"] = pipeline.node.url
    run = penstock.start_pipeline(pipeline.file)
    large = [t for t in pipeline.node.transfers(31, pipeline.node.mine(5)) if t.amount >= 10**6]
    run.wait_until(lambda: len(receiver.rows) >= len(large))
    sent = [(row["id"], row["amount"]) for row in receiver.rows]
    assert sent == [(t.id, str(t.amount)) for t in large] != []


def test_transfers_to_kafka(pipeline, penstock, mock_kafka):
    penstock.secrets["KAFKA"] = mock_kafka.url
    penstock.endpoints["ethereum"] = pipeline.node.url
    run = penstock.start_pipeline(ROOT / "examples" / "transfers-to-kafka.yaml")
    ids = sorted(t.id.encode() for t in pipeline.node.transfers(31, pipeline.node.mine(5)))
    run.wait_until(lambda: sorted(m.key for m in mock_kafka.messages("erc20.transfers")) == ids)
    assert "warning" not in run.stderr


def test_classify_transfers(example, pipeline, database):
    example("classify-transfers", "transfers")
    transfers = [t for t in pipeline.node.transfers(31, 70) if t.amount]
    rows = database.rows("SELECT id, kind = 'mint', fee FROM classified_transfers")
    assert sorted(rows) == sorted(
        (t.id, not int(t.sender, 16), t.amount * 3 // 1000) for t in transfers
    )


def test_screen_senders(pipeline, penstock, database):
    service = penstock.enter(Receiver())
    service.answer = lambda request: Answer.of_json([row | {"risk": 7} for row in request.rows])
    text = (ROOT / "examples" / "screen-senders.yaml").read_text()
    pipeline.file.write_text(text.replace("http://127.0.0.1:8000", service.url))
    penstock.secrets["DATABASE"], penstock.endpoints["ethereum"] = database.url, pipeline.node.url
    run = penstock.start_pipeline(pipeline.file)
    database.wait_for_block(pipeline.node.mine(5), run, "screen-senders", "transfers")
    expected = [(t.id, t.sender, t.amount, 7) for t in pipeline.node.transfers(31, 35)]
    assert sorted(database.rows("SELECT * FROM screened_transfers")) == sorted(expected)


def test_archive_to_s3(sparse, penstock, bucket, tmp_path):
    text = (ROOT / "examples" / "archive-to-s3.yaml").read_text()
    sparse.file.write_text(text.replace("my-bucket", bucket.name))
    penstock.endpoints["ethereum"] = sparse.node.url
    result = penstock("run", sparse.file, env={"AWS_ENDPOINT_URL": bucket.server.url})
    assert result.returncode == 0, result.stderr
    bucket.copy_to(tmp_path)
    [query] = code_blocks(ROOT / "docs" / "s3.md", "sql")
    rows = duckdb.sql(query.replace("s3://my-bucket", str(tmp_path))).fetchall()
    assert sum(int(total) for *_, total in rows) == sum(
        t.amount for t in sparse.node.transfers(0, 36)
    )


def test_avro_to_postgres(pipeline, penstock, mock_kafka, database):
    registry = penstock.enter(Registry())
    penstock.secrets |= {
        "KAFKA": f"{mock_kafka.url}?registry={registry.url}",
        "DATABASE": database.url,
    }
    penstock.endpoints["ethereum"] = pipeline.node.url
    writer = penstock.start_pipeline(ROOT / "examples" / "transfers-to-kafka.yaml")
    pipeline.node.mine(5)
    writer.wait_until(lambda: mock_kafka.messages("erc20.transfers"))
    reader = penstock.start_pipeline(ROOT / "examples" / "avro-to-postgres.yaml")
    pipeline.fork(2)
    expected = sorted((t.id, t.amount) for t in pipeline.node.transfers(31, 36))
    reader.wait_until(lambda: sorted(database.rows("SELECT id, amount FROM transfers")) == expected)
