import re
import shutil
import socket
import subprocess

import pytest
from manual import FENCE, PAGES, code_blocks, complete_pipelines

from devtools.penstock import PROGRAM, ROOT


def prose_of(page):
    return FENCE.sub("", page.read_text())


def anchors_of(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}


def links_of(page):
    links = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose_of(page)))
    return [link for link in links if "://" not in link]


@pytest.mark.parametrize("label", complete_pipelines())
def test_every_complete_pipeline_is_valid(penstock, tmp_path, label):
    shutil.copytree(ROOT / "examples", tmp_path, dirs_exist_ok=True)  # For the files that it reads.
    (tmp_path / "pipeline.yaml").write_text(complete_pipelines()[label])
    result = penstock("validate", "--offline", tmp_path / "pipeline.yaml")
    assert result.returncode == 0
    assert all("`pushdown: static`" in line for line in result.stderr.splitlines())


def test_pipelines_are_found_in_both_places():
    assert {"wallet-tracker.yaml", "getting-started.md, block 1"} <= complete_pipelines().keys()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for link in links_of(page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors_of(target), link


def test_getting_started_reaches_rows(penstock, tmp_path):
    """Runs the page's first commands as written, but on a free port."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    start, apply, look, end = code_blocks(ROOT / "docs" / "getting-started.md", "sh")[:4]
    start = start.replace("8545", str(port)).replace("devnet &", f"devnet --port {port} &")
    wait = """for _ in {1..300}; do
                [[ $(penstock db psql -Atc 'SELECT count(*) FROM demo_transfers') -gt 5 ]] && break
                sleep 0.1
              done"""
    script = ["trap 'kill $(jobs -p) || :' EXIT", start, apply, wait, look, end]
    variables = penstock.variables()
    variables["PATH"] = f"{PROGRAM.parent}:{variables['PATH']}"
    try:
        command = ["bash", "-ec", "\n".join(script)]
        result = subprocess.run(
            command, cwd=tmp_path, env=variables, capture_output=True, text=True
        )
    finally:
        penstock("delete", "demo")
        penstock("db", "stop")
    assert result.returncode == 0, result.stderr
    assert "warning" not in result.stderr
    assert "(5 rows)" in result.stdout
    assert re.search(r"demo +running", result.stdout)
