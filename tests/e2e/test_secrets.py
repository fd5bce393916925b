"""`secret` and `chain`, and how pipelines find what they store."""

import json
import os
import pty
import random
import select
import signal
import subprocess
import termios
from concurrent.futures import ThreadPoolExecutor

import pytest
from pipelines import table, watchlist

from devtools.penstock import PROGRAM
from devtools.provider import Provider
from devtools.waiting import PATIENCE_SECONDS

URL = "postgres://joe:s3cret@db.example/ledger"


@pytest.fixture
def run(penstock):
    def run(*arguments, given="", expect=0):
        result = subprocess.run(
            [PROGRAM, *arguments],
            input=given,
            env=penstock.variables(),
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
        )
        assert expect in (None, result.returncode), result.stderr
        if "reveal" not in arguments:
            assert "s3cret" not in result.stdout + result.stderr
        return result

    return run


def on_terminal(penstock, arguments, keys):
    """Types at the prompt. Returns the exit status and what the screen showed."""
    screen, terminal = pty.openpty()
    streams = {"stdin": terminal, "stdout": terminal, "stderr": terminal}
    with subprocess.Popen([PROGRAM, *arguments], env=penstock.variables(), **streams) as child:
        try:
            assert select.select([screen], [], [], PATIENCE_SECONDS)[0]
            os.write(screen, keys)
            status = child.wait(PATIENCE_SECONDS)
            assert termios.tcgetattr(terminal)[3] & termios.ECHO
            return status, os.read(screen, 4096).decode()
        finally:
            child.kill()
            os.close(screen)
            os.close(terminal)


def test_a_secret_from_creation_to_deletion(penstock, run):
    run("secret", "create", "my-db", "--description", "the ledger", given=URL + "\n")
    assert "already exists" in run("secret", "create", "MY_DB", given=URL, expect=1).stderr
    assert run("secret", "reveal", "My.Db").stdout == URL + "\n"
    folder = penstock.home / "config" / "secrets"
    assert folder.stat().st_mode & 0o777 == 0o700
    assert (folder / "MY_DB").stat().st_mode & 0o777 == 0o600

    assert "can see" in run("secret", "update", "MY_DB", "--value", "X-Key: s3cret").stderr
    assert "the ledger" in run("secret", "list").stdout
    run("secret", "update", "--name", "MY_DB", "--description", "a key")
    assert run("secret", "reveal", "MY_DB").stdout == "X-Key: s3cret\n"
    listed = json.loads(run("secret", "list", "--json").stdout)
    assert listed == [{"name": "my-db", "type": "httpauth", "description": "a key"}]

    assert "-f" in run("secret", "delete", "MY_DB", expect=2).stderr
    assert on_terminal(penstock, ["secret", "delete", "MY_DB"], b"\n")[0] == 1
    assert on_terminal(penstock, ["secret", "delete", "MY_DB"], b"y\n")[0] == 0
    for verb in ("reveal", "update", "delete"):
        assert "no secret 'MY_DB'" in run("secret", verb, "MY_DB", expect=1).stderr


def test_the_prompt_hides_typing_and_restores_the_echo(penstock, run):
    assert on_terminal(penstock, ["secret", "create", "DB"], b"post\x03")[0] == -signal.SIGINT
    status, screen = on_terminal(penstock, ["secret", "create", "DB"], f"{URL}é\x7f\n".encode())
    assert status == 0
    assert "s3cret" not in screen
    assert run("secret", "reveal", "DB").stdout == URL + "\n"


def test_bad_input_is_refused_and_never_quoted(run):
    for value in (
        "",
        "s3cret",
        "postgres://joe:s3cret@x@host/db",
        "jdbc:postgresql://host/db?password=s3cret",
        '{"type":"jdbc","password":"s3cret"}',
        '{"type":"httpauth","secretValue":"s3cret"}',
        '{"type":"s3cret"}',
        '{"s3cret',
        "X-Key: " + "s3cret" * 11000,
    ):
        run("secret", "create", "DB", given=value, expect=2)
    for arguments in (["../outside"], [""], ["x" * 201], [URL], ["DB", URL]):
        run("secret", "create", *arguments, given=URL, expect=2)
    assert run("secret", "list", "--json").stdout == "[]\n"


def test_turbos_other_types_are_stored_as_they_are(run):
    value = '{\n "type": "sqs",\n "secretAccessKey": "s3cret é"\n}'
    assert "sqs" in run("secret", "create", "BUS", given=value).stdout
    assert json.loads(run("secret", "reveal", "BUS", "--json").stdout)["value"] == value


