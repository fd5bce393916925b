"""Pipelines in the background: apply, list, get, logs, inspect, pause, resume, restart, delete."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from pipelines import dataset, sql, table
from watchlists import watched

from devtools.penstock import PROGRAM
from devtools.waiting import PATIENCE_SECONDS, wait_until

KEY = "endpoint-key-5f3a9c"
CHAIN = {"chain": dataset(poll_interval="20ms")}
KEYED = {"out": table(primary_key="id")}
KEYLESS = {"out": table()}


class Operator:
    """Runs verbs on one pipeline, and keeps all that they print."""

    def __init__(self, pipeline):
        self.pipeline, self.penstock = pipeline, pipeline.penstock
        self.name = "test"
        self.seen = []

    def __call__(self, *arguments, expect=0, bare=False, text=None):
        """`bare` is a shell without secrets or endpoints. Pipes show that none is held open."""
        variables = {
            name: value
            for name, value in self.penstock.variables().items()
            if not (bare and name.startswith(("PENSTOCK_SECRET_", "PENSTOCK_RPC_")))
        }
        done = subprocess.run(
            [PROGRAM, *map(str, arguments)],
            env=variables,
            cwd=self.penstock.home,
            input=text or "",
            text=True,
            capture_output=True,
            timeout=PATIENCE_SECONDS,
            check=False,
        )
        output = done.stdout + done.stderr
        self.seen.append(output)
        assert done.returncode == expect, output
        return output

    def apply(self, sinks, *flags, transforms=None, job=False, expect=0):
        file = self.pipeline.write(sinks, transforms, CHAIN, job)
        return self("apply", file, *flags, expect=expect)

    def get(self):
        return json.loads(self("get", self.name, "--json"))

    def wait_for(self, state):
        return wait_until(lambda: (now := self.get())["state"] == state and now, state)

    def catch_up(self):
        head = self.pipeline.node.head()
        wait_until(lambda: self.pipeline.database.position(self.name, "chain") >= head)

    def processes(self):
        """The command line of each process that holds one of this test's locks, by id."""
        found = {}
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if (process / "fd/3").readlink().is_relative_to(self.folder.parent):
                    found[int(process.name)] = (process / "cmdline").read_text().split("\0")
        return found

    def process(self, verb):
        [pid] = [pid for pid, words in self.processes().items() if words[1:2] == [verb]]
        return pid

    @property
    def folder(self):
        return self.penstock.home.resolve() / "pipelines" / self.name


@pytest.fixture
def op(pipeline):
    operator = Operator(pipeline)
    yield operator
    for pid, words in operator.processes().items():
        if words[1:2] == ["supervise"]:
            os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not operator.processes(), "the workers to end with their supervisors")


def test_a_pipeline_from_secret_to_delete(op, pipeline, penstock, database, postgres):
    node = pipeline.node
    penstock.endpoints["matic"] = f"{node.url}/{KEY}"
    op("secret", "create", "DB", text=penstock.secrets.pop("DB"))
    pipeline.top_keys = {"description": f"reported to https://hooks.example/{KEY}"}
    sinks, transforms = watched()
    op("validate", pipeline.write(sinks, transforms, CHAIN))
    assert "is running" in op.apply(sinks, "--listen=0", transforms=transforms)
    op.catch_up()

    token, first = node.transfers(0, 5)[0].address, node.head() + 1
    database.execute("INSERT INTO streamling.watched (value) VALUES (%s)", token)

    def check_rows():
        node.mine(3)
        op.catch_up()
        model = [each for each in node.transfers(first, node.head()) if each.address == token]
        assert database.transfers("transfers") == model
        op.seen += [" ".join(words) for words in op.processes().values()]
        return model

    inspection = penstock.start("inspect", pipeline.file, "-n", "kept", "-p", "--limit=2")
    inspection.wait_until(lambda: node.mine() and inspection.returncode == 0, "two rows")
    samples = [json.loads(line) for line in inspection.stdout.splitlines()]
    assert [each["node"] for each in samples] == ["kept", "kept"]
    assert {each["row"]["id"] for each in samples} <= {each.id for each in check_rows()}

    op("pause", "test", bare=True)
    assert [words[1] for words in op.processes().values()] == ["supervise"]
    assert op("list").splitlines()[1].split()[:2] == ["test", "paused"]
    assert "its state is paused" in op("inspect", "test", expect=1)
    node.mine(3)
    op("resume", "test", bare=True)
    check_rows()

    os.kill(op.process("run"), signal.SIGKILL)
    check_rows()
    assert op.wait_for("running")["crashes"] == 1
    assert "the worker crashed with signal 9" in op("logs", "test")
    for route in ("/status", "/metrics"):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(op.get()["status_page"] + route) as page:
            op.seen.append(page.read().decode())

    worker = op.process("run")
    assert "nothing has changed" in op.apply({"out": table(source="nowhere")}, expect=2)
    assert op.process("run") == worker
    op.apply(sinks | {"void": {"type": "blackhole", "from": "chain"}}, transforms=transforms)
    model = check_rows()
    details = op("get", "test")
    assert "void" in details
    assert "https://hooks.example/***" in details
    assert f"block {node.head()}, caught up" in details

    op("logs", "test", "--json")
    for path in (op.folder, *op.folder.iterdir()):
        assert path.stat().st_mode & 0o077 == 0, path
        assert not path.is_file() or postgres.password not in path.read_text()
    assert "its tables and their rows are kept" in op("delete", "-f", pipeline.file)
    assert not op.processes()
    assert not op.folder.exists()
    assert json.loads(op("list", "--json")) == []
    assert database.transfers("transfers") == model != []
    for secret in (postgres.password, KEY):
        assert not [text for text in op.seen if secret in text]


