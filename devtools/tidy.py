"""Runs clang-tidy on every C++ file, or on those in the folders given as arguments.

A folder's files are checked as one, as they are compiled. They are pasted together rather than
included, since some checks look only at the main file.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PRECOMPILED = str(ROOT / "build" / "clang.pch")
PASTED = ROOT / "build" / "tidy"


def clang_flags(command: str) -> list[str]:
    """GCC's flags as clang needs them, and such that one precompiled header suits all files."""
    compiler, *words = shlex.split(command)
    flags = []
    remaining = iter(words)
    for word in remaining:
        if word in ("-include", "-o", "-c"):
            next(remaining)
        elif word not in ("-Winvalid-pch", "-Wno-subobject-linkage") and not word.startswith("-O"):
            flags.append(word)

    def ask(question: str) -> str:
        return subprocess.check_output([compiler, question], text=True).strip()

    return [
        *flags,
        f"--sysroot={ask('-print-sysroot')}",
        f"--gcc-install-dir={Path(ask('-print-libgcc-file-name')).parent}",
        f"-isystem{Path(compiler).parent.parent / 'include'}",
        "-Wno-c23-extensions",  # #embed
        "-Wno-c2y-extensions",  # __COUNTER__
        "-Wno-deprecated-declarations",  # Inside rapidcheck. GCC reports our own.
    ]


def precompile(entry: dict[str, str]) -> None:
    header = ROOT / "cmake" / "precompiled.h"
    command = ["clang++-22", "-x", "c++-header", "-fpch-instantiate-templates", str(header)]
    subprocess.run([*command, "-o", PRECOMPILED, *clang_flags(entry["command"])], check=True)


def sources_of(entry: dict[str, str]) -> list[Path]:
    file = Path(entry["file"])
    if file.parent.name != "Unity":
        return [file]
    return [ROOT / name for name in re.findall(r'#include "(.*)"', file.read_text())]


def tidy(entry: dict[str, str]) -> bool:
    sources = sources_of(entry)
    lines = [
        (f"{source}:{number}", text)
        for source in sources
        for number, text in enumerate(source.read_text().splitlines(keepends=True), 1)
    ]
    pasted = PASTED / Path(entry["file"]).name
    pasted.write_text("".join(text for _, text in lines))
    flags = [*clang_flags(entry["command"]), "-include-pch", PRECOMPILED]
    result = subprocess.run(
        ["clang-tidy", "--quiet", str(pasted), "--", *flags, f"--embed-dir={sources[0].parent}"],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    if result.returncode != 0:
        place = re.compile(re.escape(str(pasted)) + r":(\d+)")
        print(place.sub(lambda found: lines[int(found[1]) - 1][0], result.stdout), flush=True)
    return result.returncode == 0


def main() -> int:
    wanted = [Path(argument).resolve() for argument in sys.argv[1:]]
    wanted = wanted or [ROOT / "src", ROOT / "tests", ROOT / "bench"]
    commands = json.loads((ROOT / "build" / "compile_commands.json").read_text())
    precompile(next(entry for entry in commands if "src_base" in entry["file"]))
    PASTED.mkdir(exist_ok=True)
    entries = [
        entry
        for entry in commands
        if any(sources_of(entry)[0].is_relative_to(path) for path in wanted)
    ]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        passed = list(pool.map(tidy, entries))
    print(f"clang-tidy: {passed.count(True)} of {len(passed)} folders are clean")
    return 0 if passed and all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
