"""Ways of reaching Postgres, and of being turned away."""

import json
import socket
import subprocess
import threading
from urllib.parse import quote

import pytest
from pipelines import Pipeline, sql, table, watchlist

from devtools.database import Database
from devtools.postgres import USER, LocalPostgres
from devtools.server import free_port


def arrives(pipeline, secret):
    pipeline.penstock.secrets["DB"] = secret
    run = pipeline.run_job({"out": table()})
    assert pipeline.database.transfers("transfers") == pipeline.all_transfers()
    return run.stderr


def refusal(pipeline, secret):
    pipeline.penstock.secrets["DB"] = secret
    log = pipeline.run_job({"out": table()}, expect=1).stderr
    assert "trying again" not in log
    return log


def make_certificate(folder, name):
    """A self-signed one for `localhost`. Returns its file and its key's."""
    certificate, key = folder / f"{name}.crt", folder / f"{name}.key"
    command = ["openssl", "req", "-x509", "-nodes", "-newkey", "rsa:2048", "-subj", "/CN=localhost"]
    command += ["-out", certificate, "-keyout", key]
    subprocess.run(command, check=True, capture_output=True)
    return certificate, key


@pytest.fixture(scope="module")
def tls_server(tmp_path_factory):
    """A server that refuses plain connections, and its certificate."""
    certificate, key = make_certificate(tmp_path_factory.mktemp("tls"), "server")
    with LocalPostgres(fsync=False) as server:
        server.stop()
        write = server.folder.write
        server.settings |= {
            "ssl": "on",
            "ssl_cert_file": write("server.crt", certificate.read_text()),
            "ssl_key_file": write("server.key", key.read_text()),
            "hba_file": write("hba.conf", "hostssl all all 127.0.0.1/32 scram-sha-256\n"),
        }
        server.start()
        yield server, certificate


@pytest.fixture
def tls_pipeline(tls_server, penstock, devnet):
    database = Database(tls_server[0].create_database())
    return Pipeline(penstock, database, devnet("--blocks=30", "--transfers-per-block=10"))


@pytest.mark.parametrize(
    "options",
    ["sslmode=require&channel_binding=require", "sslmode=verify-full&sslrootcert={certificate}"],
)
def test_tls(tls_pipeline, tls_server, options):
    url = tls_pipeline.database.url.replace("127.0.0.1", "localhost")
    arrives(tls_pipeline, f"{url}?{options.format(certificate=quote(str(tls_server[1])))}")


def test_each_tls_mistake_names_its_remedy(tls_pipeline, tls_server, database, tmp_path):
    url = tls_pipeline.database.url
    strangers, _ = make_certificate(tmp_path, "stranger")
    for secret, remedy in {
        f"{url}?sslmode=disable": "add ?sslmode=require",
        f"{url}?sslmode=verify-ca&sslrootcert={quote(str(strangers))}": "set 'sslrootcert'",
        f"{url}?sslmode=verify-ca&sslrootcert=/nonexistent": "set 'sslrootcert'",
        f"{url}?sslmode=verify-full&sslrootcert={quote(str(tls_server[1]))}": "certificate's name",
        f"{url}?sslmode=always": "the options in the secret's URL",
        url.replace(tls_server[0].password, "wrong"): "user and password",
        f"{database.url}?sslmode=require": "turn TLS on",
        f"{database.url}?channel_binding=require": "needs TLS",
    }.items():
        log = refusal(tls_pipeline, secret)
        assert remedy in log
        assert tls_server[0].password not in log


@pytest.mark.parametrize("form", ["url", "json"])
def test_a_password_of_awkward_characters(pipeline, database, postgres, form):
    user, password = f"me.{form}", "p@ss/w:rd?#&%20 é"
    name = database.value("SELECT current_database()")
    database.execute(f"""CREATE ROLE "{user}" LOGIN SUPERUSER PASSWORD '{password}'""")
    url = f"postgres://{user}:{quote(password, safe='')}@127.0.0.1:{postgres.port}/{name}"
    fields = {"type": "jdbc", "protocol": "postgres", "host": "127.0.0.1", "port": postgres.port}
    fields |= {"databaseName": name, "user": user, "password": password}
    arrives(pipeline, url if form == "url" else json.dumps(fields))


