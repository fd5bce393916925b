import re
import shutil
from pathlib import Path

import pytest
from manual import FENCE, PAGES, complete_pipelines

from devtools.package.documents import copy_documents, relinked
from devtools.penstock import ROOT


def prose_of(page):
    return FENCE.sub("", page.read_text())


def anchors_of(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}


def links_of(page):
    links = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose_of(page)))
    return [link for link in links if "://" not in link]


def dead_links_of(page):
    def resolves(link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in anchors_of(target))

    return [link for link in links_of(page) if not resolves(link)]


@pytest.mark.parametrize("label", complete_pipelines())
def test_every_complete_pipeline_is_valid(penstock, tmp_path, label):
    shutil.copytree(ROOT / "examples", tmp_path, dirs_exist_ok=True)  # For the files that it reads.
    (tmp_path / "pipeline.yaml").write_text(complete_pipelines()[label])
    result = penstock("validate", "--offline", tmp_path / "pipeline.yaml")
    assert result.returncode == 0
    if "are in its schema registry" not in result.stderr:
        assert all("`pushdown: static`" in line for line in result.stderr.splitlines())


def test_pipelines_are_found_in_both_places():
    assert {"wallet-tracker.yaml", "getting-started.md, block 1"} <= complete_pipelines().keys()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    assert dead_links_of(page) == []


@pytest.fixture
def installed(tmp_path):
    """The documents as the archive has them."""
    copy_documents(tmp_path / "documents")
    return tmp_path / "documents"


def test_installed_links_resolve(installed):
    pages = list(installed.rglob("*.md"))
    assert len(pages) > len(PAGES)
    assert [(page.name, link) for page in pages for link in dead_links_of(page)] == []


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("[a](sql.md#queries)", "[a](sql.md#queries)"),
        ("[a](../examples/payouts.csv)", "[a](../examples/payouts.csv)"),
        ("[a](../deploy/systemd/penstock@.service)", "[a](../systemd/penstock@.service)"),
        ("[the\nscript](../dev)", "the\nscript (`dev` in the source)"),
        ("[`Dockerfile`](../deploy/Dockerfile)", "`deploy/Dockerfile`"),
        ("[a](#b), [c](https://example.com), `f[1](x)`", None),
    ],
)
def test_an_installed_link_follows_its_file_or_becomes_text(written, expected):
    assert relinked(written, Path("docs/page.md")) == (expected or written)
