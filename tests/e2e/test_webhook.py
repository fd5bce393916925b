"""The webhook sink's requests, answers and secrets. Crashes and reorgs are tested for all sinks."""

import base64
import email.utils
import itertools
import json
import threading
import time
from random import Random

import pytest
from manual import code_blocks
from pipelines import sql

from devtools.penstock import ROOT
from devtools.receiver import Answer, Receiver

KEY = "path-key-77c1"
TOKEN = "token-5e0b9d"


class Hook:
    """A job that posts the numbered rows of a file to a receiver."""

    def __init__(self, penstock):
        self.penstock = penstock
        self.receiver = penstock.enter(Receiver())
        self.requests = self.receiver.requests
        self.file = penstock.home / "pipeline.yaml"
        self.fill(5)

    def fill(self, count, text="a"):
        rows = "".join(f"{n},{text}\n" for n in range(count))
        (self.penstock.home / "rows.csv").write_text(f"id,text\n{rows}")

    def write(self, query="SELECT * FROM csv", **keys):
        source = {"type": "file", "path": "rows.csv", "format": "csv", "mode": {"type": "bounded"}}
        sink = {"type": "webhook", "from": "shaped", "url": f"{self.receiver.url}/{KEY}", **keys}
        nodes = {"sources": {"csv": source}, "transforms": {"shaped": sql(query)}}
        document = {"name": "test", "job": True, **nodes, "sinks": {"hook": sink}}
        self.file.write_text(json.dumps(document, indent=2))
        return self.file

    def run(self, expect=0, env=None, **keys):
        result = self.penstock("run", self.write(**keys), env=env)
        assert result.returncode == expect, result.stderr
        assert KEY not in result.stderr
        assert TOKEN not in result.stderr
        return result.stderr

    def ids(self):
        return [row["id"] for row in self.receiver.rows]


@pytest.fixture
def hook(penstock):
    return Hook(penstock)


def test_a_body_is_an_array_of_rows(hook):
    wide = str(2**256 - 1)
    hook.run(
        query=f"""SELECT id, nullif(text, 'a') AS nothing, to_u256('{wide}') AS wide,
                         to_timestamp(86400) AS moment FROM csv WHERE id = 3"""
    )
    [request] = hook.requests
    assert (request.method, request.path) == ("POST", f"/{KEY}")
    assert request.headers.get_all("Content-Type") == ["application/json"]
    assert json.loads(request.body) == [
        {"id": 3, "nothing": None, "wide": wide, "moment": "1970-01-02T00:00:00", "_gs_op": "i"}
    ]


@pytest.mark.parametrize("is_bare", [False, True])
def test_version_1_wraps_each_row(hook, is_bare):
    query = "SELECT id, CASE id WHEN 0 THEN 'i' WHEN 1 THEN 'u' ELSE 'd' END AS _gs_op FROM csv"
    hook.run(query=query, payload_version=1, one_row_per_request=is_bare)
    rows = [
        {"metadata": {"op": op}, "data": {"id": n, "_gs_op": op}} for n, op in enumerate("iuddd")
    ]
    assert [json.loads(each.body) for each in hook.requests] == (rows if is_bare else [rows])


@pytest.mark.parametrize(
    ("count", "width", "keys", "most"),
    [
        (4500, 1, {"batch_size": 9000}, 2000),
        (10, 1, {"batch_size": 3}, 3),
        (60, 100_000, {}, 21),
    ],
)
def test_a_request_is_bounded(hook, count, width, keys, most):
    hook.fill(count, "a" * width)
    hook.run(**keys)
    assert hook.ids() == list(range(count))
    assert 1 < max(len(each.rows) for each in hook.requests) <= most
    assert len({each.headers["Idempotency-Key"] for each in hook.requests}) == len(hook.requests)


