"""Renders deploy/helm, and runs its pods' commands as the kubelet would. No cluster is involved."""

import functools
import json
import socket
import subprocess
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import pytest

from devtools.gate import Gate
from devtools.penstock import ROOT
from devtools.receiver import Receiver

VALUES = Path(__file__).with_name("values.yaml")
WORKLOADS = ("StatefulSet", "Deployment", "Job")


@functools.cache
def tools():
    command = ["bash", "-c", "source scripts/environment.sh && install_helm"]
    return Path(subprocess.check_output(command, cwd=ROOT, text=True).strip(), "bin")


def helm(*settings):
    command = [tools() / "helm", "template", "app", ROOT / "deploy/helm", "--values", VALUES]
    return subprocess.run([*command, *settings], capture_output=True, text=True)


@functools.cache
def render(*settings):
    """The objects by kind; a ConfigMap is under its name."""
    result = helm(*settings)
    assert result.returncode == 0, result.stderr
    convert = [tools() / "yq", "--output-format=json", "--indent=0"]
    lines = subprocess.check_output(convert, input=result.stdout, text=True).splitlines()
    return {
        each["metadata"]["name"] if each["kind"] == "ConfigMap" else each["kind"]: each
        for each in map(json.loads, lines)
    }


def pod_of(workload):
    return workload["spec"]["template"]["spec"]


class Kubelet:
    """Starts a workload's container as a process, with its volumes as folders."""

    def __init__(self, penstock, folder, credentials):
        self.penstock, self.folder, self.credentials = penstock, folder, credentials

    def start(self, kind, index=None, settings=()):
        """Returns the process, and a function that gives the HTTP status of one of its probes."""
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        objects = render(f"--set=status.port={port}", *settings)
        pod = pod_of(objects[kind])
        [container] = pod["containers"]
        root = self.folder / f"{kind}-{index}-{port}"
        mounts = {mount["name"]: mount["mountPath"] for mount in container["volumeMounts"]}
        for path in mounts.values():
            (root / path[1:]).mkdir(parents=True)
        for volume in filter(lambda volume: "configMap" in volume, pod["volumes"]):
            for name, text in objects[volume["configMap"]["name"]]["data"].items():
                (root / mounts[volume["name"]][1:] / name).write_text(text)

        def inside(text):
            return f"{root}{text}" if text.startswith(tuple(mounts.values())) else text

        def value_of(variable):
            if "value" in variable:
                return inside(variable["value"])
            reference = variable["valueFrom"]["secretKeyRef"]
            assert reference["name"] == "credentials"
            return self.credentials.get(reference["key"], "")

        def ask(probe):
            request = container[probe]["httpGet"]
            ports = {each["name"]: each["containerPort"] for each in container["ports"]}
            with closing(HTTPConnection("127.0.0.1", ports[request["port"]])) as http:
                # The kubelet calls the pod by its address.
                http.request("GET", request["path"], headers={"Host": f"192.0.2.7:{port}"})
                return http.getresponse().status

        variables = {variable["name"]: value_of(variable) for variable in container["env"]}
        if index is not None:
            variables["JOB_COMPLETION_INDEX"] = str(index)
        return self.penstock.start(*map(inside, container["args"]), env=variables), ask


@pytest.fixture
def node(devnet):
    return devnet("--blocks=20", "--transfers-per-block=5")


@pytest.fixture
def kubelet(penstock, database, node, tmp_path):
    return Kubelet(penstock, tmp_path, {"database": database.url, "node": node.url})


def test_the_stream_passes_its_probes_and_stays_alive_through_an_outage(kubelet, database, node):
    gate = kubelet.penstock.enter(Gate(database.url))
    kubelet.credentials["database"] = gate.url
    gate.close()
    run, ask = kubelet.start("StatefulSet")
    run.wait_for_log("status page at")
    assert [ask(f"{kind}Probe") for kind in ("startup", "liveness", "readiness")] == [200, 200, 503]

    gate.is_open = True
    run.wait_until(lambda: ask("readinessProbe") == 200)
    database.wait_for_block(20, run, "live", "chain")
    assert database.transfers("live") == node.transfers(0, 20)
    assert run.terminate() == 0


def test_a_stream_with_its_state_in_postgres_needs_no_volume(kubelet, node, tmp_path):
    hook = kubelet.penstock.enter(Receiver())
    (file := tmp_path / "stream.yaml").write_text(f"""
        name: live
        state_secret_name: my-db
        sources:
          chain: {{type: dataset, dataset_name: matic.erc20_transfers, version: 1.2.0}}
        sinks:
          hook: {{type: webhook, from: chain, url: "{hook.url}"}}""")
    settings = (f"--set-file=ingest.pipeline={file}", "--set=ingest.storage.enabled=false")
    stream = render(*settings)["StatefulSet"]
    assert "volumeClaimTemplates" not in stream["spec"]
    assert {"name": "state", "emptyDir": {}} in pod_of(stream)["volumes"]

    for _ in range(2):
        node.mine()
        expected = [each.id for each in node.transfers(0, node.head())]
        run, _ = kubelet.start("StatefulSet", settings=settings)
        run.wait_until(lambda expected=expected: len(hook.rows) >= len(expected), "the rows")
        assert run.terminate() == 0
        assert [row["id"] for row in hook.rows] == expected


