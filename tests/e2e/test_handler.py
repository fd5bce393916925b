"""What a `handler` sends, what it takes for an answer, and whom it holds up."""

import base64
import hmac
import json
import threading

import pytest
from pipelines import dataset, handler, ids_of, sql, table, watchlist

from devtools.receiver import Answer, Receiver
from devtools.waiting import PATIENCE_SECONDS

SCORE = {"schema_override": {"score": "Int64"}}
ROWS = [{"id": id} for id in range(1, 4)]
FAST = {"chain": dataset(poll_interval="20ms")}


def scored(row):
    return row | {"score": len(str(row["id"]))}


@pytest.fixture
def service(penstock):
    receiver = penstock.enter(Receiver())
    receiver.answer = lambda request: Answer.of_json([scored(row) for row in request.rows])
    return receiver


def test_the_reply_replaces_the_rows(alone, service):
    def answer(row):
        return {"id": row["id"], "n": 2**256 - row["id"], "score": "7", "_gs_op": "i", "stray": 1}

    service.answer = lambda request: Answer.of_json([answer(row) for row in request.rows])
    override = {"n": "uint256", "gone": None, "score": "Int64"}
    rows = [{"id": 1, "n": 1, "gone": 1, "left": 1, "_gs_op": "d"}]
    result = alone.run(handler(service.url, schema_override=override), rows)
    assert service.rows == rows
    row = {"id": 1, "n": str(2**256 - 1), "left": None, "score": 7, "_gs_op": "d"}
    assert json.loads(result.stdout) == row
    assert 'gives "stray", which is none of its columns' in result.stderr


def test_single_wrapped_rows_with_a_secret_and_a_signature(alone, service, penstock):
    key = b"k" * 32
    penstock.secrets |= {"AUTH": "X-Key: secret", "SIGN": "whsec_" + base64.b64encode(key).decode()}
    service.answer = lambda request: Answer.of_json({"data": scored(request.rows[0]["data"])})
    keys = {"secret_name": "AUTH", "signing_secret_name": "SIGN", "headers": {"x-key": "plain"}}
    step = handler(service.url, one_row_per_request=True, payload_version=1, **keys, **SCORE)
    assert alone.rows(step, ROWS) == [scored(row) for row in ROWS]
    for request, row in zip(service.requests, ROWS, strict=True):
        headers = request.headers
        assert json.loads(request.body) == {"metadata": {"op": "i"}, "data": row | {"_gs_op": "i"}}
        assert headers.get_all("X-Key") == ["secret"]
        signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + request.body
        digest = base64.b64encode(hmac.digest(key, signed, "sha256")).decode()
        assert headers["webhook-signature"] == f"v1,{digest}"


def test_requests_overlap_and_rows_keep_their_order(alone, service):
    together, answer = threading.Barrier(4), service.answer

    def once_four_are_here(request):
        together.wait(PATIENCE_SECONDS)
        return answer(request)

    service.answer = once_four_are_here
    rows = [{"id": id} for id in range(80)]
    step = handler(service.url, parallelism=4, batch_size=5, **SCORE)
    assert alone.rows(step, rows) == [scored(row) for row in rows]
    assert [len(request.rows) for request in service.requests] == [5] * 16


def test_rows_that_come_back_in_another_order_are_put_back(alone, service):
    service.answer = lambda request: Answer.of_json(request.rows[::-1])
    rows = [{"id": 1, "_gs_op": "d"}, {"id": 2}, {"id": 3}]
    assert alone.rows(handler(service.url), rows) == rows


@pytest.mark.parametrize(
    ("sent", "answered", "status"),
    [
        (2**60 + 1, 2**60 + 1, 0),
        (2**60 + 1, 2**60, 1),
        (2**60 + 1, 2**61, 0),
        (2**60 + 1, 2**60 + 2, 0),
        (47572930424908789, "47572930424908792", 1),
        (47572930424908789, "47572930424908790", 1),
        (str(10**24 + 1), str(10**24), 1),
        (str(10**24 + 1), str(10**24 + 1 - 21000), 0),
        ("1.123456789012345678", "1.1234567890123457", 1),
        ("1.123456789012345678", f"{1.123456789012345678:.18f}", 1),
        (str(10**24 + 1), "1e+24", 1),
        ([str(10**24 + 1)], ["1e+24"], 1),
        (str(10**24), "1e+24", 0),
        ("0.000000123456789012345678901", "1.2345678901234568e-7", 1),
        (5 * 10**16, str(5 * 10**16 - 1), 0),
        ("1.50", "1.5", 0),
        (0.1, "0.10000000000000001", 0),
        ([1, 2**60 + 1], [1, 2**60], 1),
        ([2**60 + 1], [2**60 + 1, 2**60], 0),
        ({"fee": [2**60 + 1]}, {"fee": [str(2**60)]}, 1),
    ],
)
def test_a_number_that_comes_back_through_a_double_is_refused(
    alone, service, sent, answered, status
):
    service.answer = lambda _: Answer.of_json([{"id": 1, "n": answered}])
    result = alone.run(handler(service.url), [{"id": 1, "n": sent}], expect=status)
    assert ("rounded by a double" in result.stderr) == bool(status)


def test_only_a_request_that_failed_is_repeated(alone, service):
    first = Answer.of_json([scored(ROWS[0])])
    service.script += [first, Answer(503), Answer(is_lost=True), Answer(409), Answer(429)]
    assert alone.rows(handler(service.url, batch_size=1, **SCORE), ROWS) == list(map(scored, ROWS))
    assert [request.rows[0]["id"] for request in service.requests] == [1, 2, 2, 2, 2, 2, 3]
    assert len({request.headers["Idempotency-Key"] for request in service.requests}) == 3