def test_headers_come_from_the_file_and_the_secret(hook, penstock):
    secret = {"type": "httpauth", "secretKey": "Authorization", "secretValue": f"Bearer {TOKEN}"}
    penstock.secrets["AUTH"] = json.dumps(secret)
    hook.run(secret_name="AUTH", headers={"content-type": "text/json", "X-Shard": 7})
    [request] = hook.requests
    assert request.headers["Authorization"] == f"Bearer {TOKEN}"
    assert request.headers.get_all("Content-Type") == ["text/json"]
    assert request.headers["X-Shard"] == "7"


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"headers": {"X-A": f"{TOKEN}\r\nX-B: b"}}, "value holds a control character"),
        ({"headers": {"X-A": f"{TOKEN}\0"}}, "value holds a control character"),
        ({"headers": {"X-A: a\nX-B": TOKEN}}, "a character that HTTP does not allow"),
        ({"headers": {"X-A": [TOKEN]}}, "value is empty"),
        ({"headers": {"Content-Length": "1"}}, "'content-length' is Penstock's to set"),
        ({"headers": {"transfer-encoding ": "chunked"}}, "'transfer-encoding' is Penstock's"),
        ({"headers": {"Idempotency-Key": TOKEN}}, "'idempotency-key' is Penstock's"),
        ({"headers": {"X-A": TOKEN, "x-a": TOKEN}}, "'x-a' is set twice"),
        ({"headers": {"X-A": "a" * 70_000}}, "limit of 64 KiB"),
        ({"headers": f"X-A: {TOKEN}"}, "must be a map"),
        ({"headers": {"X-Auth": "a"}, "secret_name": "AUTH"}, "'x-auth' is set twice"),
        ({"secret_name": "FRAMING"}, "'content-length' is Penstock's to set"),
        ({"signing_secret_name": "AUTH"}, "a signing key is whsec_ and then"),
        ({"signing_secret_name": "SHORT"}, "24 to 64 bytes"),
        ({"signing_secret_name": f"whsec_{TOKEN}"}, "looks like the secret itself"),
        ({"url": f"127.0.0.1/{KEY}"}, "does not begin with http"),
        ({"payload_version": 2}, "from 0 to 1"),
    ],
)
def test_bad_settings_are_refused_unquoted(hook, penstock, keys, cause):
    penstock.secrets.update(
        AUTH=f"X-Auth: {TOKEN}", FRAMING="Content-Length: 1", SHORT="whsec_abcd"
    )
    assert cause in hook.run(expect=2, **keys)
    assert hook.requests == []


def test_validating_makes_no_request(hook, penstock):
    assert penstock("validate", hook.write()).returncode == 0
    assert hook.requests == []


@pytest.mark.parametrize("failure", [Answer(408), Answer(429), Answer(503), Answer(is_lost=True)])
def test_a_passing_failure_is_retried_under_the_same_key(hook, failure):
    hook.receiver.script.extend([failure, failure])
    assert "trying again" in hook.run()
    assert len(hook.requests) == 3
    assert len({(each.headers["Idempotency-Key"], each.body) for each in hook.requests}) == 1


def test_a_conflict_is_waited_out_only_on_a_repeat(hook):
    for _ in range(2):
        hook.receiver.script.append(Answer(409))
        assert "answered HTTP 409" in hook.run(expect=1)
    hook.receiver.script.extend([Answer(504), Answer(409), Answer(409)])
    hook.run()
    assert hook.ids() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("ending", ["kill", "terminate"])
def test_a_conflict_with_a_request_of_the_last_run_is_waited_out(hook, penstock, ending):
    answered = threading.Event()
    hook.receiver.script.append(Answer())
    hook.receiver.answer = lambda _: answered.wait(60) and Answer(is_lost=True)
    run = penstock.start("run", hook.write(batch_size=3))
    run.wait_until(lambda: len(hook.requests) == 2)
    getattr(run, ending)()
    slow = hook.requests[1].headers["Idempotency-Key"]
    conflicts = [Answer(409), Answer(409)]
    hook.receiver.answer = lambda request: (
        conflicts.pop() if conflicts and request.headers["Idempotency-Key"] == slow else Answer()
    )
    hook.run(batch_size=3)
    answered.set()
    assert not conflicts
    assert set(hook.ids()) == {0, 1, 2, 3, 4}


