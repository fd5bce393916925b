"""The project's pages and pipeline files, as the tests read them."""

import json
import re
import textwrap

from devtools.penstock import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)


def code_blocks(page, language):
    blocks = FENCE.findall(page.read_text())
    return [textwrap.dedent(code) for marked, code in blocks if marked == language]


def complete_pipelines():
    """By a label: the examples, and each YAML block of a page that has sources and sinks."""
    found = {path.name: path.read_text() for path in sorted((ROOT / "examples").glob("*.yaml"))}
    for page in PAGES:
        for number, code in enumerate(code_blocks(page, "yaml"), 1):
            if all(re.search(f"^{key}:", code, re.MULTILINE) for key in ("sources", "sinks")):
                found[f"{page.name}, block {number}"] = code
    return found


def read_yaml(text):
    """Reads the YAML that this project writes: maps, `|` blocks and values on one line."""
    entries = {}
    for key, rest, below in re.findall(r"^([^\s#:]+):(.*)\n?((?:(?:[ #].*)?\n)*)", text, re.M):
        value = re.sub(r" +#.*", "", rest).strip()
        if value == "|":
            entries[key] = textwrap.dedent(below)
        elif value:
            entries[key] = read_value(value)
        else:
            entries[key] = read_yaml(textwrap.dedent(re.sub(r"(?m)^ *#.*\n", "", below)))
    return entries


def read_value(text):
    if text.startswith("{"):
        return read_yaml("\n".join(entry.strip() for entry in text[1:-1].split(",")))
    if text.startswith("'"):
        return text[1:-1].replace("''", "'")
    try:
        return json.loads(text)
    except ValueError:
        return text
