"""./dev sets itself up. A stand-in installer and a local server keep this quick and offline."""

import functools
import hashlib
import shutil
import socket
import subprocess
import threading
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from devtools.penstock import ROOT

# All that ./dev may need before its environment exists.
SYSTEM_TOOLS = "bash cat chmod curl dirname flock mkdir mv rm sha256sum touch uname wget"

# Creates an environment whose one program, `installed-by`, says how it was made.
INSTALLER = """\
#!/usr/bin/env bash
set -eu
call="${0##*/} $1"
while (($#)); do
  case $1 in
    --prefix) prefix=$2 ;;
    --file) [[ -f $2 ]] ;;
  esac
  shift
done
mkdir -p "$prefix/bin"
printf '#!/usr/bin/env bash\\necho "%s"\\n' "$call" >"$prefix/bin/installed-by"
chmod +x "$prefix/bin/installed-by"
"""
REMEDY = "install micromamba, mamba or conda"


class Machine:
    """A checkout, a home and a PATH, all with spaces, and no installer."""

    def __init__(self, folder, micromamba_url):
        self.checkout = folder / "my checkout"
        self.tools = folder / "my tools"
        self.cache = folder / "cache"
        shutil.copytree(ROOT / "scripts", self.checkout / "scripts")
        for name in ("dev", "environment.yml"):
            shutil.copy(ROOT / name, self.checkout)
        self.tools.mkdir()
        for name in SYSTEM_TOOLS.split():
            if path := shutil.which(name):
                (self.tools / name).symlink_to(path)
        self.variables = {
            "PATH": str(self.tools),
            "HOME": str(folder / "my home"),
            "PENSTOCK_DEV_CACHE": str(self.cache),
            "PENSTOCK_MICROMAMBA_URL": micromamba_url,
        }

    def install(self, name, script=INSTALLER):
        (self.tools / name).write_text(script)
        (self.tools / name).chmod(0o755)

    def dev(self, *arguments):
        command = [self.checkout / "dev", *arguments]
        return subprocess.run(command, env=self.variables, capture_output=True, text=True, cwd="/")

    def downloads(self):
        return list(self.cache.glob("micromamba*"))


@pytest.fixture
def release(tmp_path):
    """The folder that the local server publishes."""
    folder = tmp_path / "release"
    folder.mkdir()
    (folder / "micromamba").write_text(INSTALLER)
    (folder / "micromamba.sha256").write_text(hashlib.sha256(INSTALLER.encode()).hexdigest())
    return folder


@pytest.fixture
def machine(tmp_path, release):
    handler = functools.partial(SimpleHTTPRequestHandler, directory=release)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield Machine(tmp_path, f"http://127.0.0.1:{server.server_port}/micromamba")
        finally:
            server.shutdown()


@pytest.mark.parametrize("absent", ["curl", "wget"])
def test_downloads_micromamba_when_no_installer_is_on_path(machine, absent):
    (machine.tools / absent).unlink(missing_ok=True)
    if not any((machine.tools / name).exists() for name in ("curl", "wget")):
        pytest.skip(f"{absent} is this machine's only downloader")

    result = machine.dev("exec", "installed-by")

    assert (result.returncode, result.stdout) == (0, "micromamba create\n"), result.stderr


def test_refuses_a_download_that_fails_its_checksum(machine, release):
    (release / "micromamba").write_text(INSTALLER + "# altered\n")

    result = machine.dev("exec", "installed-by")

    assert result.returncode == 1
    assert "checksum" in result.stderr and REMEDY in result.stderr
    assert machine.downloads() == []


def test_refuses_a_download_that_has_no_checksum(machine, release):
    (release / "micromamba.sha256").unlink()

    result = machine.dev("exec", "installed-by")

    assert result.returncode == 1
    assert REMEDY in result.stderr
    assert machine.downloads() == []


def test_says_what_to_install_when_the_server_is_absent(machine):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        port = not_listening.getsockname()[1]
        machine.variables["PENSTOCK_MICROMAMBA_URL"] = f"http://127.0.0.1:{port}/micromamba"

        result = machine.dev("exec", "installed-by")

    assert result.returncode == 1
    assert "could not download" in result.stderr and REMEDY in result.stderr


@pytest.mark.parametrize("call", ["micromamba create", "mamba env", "conda env"])
def test_uses_an_installer_from_path(machine, call):
    machine.install(call.split()[0])

    result = machine.dev("exec", "installed-by")

    assert (result.returncode, result.stdout) == (0, f"{call}\n"), result.stderr
    assert machine.downloads() == []


def test_installs_again_only_when_environment_yml_changes(machine):
    machine.install("conda")
    machine.dev("exec", "installed-by")
    machine.install("mamba")
    assert machine.dev("exec", "installed-by").stdout == "conda env\n"

    with (machine.checkout / "environment.yml").open("a") as file:
        file.write("  - jq\n")

    assert machine.dev("exec", "installed-by").stdout == "mamba env\n"


def test_repeats_an_installation_that_failed_midway(machine):
    machine.install("conda", INSTALLER + "exit 1\n")
    failed = machine.dev("exec", "installed-by")
    assert failed.returncode == 1
    assert "could not install environment.yml" in failed.stderr

    machine.install("mamba")

    assert machine.dev("exec", "installed-by").stdout == "mamba env\n"


@pytest.mark.parametrize("command", ["build", "demo", "bench"])
def test_a_failed_configuration_is_not_remembered_as_done(machine, command):
    machine.install("conda")
    machine.install("cmake", "#!/usr/bin/env bash\nexit 3\n")

    assert machine.dev(command).returncode == 3
    assert not (machine.checkout / "build" / "configured").exists()


def test_refuses_a_cache_folder_with_spaces(machine, tmp_path):
    machine.variables["PENSTOCK_DEV_CACHE"] = str(tmp_path / "my cache")

    result = machine.dev("exec", "installed-by")

    assert result.returncode == 1
    assert "without spaces" in result.stderr


@pytest.mark.parametrize("arguments", [["biuld"], ["test", "--everything"], ["exec"]])
def test_a_mistyped_command_prints_usage_and_installs_nothing(machine, arguments):
    result = machine.dev(*arguments)

    assert result.returncode == 2
    assert "Usage: ./dev" in result.stderr
    assert not machine.cache.exists()