def test_a_refusal_stops_the_run_and_a_new_address_keeps_the_position(hook, penstock):
    hook.receiver.script.extend([Answer(), Answer(422, f"no\n{TOKEN} at /{KEY}".encode())])
    log = hook.run(expect=1, batch_size=2, headers={"Authorization": f"Bearer {TOKEN}"})
    assert f"{hook.receiver.url} answered HTTP 422: no *** at ***" in log
    other = penstock.enter(Receiver())
    hook.run(batch_size=2, url=other.url)
    assert (hook.ids(), [row["id"] for row in other.rows]) == ([0, 1], [2, 3, 4])
    assert (
        len({each.headers["Idempotency-Key"] for each in (hook.requests[1], other.requests[0])})
        == 1
    )


def test_skip_on_error_drops_on_a_status_but_not_on_a_lost_reply(hook):
    hook.receiver.script.extend([Answer(400), Answer(500, is_lost=True), Answer(), Answer(503)])
    log = hook.run(batch_size=2, skip_on_error=True)
    assert hook.ids() == [2, 3]
    assert "dropped 2 rows (2 in this run)" in log
    assert "dropped 1 row (3 in this run)" in log


@pytest.mark.parametrize("skips", [False, True])
def test_a_redirect_is_not_followed(hook, skips):
    hook.receiver.script.append(Answer(307, headers={"Location": f"{hook.receiver.url}/moved"}))
    assert "HTTP 307, a redirect, which is not followed" in hook.run(expect=1, skip_on_error=skips)
    assert len(hook.requests) == 1


def test_retry_after_is_honoured_in_both_forms(hook):
    date = int(time.time()) + 4
    for value in ("1", email.utils.formatdate(date, usegmt=True)):
        hook.receiver.script.append(Answer(429, headers={"Retry-After": value}))
    hook.run()
    first, second, third = (each.time for each in hook.requests)
    assert second >= first + 1
    assert third >= date


def test_retry_after_has_a_cap(hook, penstock):
    hook.receiver.script.append(Answer(503, headers={"Retry-After": "86400"}))
    penstock.start("run", hook.write()).wait_for_log("holds the next request for 300 s")


def silence():
    yield b"a"
    time.sleep(600)


@pytest.mark.parametrize(
    "body",
    [b"a" * 2**22, itertools.repeat(b"a" * 4096), silence()],
    ids=["huge", "endless", "stalled"],
)
def test_only_the_status_of_a_reply_matters(hook, body):
    hook.receiver.script.append(Answer(body=body))
    hook.run()
    assert len(hook.requests) == 1


@pytest.mark.parametrize("size", [24, 32, 64])
def test_the_manuals_receiver_accepts_the_signature(hook, penstock, size):
    manual = {}
    exec(code_blocks(ROOT / "docs" / "other-sinks.md", "python")[0], manual)
    key, other = (f"whsec_{base64.b64encode(Random(n).randbytes(size)).decode()}" for n in (1, 2))
    assert "signing secret" in penstock("secret", "create", "SIGNER", "--value", key).stdout
    hook.fill(3, "żółć")
    hook.run(signing_secret_name="SIGNER")
    [request] = hook.requests
    assert request.headers["webhook-id"] == request.headers["Idempotency-Key"]
    assert manual["is_genuine"]([other, key], request.headers, request.body)
    assert not manual["is_genuine"]([key], request.headers, request.body + b" ")
    assert not manual["is_genuine"]([other], request.headers, request.body)


def test_either_key_proves_a_request_while_keys_rotate(hook, penstock):
    manual = {}
    exec(code_blocks(ROOT / "docs" / "other-sinks.md", "python")[0], manual)
    keys = [f"whsec_{base64.b64encode(Random(n).randbytes(32)).decode()}" for n in range(3)]
    penstock.secrets["SIGNER"] = " ".join(keys[:2])
    hook.run(signing_secret_name="SIGNER")
    [request] = hook.requests
    verdicts = [manual["is_genuine"]([key], request.headers, request.body) for key in keys]
    assert verdicts == [True, True, False]


