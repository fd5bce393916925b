"""Programs that conda-forge lacks, from the system's packages."""

import os
import subprocess
import tempfile
from pathlib import Path


def unpacked(package: str, also: tuple[str, ...] = ()) -> Path:
    """The package's files, in the tools' folder. It is not installed, so this needs no root.

    The packages that it depends on come too, if their names begin with one of `also`.
    """
    folder = Path(os.environ["PENSTOCK_ENV"]).parent / package
    if folder.exists():
        return folder
    try:
        needs = subprocess.check_output(["apt-cache", "depends", package], text=True).split()
        names = [package, *(name for name in needs if name.startswith(also))]
        with tempfile.TemporaryDirectory(dir=folder.parent) as downloads:
            subprocess.run(["apt-get", "download", *names], cwd=downloads, check=True)
            for file in Path(downloads).glob("*.deb"):
                subprocess.run(["dpkg", "-x", file, "files"], cwd=downloads, check=True, umask=0o22)
            Path(downloads, "files").rename(folder)
    except (OSError, subprocess.CalledProcessError) as error:
        raise RuntimeError(
            f"could not download {package} with apt-get; run `apt-get update`, or install "
            f"your system's {package} package"
        ) from error
    return folder