def test_a_killed_supervisor_leaves_it_stopped(op, pipeline, database):
    op.apply(KEYLESS)
    os.kill(op.process("supervise"), signal.SIGKILL)
    op.wait_for("stopped")
    assert not op.processes()
    refusal = op("resume", "test", bare=True, expect=1)
    assert "PENSTOCK_SECRET_DB" in refusal
    assert "PENSTOCK_RPC_MATIC" in refusal
    pipeline.node.mine(2)
    op("resume", "test")
    op.catch_up()
    assert database.transfers("transfers") == pipeline.all_transfers()


def test_a_restart_that_cannot_succeed_leaves_it_running(op, penstock):
    op("secret", "create", "DB", text=penstock.secrets.pop("DB"))
    op.apply(KEYLESS)
    worker = op.process("run")
    op("secret", "delete", "DB", "-f")
    assert "the secret 'DB'" in op("restart", "test", "--clear-state", expect=1)
    assert op.process("run") == worker
    assert (op.get()["state"], op.get()["clears_state"]) == ("running", False)


def test_state_is_cleared_exactly_once(op, pipeline, database):
    op.apply(KEYLESS)
    op.catch_up()
    op("pause", "test")
    database.execute("TRUNCATE transfers")
    op("restart", "test", "--clear-state", bare=True)
    op.catch_up()
    os.kill(op.process("run"), signal.SIGKILL)
    pipeline.node.mine()
    op.catch_up()
    assert database.transfers("transfers") == pipeline.all_transfers()
    assert "--clear-state" not in op.processes()[op.process("run")]


@pytest.mark.parametrize(
    ("before", "after"), [(KEYED, KEYED), (KEYLESS, KEYLESS), (KEYED, KEYLESS)]
)
def test_delete_forgets_positions_only_where_no_row_can_double(
    op, pipeline, database, before, after
):
    op.apply(before)
    op.catch_up()
    assert ("no primary_key" in op("delete", "test")) == (before is KEYLESS)
    lost = pipeline.all_transfers()[0]
    database.execute("DELETE FROM transfers WHERE id = %s", lost.id)
    pipeline.fork(2)
    assert ("starts over" in op.apply(after)) == (after is KEYED)
    op.catch_up()
    assert database.transfers("transfers") == pipeline.all_transfers()[0 if after is KEYED else 1 :]


def test_a_pipeline_that_is_renamed_back_to_a_deleted_name_goes_on(op, pipeline, database):
    def apply_as(name):
        op.name = pipeline.top_keys["name"] = name
        output = op("apply", pipeline.write(KEYED, None, {"chain": dataset(start_at="latest")}))
        pipeline.node.mine()
        op.catch_up()
        op("pause", name)
        pipeline.node.mine(3)
        return output

    apply_as("test")
    first = database.value("SELECT min(block_number) FROM transfers")
    apply_as("other")
    op("delete", "test")
    assert "goes on from the positions of 'other'" in apply_as("test")
    assert database.transfers("transfers") == pipeline.node.transfers(
        first, pipeline.node.head() - 3
    )

    op("delete", "test")
    op("delete", "other")
    assert "starts over" in apply_as("other")