def test_https_needs_a_trusted_certificate(hook, penstock, authority):
    folder, context = authority
    receiver = penstock.enter(Receiver(tls=context))
    assert "certificate is not trusted" in hook.run(expect=1, url=receiver.url, skip_on_error=True)
    hook.run(url=receiver.url, env={"SSL_CERT_FILE": str(folder / "ca.pem")})
    assert len(receiver.rows) == 5


@pytest.mark.parametrize(
    "text",
    [
        "sinks:\n  out:\n    headers:\n      X-A: a\n\n      X-A: TOKEN\n",
        "sinks:\n  out:\n    headers:\n      X-A: Bearer: TOKEN\n",
        "sinks:\n  out: {type: webhook, headers: {X-A: TOKEN}, wrong: 1}\n",
        "sinks:\n  out:\n    type: webhook\n    header: {X-A: TOKEN}\n",
        "wrong: &key TOKEN\nsinks:\n  out:\n    headers:\n      X-A: *key\n",
        "wrong: &a TOKEN\nworse: &b {X-A: *a}\nsinks:\n  out:\n    headers: *b\n",
    ],
)
def test_a_quoted_line_shows_no_header_value(hook, penstock, text):
    hook.file.write_text(text.replace("TOKEN", TOKEN))
    log = penstock("validate", "--offline", hook.file).stderr
    assert "*" * len(TOKEN) in log
    assert TOKEN not in log


def test_a_node_called_headers_is_not_masked(hook, penstock):
    hook.file.write_text("sources:\n  headers:\n    type: datset\n")
    assert "type: datset" in penstock("validate", "--offline", hook.file).stderr


def test_get_shows_neither_key_nor_header_value(hook, penstock):
    try:
        assert penstock("apply", hook.write(headers={"X-Auth": TOKEN})).returncode == 0
        for flags in ([], ["--json"]):
            shown = penstock("get", "test", *flags).stdout
            assert "X-Auth" in shown
            assert TOKEN not in shown
            assert KEY not in shown
    finally:
        penstock("delete", "test")


def test_no_mangling_of_a_header_shows_its_value(hook, penstock):
    random = Random(1)
    scraps = [*"\"'{}[]:,#&*|>\t ", "é", ": ", "\n        "]
    for _ in range(60):
        before, after = ("".join(random.choices(scraps, k=random.randrange(4))) for _ in "ab")
        header = f"      X-A: a{before} b {TOKEN}{after}\n"
        hook.file.write_text(f"sinks:\n  out:\n    type: webhook\n    headers:\n{header * 2}")
        result = penstock("validate", "--offline", hook.file)
        assert result.returncode == 2
        assert TOKEN not in result.stderr, header


def test_fetch_abi_and_clickhouse_trust_the_same_authority(hook, penstock, authority):
    folder, context = authority
    receiver = penstock.enter(Receiver(tls=context))
    penstock.secrets["CH"] = f"{receiver.url}/db".replace("://", "://me:secret@")
    sink = {"type": "clickhouse", "table": "t", "primary_key": "id", "secret_name": "CH"}
    pipeline = json.loads(hook.write().read_text())
    [(name, webhook)] = pipeline["sinks"].items()
    pipeline["sinks"][name] = sink | {"from": webhook["from"]}
    hook.file.write_text(json.dumps(pipeline))
    trust = {"SSL_CERT_FILE": str(folder / "ca.pem")}
    for command in [("validate", hook.file), ("sql", f"SELECT fetch_abi('{receiver.url}')")]:
        assert "not trusted" in penstock(*command).stderr
        before = len(receiver.requests)
        penstock(*command, env=trust)
        assert len(receiver.requests) > before
