"""Delivers the tree as an archive, or into a prefix that other software shares."""

import os
import platform
import shutil
import subprocess
import tarfile
import tempfile
from contextlib import ExitStack
from pathlib import Path

from devtools.package import PackagingError
from devtools.package.tree import DOCUMENTS, PRIVATE, PROGRAM

# Beyond this, each megabyte saved costs many seconds.
ZSTD_LEVEL = 9


def archive(tree: Path, folder: Path) -> Path:
    """Writes the archive into `folder`. It unpacks into one folder of its own name."""
    name = f"penstock-{_version(tree)}-linux-{platform.machine()}"
    result = folder / f"{name}.tar.zst"
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        partial = Path(scratch, result.name)
        compress = ["zstd", "--quiet", f"-{ZSTD_LEVEL}", "--long", "--threads=0", "-o"]
        with (
            subprocess.Popen([*compress, partial], stdin=subprocess.PIPE) as zstd,
            tarfile.open(fileobj=zstd.stdin, mode="w|") as tar,
        ):
            tar.add(tree, name, filter=_owned_by_root)
        if zstd.returncode != 0:
            raise PackagingError(f"zstd could not write {result}; its message is above")
        partial.replace(result)
    return result


def _version(tree: Path) -> str:
    """Asking the relocated program also shows that it starts."""
    done = subprocess.run([tree / PROGRAM, "--version"], capture_output=True, text=True)
    if done.returncode != 0:
        raise PackagingError(f"the relocated program does not start: {done.stderr}")
    return done.stdout.split()[-1]


def _owned_by_root(member: tarfile.TarInfo) -> tarfile.TarInfo:
    # Unpacked by root, the files would otherwise belong to whoever has the builder's number there.
    return member.replace(uid=0, gid=0, uname="root", gname="root", deep=False)


def install(tree: Path, prefix: Path) -> Path:
    """Replaces our three paths under `prefix`, touches nothing else, and returns the program.

    Each is copied beside its place and then renamed, so a full disk leaves the old installation
    whole, and a running program keeps the files that it has open.
    """
    _version(tree)
    if (real := (prefix / "bin").resolve()).parent != prefix.resolve():
        raise PackagingError(
            f"{prefix / 'bin'} is a link to {real}, from where the program would not find its"
            " libraries; install under another prefix, and link to the program from there"
        )
    with ExitStack() as cleanup:
        scratches = {}
        for part in (PRIVATE, DOCUMENTS, PROGRAM):
            parent = (prefix / part).parent
            _make_public_folder(parent)
            scratch = tempfile.TemporaryDirectory(prefix=".penstock-", dir=parent)
            scratches[part] = Path(cleanup.enter_context(scratch))
            copy = shutil.copy if part == PROGRAM else shutil.copytree
            copy(tree / part, scratches[part] / "new")
        for part, folder in scratches.items():
            if part != PROGRAM and os.path.lexists(prefix / part):
                (prefix / part).rename(folder / "old")
            (folder / "new").replace(prefix / part)
    return prefix / PROGRAM


def _make_public_folder(folder: Path) -> None:
    if not folder.is_dir():
        _make_public_folder(folder.parent)
        folder.mkdir()
        folder.chmod(0o755)