def test_a_deletion_is_judged_again_until_a_worker_has_started_over(op):
    op.apply(KEYED)
    op.catch_up()
    op("delete", "test")
    broken = {"out": table(primary_key="id", secret_name="UNSET")}
    assert "starts over" in op.apply(broken, "--skip-validation", expect=1)
    assert op.get()["clears_state"]
    assert "are kept" in op.apply(KEYLESS)
    assert "starts over" not in op.apply(KEYED)


def test_a_permanent_error_is_shown_and_not_retried(op, pipeline, database):
    op.apply(KEYLESS)
    op.catch_up()
    database.execute("ALTER TABLE transfers ADD CONSTRAINT shut CHECK (false) NOT VALID")
    pipeline.node.mine()
    failed = op.wait_for("error")
    assert "shut" in failed["cause"]
    assert failed["crashes"] == 0
    assert "shut" in op.apply(KEYLESS, expect=1)
    database.execute("ALTER TABLE transfers DROP CONSTRAINT shut")
    op("restart", "test", bare=True)
    op.catch_up()
    assert database.transfers("transfers") == pipeline.all_transfers()


def fetch(url):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        reply = opener.open(url)
    except urllib.error.HTTPError as refusal:
        reply = refusal
    with reply:
        return reply.status, reply.read().decode()


def test_the_status_server_outlasts_an_error(op, pipeline, database):
    op.apply(KEYLESS, "--listen=0")
    page = op.get()["status_page"]
    assert 'penstock_state{pipeline="test",state="error"} 0' in fetch(page + "/metrics")[1]
    members = json.loads(fetch(page + "/status")[1]).keys()
    listen = "--listen=" + page.removeprefix("http://")

    for way_on in (lambda: op.apply(KEYLESS, listen), lambda: op("resume", "test")) * 2:
        op.catch_up()
        database.execute("ALTER TABLE transfers ADD CONSTRAINT shut CHECK (false) NOT VALID")
        pipeline.node.mine()
        assert op.wait_for("error")["status_page"] == page
        metrics = fetch(page + "/metrics")[1]
        assert 'penstock_state{pipeline="test",state="error"} 1' in metrics
        assert 'penstock_state{pipeline="test",state="running"} 0' in metrics
        for route in ("/readyz", "/healthz"):
            code, text = fetch(page + route)
            assert code == 503 and text.startswith("error: ") and "shut" in text
        status = json.loads(fetch(page + "/status")[1])
        assert (status["state"], status.keys()) == ("error", members)

        database.execute("ALTER TABLE transfers DROP CONSTRAINT shut")
        way_on()
        assert fetch(page + "/readyz") == (200, "running\n")


def test_writes_that_keep_failing_are_not_called_running(op, pipeline, database):
    op.apply(KEYLESS)
    op.catch_up()
    database.execute(
        """CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS
             $$BEGIN RAISE 'no room' USING ERRCODE = '53100'; END$$;
           CREATE TRIGGER refuse BEFORE INSERT ON transfers EXECUTE FUNCTION refuse()"""
    )
    pipeline.node.mine()
    assert "no room" in op.wait_for("degraded")["cause"]
    database.execute("DROP TRIGGER refuse ON transfers")
    op.wait_for("running")


def test_what_is_away_is_named(op, penstock):
    with socket.socket() as taken:
        taken.bind(("127.0.0.1", 0))
        port = taken.getsockname()[1]
        assert "cannot listen" in op.apply(KEYED, f"--listen={port}", expect=1)
        penstock.endpoints["matic"] = f"http://127.0.0.1:{port}/{KEY}"
        assert "source 'chain'" in op.apply(KEYED, expect=1)
        assert json.loads(op("list", "--json")) == []
        waited = op.apply(KEYED, "--skip-validation", "--timeout=1", expect=1)
        assert "is still starting after 1 s" in waited
        assert "source 'chain'" in wait_until(lambda: op.get()["cause"])
    assert KEY not in op("logs", "test") + "".join(op.seen)


