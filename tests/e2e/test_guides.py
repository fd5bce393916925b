"""Follows each guide as a reader would, from top to bottom in one shell.

- A `yaml` block is saved under the name in its first line, which is a comment.
- An `sh` block is run. It must succeed with no warning, unless the page shows otherwise.
- A `text` block is part of the output of the `sh` block before it, where `...` stands for anything.
  Rows take a moment to arrive, so that block is repeated until it shows them.
- A block below the line `<!-- not run: REASON -->` is passed over.
"""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
from contextlib import ExitStack

import pytest
from manual import FENCE

from devtools.penstock import PROGRAM, ROOT, Penstock
from devtools.waiting import wait_until

GUIDES = [
    "getting-started.md",
    "index-a-contract.md",
    "follow-a-factory.md",
    "keep-balances.md",
    "draw-candles.md",
    "record-deposits.md",
    "production.md",
    "changing-a-pipeline.md",
    "troubleshooting.md",
]
DEVNET_PORT, STATUS_PORT = "8545", "9090"


class Shell:
    """One bash, so that variables and background jobs last from block to block."""

    def __init__(self, folder, variables):
        self._folder = folder
        self._runs = 0
        self._bash = subprocess.Popen(
            ["bash"], cwd=folder, env=variables, stdin=subprocess.PIPE, text=True, process_group=0
        )
        print("trap 'failed=1' ERR", file=self._bash.stdin)

    def run(self, script):
        """Returns whether every command succeeded, and the output."""
        self._runs += 1
        file = self._folder / f".block-{self._runs}"
        file.write_text(script)
        source = f"source ./{file.name} </dev/null &>{file.name}.out"
        line = f"failed=0; {source}; echo $failed >{file.name}.failed"
        print(line, file=self._bash.stdin, flush=True)
        status = file.with_suffix(".failed")
        failed = wait_until(lambda: status.exists() and status.read_text(), script)
        return not int(failed), file.with_suffix(".out").read_text()

    def close(self):
        os.killpg(self._bash.pid, signal.SIGKILL)
        self._bash.communicate()


@pytest.fixture(scope="module")
def penstock():
    """One home for all guides, as a reader has, since making its database takes seconds."""
    with Penstock() as program:
        yield program
        program("db", "stop")


@pytest.fixture
def shell(penstock, tmp_path):
    variables = penstock.variables()
    variables["PATH"] = f"{PROGRAM.parent}:{variables['PATH']}"
    opened = Shell(tmp_path, variables)
    yield opened
    opened.close()
    for pipeline in json.loads(penstock("list", "--json").stdout):
        penstock("delete", pipeline["name"])
    penstock("chain", "remove", "devnet")  # The next guide's has another port.


def on_free_ports(page):
    page = page.replace("penstock devnet &", f"penstock devnet --port {DEVNET_PORT} &")
    with ExitStack() as probes:
        for port in (DEVNET_PORT, STATUS_PORT):
            probe = probes.enter_context(socket.create_server(("127.0.0.1", 0)))
            page = re.sub(rf"\b{port}\b", str(probe.getsockname()[1]), page)
    return page


def blocks_to_follow(page):
    return [
        block.groups()
        for block in FENCE.finditer(page)
        if not re.search(r"<!-- not run: .+ -->\n\Z", page[: block.start()])
    ]


def shows(output, expected):
    """Whether the expected lines are among those of the output, whatever their spacing."""

    def squeezed(text):
        return "\n".join(" ".join(line.split()) for line in text.splitlines())

    pattern = ".*".join(map(re.escape, squeezed(expected).split("...")))
    return re.search(f"^{pattern}$", squeezed(output), re.MULTILINE | re.DOTALL)


def run_until_shown(shell, script, expected):
    should_succeed = not re.search("^error: ", expected, re.MULTILINE)
    output = ""

    def attempt():
        nonlocal output
        succeeded, output = shell.run(script)
        return succeeded == should_succeed and shows(output, expected)

    try:
        wait_until(attempt)
    except TimeoutError:
        pytest.fail(f"{script}\nshould show\n{expected}\nbut showed\n{output}")


@pytest.mark.parametrize("guide", GUIDES)
def test_a_guide_ends_with_the_rows_that_it_shows(shell, tmp_path, guide):
    blocks = blocks_to_follow(on_free_ports((ROOT / "docs" / guide).read_text()))
    assert any(language == "text" and "---" in code for language, code in blocks), "shows no rows"
    if any("curl " in code for _, code in blocks) and not shutil.which("curl"):
        pytest.skip("needs curl")
    for (language, code), following in zip(blocks, [*blocks[1:], ("", "")], strict=True):
        if language == "yaml":
            (tmp_path / re.match(r"# (\S+)\n", code)[1]).write_text(code)
        elif language == "sh" and following[0] == "text":
            run_until_shown(shell, code, following[1])
        elif language == "sh":
            succeeded, output = shell.run(code)
            assert succeeded and "warning: " not in output, f"{code}\n{output}"


def test_the_messages_to_look_up_are_the_programs():
    sources = "".join(file.read_text() for file in (ROOT / "src").rglob("*.cpp"))
    literals = re.sub(r'"\s+"', "", sources)
    tables = (ROOT / "docs" / "troubleshooting.md").read_text().partition("## By message")[2]
    messages = re.findall("`(.+?)`", "".join(re.findall(r"^\| (`.*?) \|", tables, re.MULTILINE)))
    assert len(messages) > 30
    values = r"(?:\{[^}]*\})+"
    patterns = {text: values.join(map(re.escape, text.split("..."))) for text in messages}
    assert [text for text, pattern in patterns.items() if not re.search(pattern, literals)] == []
