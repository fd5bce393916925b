"""What is shipped, and where in the tree it goes."""

import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from devtools.package import elf
from devtools.package.conda import Environment
from devtools.package.documents import copy_documents

PROGRAM = Path("bin/penstock")
# `penstock db` looks for the server in bin under this.
PRIVATE = Path("libexec/penstock")
# Not share/penstock: under the prefix ~/.local, that is the XDG folder for the user's own data.
DOCUMENTS = Path("share/doc/penstock")

POSTGRES_PACKAGES = ("postgresql", "libpq")
POSTGRES_PROGRAMS = ("initdb", "pg_ctl", "postgres", "psql", "pg_dump", "pg_restore")
# Linked statically or all in headers, so no loaded library leads to their licences.
COMPILED_IN = ("cli11", "cpp-httplib", "prometheus-cpp", "quickjs")
# From npm: the status page's library and the TypeScript compiler, each with what it bundles.
NPM_FOLDER = "embedded/node_modules"
EMBEDDED = """@dagrejs/dagre @dagrejs/graphlib sucrase @jridgewell/gen-mapping
    @jridgewell/resolve-uri @jridgewell/sourcemap-codec @jridgewell/trace-mapping
    lines-and-columns ts-interface-checker"""


def assemble(program: Path, environment: Environment, tree: Path) -> str:
    """Fills the folder `tree`, and returns the oldest glibc that it runs on."""

    def private(file: Path) -> Path:
        return tree / PRIVATE / file.relative_to(environment.prefix)

    library_folder = tree / PRIVATE / "lib"
    server, server_data = _postgres_files(environment)
    binaries = {tree / PROGRAM: program} | {private(file): file for file in server}
    loaded = elf.libraries(binaries.values(), environment)
    binaries |= {library_folder / name: file for name, file in loaded.items()}

    def relocate(target: Path) -> None:
        elf.relocate(binaries[target], target, library_folder, environment)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(relocate, binaries))
    for file in server_data:
        private(file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, private(file))

    copy_documents(tree / DOCUMENTS)
    bundled = environment.owners(binaries.values())
    bundled |= {environment.packages[name] for name in COMPILED_IN}
    environment.write_licences(bundled, tree / DOCUMENTS / "licenses")
    for name in EMBEDDED.split():
        _add_npm_licence(program.parent / NPM_FOLDER / name, tree / DOCUMENTS / "licenses")

    # Whatever the umask: under root, the server runs as another user.
    for path in [tree, *tree.rglob("*")]:
        path.chmod(0o755 if path.is_dir() or path in binaries else 0o644)
    return elf.oldest_glibc(binaries, environment)


def _add_npm_licence(package: Path, licences: Path) -> None:
    about = json.loads((package / "package.json").read_bytes())
    (licences / package.name).mkdir()
    shutil.copyfile(package / "LICENSE", licences / package.name / "LICENSE")
    source = about["repository"]
    cells = [package.name, about["version"], about["license"]]
    cells.append(source if isinstance(source, str) else source["url"])
    with (licences / "README.md").open("a") as index:
        index.write(f"| {' | '.join(cells)} |\n")


def _postgres_files(environment: Environment) -> tuple[list[Path], list[Path]]:
    """The programs and loadable modules, and the data that they read."""
    prefix = environment.prefix
    files = [file for name in POSTGRES_PACKAGES for file in environment.packages[name].files]
    programs = [prefix / "bin" / name for name in POSTGRES_PROGRAMS]
    modules = [
        file
        for file in files
        if file.parent == prefix / "lib" and file.suffix == ".so" and not file.is_symlink()
    ]
    data = [
        file
        for file in files
        if file.is_relative_to(prefix / "share") and not file.is_relative_to(prefix / "share/doc")
    ]
    return programs + modules, data
