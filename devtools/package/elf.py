"""Reads and relocates programs and shared libraries."""

import os
import re
import subprocess
from collections.abc import Iterable
from pathlib import Path

from devtools.package import PackagingError, baked_paths
from devtools.package.conda import Environment

# These must match the host's loader, so they are never bundled.
GLIBC = re.compile(r"(lib(c|m|mvec|dl|pthread|rt|resolv|util|anl)|ld-linux[-\w]*)\.so\.\d+")


def _run(*command: str | Path) -> str:
    variables = {key: value for key, value in os.environ.items() if not key.startswith("LD_")}
    done = subprocess.run(command, env=variables | {"LC_ALL": "C"}, capture_output=True, text=True)
    if done.returncode != 0:
        raise PackagingError(f"{command[0]} failed: {done.stderr or done.stdout}")
    return done.stdout


def libraries(files: Iterable[Path], environment: Environment) -> dict[str, Path]:
    """All that the loader loads for these files, but for glibc, by the name that it asks for."""
    found = {}
    for name, place in re.findall(r"^\t(\S+) => (.+?)(?: \(0x\w+\))?$", _run("ldd", *files), re.M):
        if GLIBC.fullmatch(Path(name).name):
            continue
        found[name] = Path(place).resolve()
        if not found[name].is_relative_to(environment.prefix):
            raise PackagingError(
                f"{name} is not in {environment.prefix} ({place}); add it to environment.yml"
            )
    return found


def relocate(source: Path, target: Path, library_folder: Path, environment: Environment) -> None:
    """Writes a stripped copy that finds its libraries relative to itself."""
    target.parent.mkdir(parents=True, exist_ok=True)
    _run(environment.tool("strip"), "--strip-unneeded", "-o", target, source)
    # RPATH, unlike RUNPATH, outranks LD_LIBRARY_PATH, which may hold another libstdc++ or libpq.
    search_path = f"$ORIGIN/{os.path.relpath(library_folder, target.parent)}"
    _run("patchelf", "--force-rpath", "--set-rpath", search_path, target)
    original = binary = target.read_bytes()
    for prefix in sorted(environment.spellings, key=len, reverse=True):
        binary = baked_paths.rewrite(binary, os.fsencode(prefix))
    if binary != original:
        target.write_bytes(binary)


def oldest_glibc(files: Iterable[Path], environment: Environment) -> str:
    """The newest version of a glibc symbol that any of these files asks for."""
    headers = _run(environment.tool("objdump"), "--private-headers", *files)
    versions: list[str] = re.findall(r" GLIBC_([\d.]+)$", headers, re.M)
    return max(versions, key=lambda version: [int(part) for part in version.split(".")])