def test_a_damaged_or_newer_file_is_reported_and_kept(penstock, run):
    run("secret", "create", "DB", given=URL)
    run("secret", "create", "OTHER", given=URL)
    file = penstock.home / "config" / "secrets" / "DB"
    whole = file.read_bytes()
    cases = [(whole[:size], "damaged") for size in random.Random(1).sample(range(len(whole)), 6)]
    for content, message in [*cases, (whole.replace(b"penstock 1", b"penstock 2"), "newer")]:
        file.write_bytes(content)
        for verb in ("create", "update"):
            assert message in run("secret", verb, "DB", given=URL, expect=1).stderr
        assert file.read_bytes() == content
    assert "OTHER" in run("secret", "list", expect=1).stdout
    run("secret", "delete", "-f", "DB")
    run("secret", "list")


def test_concurrent_writers_lose_nothing(run):
    def write(number):
        run("chain", "add", "base", f"https://node{number}.example")
        return run("secret", "create", "DB", given=f"{URL}{number}", expect=None).returncode

    with ThreadPoolExecutor(8) as pool:
        statuses = list(pool.map(write, range(8)))
    assert sorted(statuses) == [0] + [1] * 7
    assert run("secret", "reveal", "DB").stdout == f"{URL}{statuses.index(0)}\n"
    assert len(json.loads(run("chain", "list", "--json").stdout)[0]["endpoints"]) == 8


def test_chains_show_only_origins(run):
    run("chain", "add", "Base", given="https://a.example/s3cret\nX-Key: s3cret\n")
    run("chain", "add", "base", "https://joe:s3cret@b.example:8443,https://a.example/s3cret")
    run("chain", "add", "base", "ftp://a.example/s3cret", expect=2)
    run("chain", "add", "https://a.example/s3cret", expect=2)
    run("chain", "add", "base", expect=2)
    run("chain", "add", "base", *(f"https://{n}.example" for n in range(15)), expect=1)
    assert "https://a.example" in run("chain", "list").stdout
    assert json.loads(run("chain", "list", "--json").stdout) == [
        {"chain": "base", "endpoints": ["https://a.example", "https://b.example:8443"]}
    ]
    run("chain", "remove", "base", "https://a.example/s3cret", expect=2)
    run("chain", "remove", "base")
    run("chain", "remove", "base", expect=1)


def test_a_pipeline_uses_what_is_stored_unless_a_variable_is_set(penstock, pipeline, run):
    file = pipeline.write({"out": table(primary_key="id")})
    url = penstock.secrets.pop("DB")
    penstock.endpoints.clear()
    missing = run("validate", file, expect=2).stderr
    for remedy in ("secret create DB", "PENSTOCK_SECRET_DB", "chain add matic", "RPC_MATIC"):
        assert remedy in missing

    run("secret", "create", "db", given=url)
    provider = penstock.enter(Provider(pipeline.node))
    run("chain", "add", "matic", given=f"{provider.url}\nX-Key: s3cret\n")
    assert "allowlist" not in run("validate", file).stdout
    assert provider.request_headers["X-Key"] == "s3cret"

    # The stored key is not sent to the variable's endpoint.
    other = penstock.enter(Provider(pipeline.node))
    penstock.endpoints["matic"] = other.url
    run("validate", file)
    assert "X-Key" not in other.request_headers

    penstock.secrets["DB"] = penstock.endpoints["matic"] = "nonsense"
    outranked = run("validate", file, expect=2).stderr
    assert "the secret 'DB' cannot be used" in outranked
    assert "endpoint 1 in PENSTOCK_RPC_MATIC" in outranked
    assert "outranks" in run("secret", "list").stderr


def test_validate_shows_the_address_to_allowlist(penstock, pipeline, run):
    penstock.secrets["LISTS"] = penstock.secrets["DB"]
    pipeline.top_keys["use_dedicated_ip"] = True
    file = pipeline.write({"out": table(primary_key="id")}, {"w": watchlist(secret_name="LISTS")})
    shown = run("validate", "-", given=file.read_text()).stdout
    for name in ("DB", "LISTS"):
        assert f"'{name}' sees this machine as 127.0.0.1; that is the address to allowlist" in shown
    assert "allowlist" not in run("validate", "--offline", file).stdout