def test_a_job_from_standard_input_with_the_longest_name(op, pipeline, penstock):
    op.name = "-" + "j" * 199
    pipeline.top_keys = {"name": op.name}
    (penstock.home / "rows.csv").write_text("id,note\n1,first\n")
    source = {"type": "file", "path": "rows.csv", "format": "csv", "mode": {"type": "bounded"}}
    sinks = {"out": {"type": "print", "from": "rows"}}
    text = pipeline.write(sinks, sources={"rows": source}, job=True).read_text()
    op("apply", "-", text=text)
    wait_until(lambda: json.loads(op("list", "--json"))[0]["state"] == "completed")
    wait_until(lambda: not op.processes(), "the supervisor to end")
    assert "first" in op("logs", pipeline.file)
    assert "has completed" in op("pause", "--", op.name, expect=1)
    assert "--reapply-on-job-conflict" in op("apply", "-", text=text, expect=1)
    assert "are deleted" in op("apply", "-", "--reapply-on-job-conflict", text=text)


def test_verbs_at_the_same_time_leave_one_worker(op, pipeline, database):
    op.apply(KEYLESS)
    verbs = [("apply", pipeline.file), ("restart", "test")] * 2
    with ThreadPoolExecutor(len(verbs)) as pool:
        list(pool.map(lambda words: op(*words), verbs))
    assert sorted(words[1] for words in op.processes().values()) == ["run", "supervise"]
    op.catch_up()
    assert database.transfers("transfers") == pipeline.all_transfers()


def test_logs_are_chosen_and_followed_through_a_rotation(op, penstock):
    op.apply(KEYED)
    op("pause", "test")
    os.kill(op.process("supervise"), signal.SIGTERM)
    wait_until(lambda: not op.processes())
    assert op.get()["state"] == "paused"
    old = json.dumps({"time": "2020-01-01T00:00:00.000Z", "level": "info", "message": "x" * 999})
    (op.folder / "log.4.jsonl").write_text(old + "\n")
    assert op("logs", "test", "--timestamps").startswith("2020-01-01T00:00:00.000Z info: xxx")
    assert "xxx" not in op("logs", "test", "--since=3600")
    assert op("logs", "test", "--tail=1") == "info: pipeline 'test' is paused\n"

    with (op.folder / "log.jsonl").open("a") as log:
        log.write(f"{old}\n" * 10_000)
    follower = penstock.start("logs", "test", "--follow", "--tail=1", "--json")
    follower.wait_until(lambda: follower.stdout == old + "\n")
    op("resume", "test")
    follower.wait_until(lambda: "is running" in follower.stdout)
    assert (op.folder / "log.jsonl").stat().st_size < 100_000
    op("delete", "test")
    assert follower.wait() == 0
    assert follower.stdout.count("is running") == 1


def test_mistakes_are_refused_with_a_remedy(op):
    op.apply(KEYED)
    for words, status, remedy in [
        (("get", "tset"), 1, "test"),
        (("delete", "../state"), 2, "neither a pipeline's name nor a pipeline file"),
        (("inspect", "test", "-n", "chian"), 1, "chain"),
        (("inspect", "test", "-b", "10"), 2, "--buffer-size is not supported"),
        (("supervise", "--name=test"), 1, "penstock apply"),
        (("turbo", "stop", "test"), 2, "penstock pause"),
        (("status",), 2, "penstock list"),
    ]:
        assert remedy in op(*words, expect=status)

    order = op.folder / "order.json"
    order.write_text(json.dumps(json.loads(order.read_text()) | {"version": 3}))
    assert "newer Penstock" in op("delete", "test", expect=1)
    assert "newer Penstock" in op("list")
    order.write_text("{")
    assert "is damaged" in op("get", "test", expect=1)
    op.folder.rename(op.folder.with_name("moved"))
    wait_until(lambda: not op.processes(), "the pipeline to end without its folder")


def test_deleting_and_applying_from_the_latest_block_loses_no_row(op):
    pipeline = op.pipeline
    file = pipeline.write(
        KEYED, sources={"chain": dataset(start_at="latest", poll_interval="20ms")}
    )
    op("apply", file)
    pipeline.node.mine(5)
    op.catch_up()

    op("delete", "test")
    assert "starts over" in op("apply", file)

    assert pipeline.database.transfers("transfers") == pipeline.node.transfers(31, 35)


def test_what_could_not_resume_or_connect_leaves_the_running_pipeline_alone(op):
    url = op.penstock.secrets.pop("DB")
    op("secret", "create", "DB", text=url)
    op.apply(KEYLESS)
    op.catch_up()
    worker = op.process("run")

    edited = {"other": dataset(filter="log_index > 0")}
    renamed = op.pipeline.write({"out": table(source="other")}, sources=edited)
    assert "name it back" in op("apply", renamed, expect=1)
    assert "running in the background" in op("run", renamed, expect=1)
    op("secret", "update", "DB", text=url.rsplit("/", 1)[0] + "/absent")
    assert "left running" in op("restart", "test", expect=1)

    assert (op.get()["state"], op.process("run")) == ("running", worker)


