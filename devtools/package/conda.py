"""The environment that the program was built in: its packages, their files and their licences."""

import json
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from devtools.package import PackagingError


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    licence: str
    files: tuple[Path, ...]
    info: Path  # In the installer's cache, which is the only place that has the licence texts.


class Environment:
    def __init__(self, prefix: Path) -> None:
        self.prefix = prefix.resolve()
        self.spellings = {str(prefix), str(self.prefix)}
        self.packages = {
            package.name: package for package in map(self._read, prefix.glob("conda-meta/*.json"))
        }

    def _read(self, record_file: Path) -> Package:
        record = json.loads(record_file.read_bytes())
        return Package(
            name=record["name"],
            version=record["version"],
            licence=record.get("license", ""),
            files=tuple(self.prefix / file for file in record["files"]),
            info=Path(record["extracted_package_dir"], "info"),
        )

    def tool(self, name: str) -> Path:
        """One of binutils, which conda installs only under the platform's name."""
        return next(self.prefix.glob(f"bin/*-conda-linux-gnu-{name}"))

    def owners(self, files: Iterable[Path]) -> set[Package]:
        wanted = {file.resolve() for file in files}
        return {each for each in self.packages.values() if not wanted.isdisjoint(each.files)}

    def write_licences(self, packages: Iterable[Package], folder: Path) -> None:
        """A folder of texts for each package, and an index."""
        folder.mkdir(parents=True)
        index = ["| Package | Version | Licence | Source |", "|---|---|---|---|"]
        for package in sorted(packages, key=lambda each: each.name):
            if not (package.info / "about.json").is_file():
                raise PackagingError(
                    f"the licence of {package.name} is no longer in {package.info};"
                    f" delete {self.prefix} and run this again, which reinstalls it"
                )
            about = json.loads((package.info / "about.json").read_bytes())
            source = about.get("dev_url") or about.get("home", "")
            index.append(f"| {package.name} | {package.version} | {package.licence} | {source} |")
            if (package.info / "licenses").is_dir():
                shutil.copytree(package.info / "licenses", folder / package.name)
            for file in package.files:
                if file.is_relative_to(self.prefix / "share" / "licenses"):
                    (folder / package.name).mkdir(exist_ok=True)
                    shutil.copyfile(file, folder / package.name / file.name)
        (folder / "README.md").write_text("\n".join(["# Bundled software", "", *index, ""]))