@pytest.mark.parametrize(
    ("answer", "row", "problem"),
    [
        (Answer.of_json(ROWS[:2]), 1, "answered 2 rows to the 3 that begin here"),
        (Answer.of_json(ROWS * 2), 1, "answered 6 rows to the 3"),
        (Answer.of_json({"error": "hunter2"}), 1, """no JSON array: `{"error": "***"}`"""),
        (Answer(204), 1, "no JSON array"),
        (Answer(body=b"[{]"), 1, "no JSON array"),
        (Answer.of_json([ROWS[0], None, ROWS[2]]), 2, "no object for this row: `null`"),
        (Answer.of_json([*ROWS[:2], {"score": 1}]), 3, "without the key 'id'"),
        (Answer.of_json([ROWS[0], {"id": 2, "score": "hunter2"}, ROWS[2]]), 2, "column 'score'"),
        (Answer.of_json([*ROWS[:2], {"id": 3, "score": 0.5}]), 3, '"0.5" does not fit int64'),
        (Answer.of_json([ROWS[0], ROWS[0], ROWS[2]]), 2, "the key of another"),
        (Answer.of_json([*ROWS[:2], {"id": 3, "score": 1e18}]), 3, "rounded by a double"),
        (Answer(422, b"no, hunter2"), 1, "HTTP 422: no, ***, for a request of 3 rows"),
        (Answer(302), 1, "a redirect"),
    ],
)
def test_a_wrong_reply_names_the_row(alone, service, answer, row, problem):
    service.answer = lambda _: answer
    step = handler(f"{service.url}/score", headers={"Authorization": "Bearer hunter2"}, **SCORE)
    result = alone.run(step, ROWS, expect=1)
    assert problem in result.stderr
    assert f"transform 'step': row at {row}:0 of 'chain'" in result.stderr
    assert f'the row is {{"id":{row},' in result.stderr
    assert "hunter2" not in result.stderr
    assert result.stdout == ""


def test_a_slow_service_holds_back_only_the_sinks_behind_it(pipeline, service, database):
    is_awake, answer = threading.Event(), service.answer
    service.answer = lambda request: is_awake.wait(PATIENCE_SECONDS * 2) and answer(request)
    transforms = {
        "seen": watchlist(sql="SELECT recipient FROM chain", backend_entity_name="seen"),
        "list": watchlist(backfill=True),
        "listed": sql("SELECT * FROM chain WHERE dynamic_table_check('list', sender)"),
        "step": handler(service.url, **SCORE),
        "known": sql("SELECT * FROM step WHERE dynamic_table_check('seen', recipient)"),
    }
    sinks = {"slow": table("slow", "known", schema="behind"), "out": table()}
    run = pipeline.start(
        sinks | {"some": table("some", "listed", schema="other")}, transforms, FAST
    )
    run.wait_until(lambda: service.requests)
    pipeline.node.mine(20)
    pipeline.fork(3)
    pipeline.catch_up(run)
    sender = pipeline.all_transfers()[0].sender
    assert (
        pipeline.penstock("table", "add", pipeline.file, "list", sender, "--wait").returncode == 0
    )
    assert database.transfers("transfers") == pipeline.all_transfers()
    assert database.value("SELECT count(*) FROM behind.slow") == 0

    is_awake.set()
    pipeline.catch_up(run, "behind")
    assert database.transfers("behind.slow") == pipeline.all_transfers()


def test_what_was_answered_is_committed_while_the_rest_waits(pipeline, service, database):
    answer = service.answer
    service.answer = lambda request: (
        answer(request) if request.rows[0]["block_number"] <= 10 else Answer(503)
    )
    nodes = {"out": table(source="step")}, {"step": handler(service.url, batch_size=1)}
    run = pipeline.start(*nodes)
    database.wait_for_block(10, run, "test", "chain")
    assert run.terminate() == 0
    service.answer = answer
    service.requests.clear()
    pipeline.run_job(*nodes)
    assert [row["id"] for row in service.rows] == ids_of(pipeline.node.transfers(11, 30))
    assert database.transfers("transfers") == pipeline.all_transfers()


def test_why_asks_once_and_a_test_and_an_estimate_never(pipeline, service, penstock):
    transforms = {
        "list": watchlist(),
        "kept": sql("SELECT * FROM chain WHERE NOT dynamic_table_check('list', sender)"),
        "step": handler(service.url, "kept", **SCORE),
    }
    pipeline.run_job({"out": table(source="step")}, transforms)
    transfer = pipeline.node.transfers(30, 30)[0]
    service.requests.clear()
    result = penstock("why", pipeline.file, "--tx", transfer.transaction_hash, "--save")
    assert "transform 'step' gives 1 row" in result.stdout, result.stderr
    own = [t for t in pipeline.all_transfers() if t.transaction_hash == transfer.transaction_hash]
    assert [row["id"] for row in service.rows] == ids_of(own)

    service.requests.clear()
    cases = pipeline.file.with_suffix(".test.yaml")
    score = len(transfer.id)
    assert f'- {{row: {{id: "{transfer.id}"}}, returns: {{score: {score}}}}}' in cases.read_text()
    assert penstock("test", pipeline.file).returncode == 0
    cases.write_text(cases.read_text().replace(f"{{score: {score}}}", "{score: 1}"))
    assert f"score: expected {score}, got 1" in penstock("test", pipeline.file).stdout
    cases.write_text("cases: [{rows: {chain: [{id: a, sender: b}]}, expect: {out: []}}]")
    assert 'under `replies`: step: [{row: {id: "a"}' in penstock("test", pipeline.file).stdout
    estimate = penstock("estimate", pipeline.file)
    assert "transform 'step' would send about" in estimate.stdout + estimate.stderr
    assert service.requests == []