def test_the_jobs_pods_fill_the_table(kubelet, database, node):
    pods = [
        kubelet.start("Job", index)[0] for index in range(render()["Job"]["spec"]["completions"])
    ]
    assert [pod.wait() for pod in pods] == [0, 0, 0]
    assert database.transfers("history") == node.transfers(0, 20)


def test_a_worker_reads_its_topic(kubelet, database, mock_kafka):
    kubelet.credentials["kafka"] = mock_kafka.url
    mock_kafka.create_topic(name="events")
    mock_kafka.produce("events", ['{"id": "one"}'])
    run, ask = kubelet.start("Deployment")
    run.wait_until(lambda: database.value("SELECT to_regclass('events')"), "its table")
    run.wait_until(lambda: database.rows("SELECT id FROM events") == [("one",)], "the row")
    run.wait_until(lambda: ask("readinessProbe") == 200, "readiness")
    assert ask("livenessProbe") == 200
    assert run.terminate() == 0


def test_invalid_input_fails_the_job_at_once(kubelet):
    del kubelet.credentials["database"]
    spec = render()["Job"]["spec"]
    [rule] = [rule for rule in spec["podFailurePolicy"]["rules"] if rule["action"] == "FailJob"]
    assert rule["onExitCodes"]["values"] == [kubelet.start("Job", 0)[0].wait()]
    assert (spec["completionMode"], pod_of(render()["Job"])["restartPolicy"]) == (
        "Indexed",
        "Never",
    )


def test_only_the_stream_has_a_lasting_volume_and_it_has_one_pod():
    objects = render()
    stream = objects["StatefulSet"]["spec"]
    assert (stream["replicas"], objects["Deployment"]["spec"]["replicas"]) == (1, 3)
    assert stream["serviceName"] == objects["Service"]["metadata"]["name"]
    for kind in WORKLOADS:
        spec, pod = objects[kind]["spec"], pod_of(objects[kind])
        claims = [claim["metadata"]["name"] for claim in spec.get("volumeClaimTemplates", [])]
        assert claims == (["state"] if kind == "StatefulSet" else [])
        mounted = [mount["name"] for mount in pod["containers"][0]["volumeMounts"]]
        assert sorted(mounted) == sorted(claims + [volume["name"] for volume in pod["volumes"]])
        labels = spec["template"]["metadata"]["labels"]
        assert kind == "Job" or spec["selector"]["matchLabels"] == labels


@pytest.mark.parametrize("kind", WORKLOADS)
def test_pods_fit_the_image(kind):
    pod = pod_of(render()[kind])
    user, dockerfile = pod["securityContext"], (ROOT / "deploy/Dockerfile").read_text()
    assert f"USER {user['runAsUser']}:{user['runAsGroup']}\n" in dockerfile
    assert user["runAsNonRoot"] and user["fsGroup"] == user["runAsGroup"]
    assert pod["terminationGracePeriodSeconds"] > 10
    assert "ENV {name}={value}\n".format(**pod["containers"][0]["env"][0]) in dockerfile


def test_a_changed_file_replaces_the_pods_that_read_it():
    before, after = render(), render("--set=workers.pipeline=name: other")
    assert [before[kind] != after[kind] for kind in WORKLOADS] == [False, True, False]
    after = render("--set=files.other=text")
    assert all(
        before[kind]["spec"]["template"] != after[kind]["spec"]["template"] for kind in WORKLOADS
    )
    assert before["Job"]["metadata"]["name"] != after["Job"]["metadata"]["name"]
    assert before["app-ingest"]["data"]["note.txt"] == "Text stays {{ as }} it is: $(HOME)\n"


def test_a_part_without_a_pipeline_is_left_out():
    assert set(render("--set=ingest.pipeline=,workers.pipeline=")) == {"Job", "app-backfill"}


def test_placement_and_further_variables_reach_the_pods():
    objects = render("--set=nodeSelector.pool=fast,env[0].name=A,env[0].value=b,podAnnotations.c=d")
    for kind in WORKLOADS:
        pod = pod_of(objects[kind])
        assert pod["nodeSelector"] == {"pool": "fast"}
        assert pod["containers"][0]["env"][-1] == {"name": "A", "value": "b"}
        assert objects[kind]["spec"]["template"]["metadata"]["annotations"]["c"] == "d"


@pytest.mark.parametrize(
    ("setting", "reason"),
    [
        ("ingest.pipeline=name: history", "install the backfill alone"),
        ("ingest.pipeline=job: true", "remove `job: true`"),
        ("ingest.storage.enabled=false", "give it `state_secret_name`"),
        ("ingest.replicas=2", "replicas"),
        ("secrets.DB=postgres://inline", "secrets/DB"),
    ],
)
def test_mistakes_are_refused(setting, reason):
    result = helm(f"--set={setting}")
    assert result.returncode != 0 and reason in result.stderr
