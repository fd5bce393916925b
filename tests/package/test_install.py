"""`./dev install` shares a prefix with other software."""

import re
import shutil
import subprocess

import pytest
from installed import Installed, track_a_wallet

from devtools.node import Devnet
from devtools.package import PackagingError
from devtools.package.deliver import install
from devtools.penstock import ROOT


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*")}


def write(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name)


def test_reinstalling_replaces_only_our_files_under_a_running_program(unpacked, tmp_path):
    prefix = tmp_path / "my prefix"
    write(prefix, "bin/psql", "lib/libpq.so.5", "libexec/other/tool", "share/penstock/data")
    others = files_in(prefix)
    install(unpacked, prefix)
    write(prefix, "libexec/penstock/lib/libstale.so", "share/doc/penstock/stale.md")

    with Installed(prefix) as penstock:
        chain = Devnet(penstock, "--blocks=5")
        install(unpacked, prefix)
        assert chain.mine() == chain.head() > 0
        assert penstock.output("--version").startswith("penstock")

    assert files_in(prefix) == others | files_in(unpacked)
    ours = re.compile(r"bin/penstock|share/doc|(libexec|share/doc)/penstock(/.*)?")
    assert [name for name in files_in(prefix) - others if not ours.fullmatch(name)] == []


def test_a_failed_install_leaves_the_old_one(unpacked, tmp_path):
    write(tmp_path, "bin/penstock", "libexec/penstock/old", "share/doc")
    before = files_in(tmp_path)
    with pytest.raises(OSError):
        install(unpacked, tmp_path)
    assert files_in(tmp_path) == before
    assert (tmp_path / "bin/penstock").read_text() == "bin/penstock"


def test_refuses_a_bin_folder_that_leads_away_from_the_libraries(unpacked, tmp_path):
    (tmp_path / "bin").symlink_to(tmp_path / "dotfiles" / "bin")
    with pytest.raises(PackagingError, match="is a link to"):
        install(unpacked, tmp_path)


@pytest.mark.parametrize(
    "arguments", [[], ["--prefix"], ["--prefix", ""], ["--prefix="], ["x"], ["--prefix", "a", "b"]]
)
def test_needs_one_prefix(arguments):
    done = subprocess.run([ROOT / "dev", "install", *arguments], capture_output=True, text=True)
    assert done.returncode == 2
    assert "install --prefix DIR" in done.stderr


@pytest.mark.all_only
def test_an_install_from_a_clone_runs_the_wallet_tracker(public_folder):
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    clone, prefix = public_folder / "my clone", public_folder / "my prefix"
    subprocess.run(["git", "clone", "--quiet", "--depth=1", ROOT.as_uri(), clone], check=True)
    command = [clone / "dev", "install", "--prefix", prefix.name]
    printed = subprocess.check_output(command, cwd=public_folder, text=True)
    assert printed == f"{prefix}/bin/penstock\n"
    shutil.rmtree(clone)
    with Installed(prefix) as penstock:
        track_a_wallet(penstock)
