"""The manual and its companions as they are installed, where there is no source to link to."""

import os
import re
import shutil
from pathlib import Path

from devtools.penstock import ROOT

# From the checkout's path to the installed one. Pages keep theirs.
PLACES = {
    "README.md": "README.md",
    "CHANGELOG.md": "CHANGELOG.md",
    "docs": "docs",
    "examples": "examples",
    "deploy/prometheus": "prometheus",
    "deploy/systemd": "systemd",
}
LINK = re.compile(r"\[(?P<label>[^\[\]]+)\]\((?P<path>[^)\s#]+)(?P<anchor>#[^)\s]*)?\)")


def copy_documents(folder: Path) -> None:
    folder.mkdir(parents=True)
    for source, place in PLACES.items():
        copy = shutil.copytree if (ROOT / source).is_dir() else shutil.copyfile
        copy(ROOT / source, folder / place)
    for page in folder.rglob("*.md"):
        page.write_text(relinked(page.read_text("utf-8"), page.relative_to(folder)), "utf-8")


def relinked(text: str, page: Path) -> str:
    """Points each link at its installed file. One to any other file becomes that file's name."""

    def rewrite(link: re.Match[str]) -> str:
        label = link["label"]
        target = Path(os.path.normpath(page.parent / link["path"]))
        if not (ROOT / target).exists():
            return link[0]  # A web address, or code that only looks like a link.
        for source, place in PLACES.items():
            if target.is_relative_to(source):
                path = os.path.relpath(place / target.relative_to(source), page.parent)
                return f"[{label}]({path}{link['anchor'] or ''})"
        if label.strip("`/") in (target.name, str(target)):
            return f"`{target}`"
        return f"{label} (`{target}` in the source)"

    return LINK.sub(rewrite, text)