def test_a_run_after_a_deletion_is_not_cleared_by_the_next_apply(op):
    op.apply(KEYED)
    op("delete", "test")
    op.pipeline.run_job(KEYED)
    assert "starts over" not in op.apply(KEYED)


def test_the_warnings_of_a_start_are_shown(op):
    op.pipeline.node.mine(100)
    sinks, transforms = watched()
    assert "warning: dynamic table 'list' is empty" in op.apply(sinks, transforms=transforms)
    assert json.loads(op("table", "list", op.pipeline.file, "--json")) == []
    tokens = sorted({each.address for each in op.pipeline.node.transfers(1, 1)})
    op("table", "add", op.pipeline.file, "list", *tokens)
    assert sorted(json.loads(op("table", "list", op.pipeline.file, "--json"))) == tokens

    assert "warning" not in op("restart", "test", "--clear-state")
    op.catch_up()
    assert "TRUNCATE" in op("restart", "test", "--clear-state", expect=1)


def test_a_mistyped_argument_does_not_show_its_password(op):
    url = "postgres://user:HUNTER2@db.test/name"
    file = op.pipeline.write(KEYED)
    for words in [[], ["db", "url"], ["apply", file, "--listen"], ["logs", "x", "--tail"], ["run"]]:
        output = op(*words, url, expect=2)
        assert "db.test" in output and "HUNTER2" not in output


def reboot(op):
    os.kill(op.process("supervise"), signal.SIGKILL)
    wait_until(lambda: not op.processes(), "the worker to end with its supervisor")


def test_a_pipeline_keeps_the_variables_that_it_was_applied_with(
    op, pipeline, database, monkeypatch
):
    secret = "s3cret-9f8e7d6c"
    query = "SELECT id, '${LABEL}' AS label, '${LATER:-default}' AS later FROM chain"
    monkeypatch.setenv("LABEL", secret)
    monkeypatch.setenv("WANTED_TABLE", "secret_table")
    op.apply({"out": table("${WANTED_TABLE}", "few")}, transforms={"few": sql(query)})
    monkeypatch.delenv("LABEL")
    monkeypatch.setenv("WANTED_TABLE", "another")
    monkeypatch.setenv("LATER", "set since")

    for verbs in (["restart"], ["pause", "resume"], []):
        if not verbs:
            reboot(op)
        for verb in verbs or ["resume"]:
            op(verb, pipeline.file)
        pipeline.node.mine()
        op.catch_up()
    counts = database.rows("SELECT label, later, count(*) FROM secret_table GROUP BY 1, 2")
    assert counts == [(secret, "default", len(pipeline.all_transfers()))]

    database.execute("ALTER TABLE secret_table ADD CHECK (label = '') NOT VALID")
    pipeline.node.mine()
    assert "${WANTED_TABLE}" in op.wait_for("error")["cause"]
    assert "'${LABEL}'" in op("get", "test")
    shown = str(op.seen) + str(op.processes())
    assert secret not in shown
    assert '"secret_table"' not in op("get", "test") + op("list")
    assert (op.folder / "order.json").stat().st_mode & 0o077 == 0


def test_a_pipeline_stored_in_format_1_has_no_variables(op, pipeline, database, monkeypatch):
    literal = "${LABEL} $${LABEL} ${ ${1}"
    query = f"SELECT id, '{literal}' AS label FROM chain"
    text = pipeline.write({"out": table(source="few")}, {"few": sql(query)}, CHAIN).read_text()
    order = {
        "version": 1,
        "number": 1,
        "wish": "run",
        "clear_state": False,
        "applied_at": "2025-01-01T00:00:00Z",
        "folder": str(pipeline.file.parent),
        "listen": "",
        "job": False,
        "definition": text,
    }
    op.folder.mkdir(mode=0o700, parents=True)
    (op.folder / "order.json").write_text(json.dumps(order))
    monkeypatch.setenv("LABEL", "set since")

    for verb in ("resume", "restart"):
        op(verb, "test")
        pipeline.node.mine()
        op.catch_up()
    assert database.rows("SELECT DISTINCT label FROM transfers") == [(literal,)]
    assert op.get()["definition"] == text
    # A supervisor of that release may still be reading it.
    assert json.loads((op.folder / "order.json").read_text())["version"] == 1