def test_options_reach_the_server_and_other_drivers_are_ignored(pipeline, database):
    pipeline.run_job({"first": table("first")})
    database.execute("CREATE TABLE transfers (LIKE first, via text DEFAULT current_setting('a.b'))")
    arrives(pipeline, f"{database.url}?pgbouncer=true&options=-c%20a.b%3Dc&supa=base-pooler.x")
    assert database.value("SELECT DISTINCT via FROM transfers") == "c"


def test_an_ipv6_address(penstock, devnet):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6")
    with LocalPostgres(fsync=False, settings={"listen_addresses": "127.0.0.1,::1"}) as server:
        pipeline = Pipeline(penstock, Database(server.url), devnet("--blocks=5"))
        arrives(pipeline, server.url.replace("127.0.0.1", "[::1]"))


def test_a_role_that_may_not_connect_is_told_the_grant(pipeline, database):
    name = database.value("SELECT current_database()")
    database.execute("CREATE ROLE outsider LOGIN PASSWORD 'x'")
    database.execute(f"REVOKE CONNECT ON DATABASE {name} FROM PUBLIC")
    assert "GRANT CONNECT" in refusal(pipeline, f"{database.url}?user=outsider&password=x")


def test_an_older_server_is_refused_by_name(pipeline):
    def message(kind, body):
        return kind + (len(body) + 4).to_bytes(4) + body

    def greet_as_postgres_13():
        with listener.accept()[0] as client:
            client.recv(1000)
            version = message(b"S", b"server_version\x0013.20\0")
            client.sendall(message(b"R", bytes(4)) + version + message(b"Z", b"I"))
            client.recv(1000)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=greet_as_postgres_13, daemon=True).start()
        url = f"postgres://me@127.0.0.1:{listener.getsockname()[1]}/db?sslmode=disable"
        log = refusal(pipeline, f"{url}&gssencmode=disable")
    assert "is Postgres 13" in log
    assert "Postgres 14 or later" in log


@pytest.fixture(params=["accepts", "drops packets"])
def silent_port(request):
    with socket.create_server(("127.0.0.1", 0), backlog=100) as listener, socket.socket() as filler:
        if request.param == "drops packets":
            # Linux ignores new connections while the backlog is full.
            listener.listen(0)
            filler.connect(listener.getsockname())
        yield listener.getsockname()[1]


def test_dead_and_silent_hosts_of_a_list_are_passed_over(pipeline, database, silent_port):
    hosts = f"@127.0.0.1:{free_port()},127.0.0.1:{silent_port},"
    arrives(pipeline, database.url.replace("@", hosts) + "?connect_timeout=1")


def test_validate_gives_up_on_a_silent_host(pipeline, penstock, silent_port):
    penstock.secrets["DB"] = f"postgres://{USER}@127.0.0.1:{silent_port}/db?connect_timeout=1"
    result = penstock("validate", pipeline.write({"out": table()}))
    assert result.returncode == 1
    assert f"127.0.0.1:{silent_port} did not answer in time" in result.stderr


def test_a_transaction_pooler(pipeline, penstock, database, pooler):
    penstock.secrets["DB"] = pooler.url_for(database.url)
    transforms = {
        "list": watchlist(),
        "unlisted": sql("SELECT * FROM chain WHERE NOT dynamic_table_check('list', sender)"),
    }
    sinks = {
        "keyless": table("keyless", "unlisted", parallelism=6, batch_size=10),
        "keyed": table("keyed", primary_key="id", parallelism=6, batch_size=10),
    }
    run = pipeline.start(sinks, transforms)
    pipeline.catch_up(run)
    pipeline.node.reorg(5)
    pipeline.node.mine(5)
    pipeline.catch_up(run)

    assert database.transfers("keyless") == database.transfers("keyed") == pipeline.all_transfers()
    assert "trying again" not in run.stderr


def test_a_poolers_refusals_are_permanent(pipeline, database, postgres, pooler):
    url = pooler.url_for(database.url)
    for secret, remedy in {
        f"{url}?password=wrong": "user and password",
        f"{url}?user=stranger": "user and password",
        f"{url}?options=-c%20work_mem%3D8MB": "the pooler refuses 'options'",
    }.items():
        assert remedy in refusal(pipeline, secret)
