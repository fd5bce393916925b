"""Puts the last results of the suites into their pages of the manual, and draws the chart."""

import json
import math
import os
import re
from html import escape
from itertools import groupby
from pathlib import Path

from bench.measure import HEADLINE_SUITES, RESULTS, SUITES, Figure
from devtools.penstock import ROOT

PAGE = ROOT / "docs" / "benchmarks.md"
FURTHER_PAGE = PAGE.with_name("measurements.md")
CHART = PAGE.with_suffix(".svg")
WIDTH, ROW_HEIGHT, LEFT = 900, 34, 420
TICKS = (0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500, 1000)


def load(suite: str) -> tuple[list[Figure], dict[str, str]]:
    file = RESULTS / f"{suite}.json"
    if not file.exists():
        raise SystemExit(f"there are no results of '{suite}'; run ./dev bench {suite}")
    stored = json.loads(file.read_text())
    return [Figure(**figure) for figure in stored["figures"]], stored["versions"]


def table(figures: list[Figure]) -> str:
    """A row leaves out the work and the medians that it shares with the rows above."""
    lines = ["| Work | Beside | Result | Target | Medians |", "|---|---|---|---|---|"]
    shown: dict[str, set[str]] = {}
    last_work = ""
    for each in figures:
        work, last_work = "" if each.work == last_work else each.work, each.work
        known = shown.setdefault(each.series or each.work, set())
        medians = [part for part in each.basis.split("; ") if part not in known]
        known.update(medians)
        target = each.target() + ("" if each.is_met() else ": **missed**")
        cells = [work, each.beside, each.result(), target, "; ".join(medians)]
        lines.append("| " + " | ".join(cell.replace("\\", "\\\\") for cell in cells) + " |")
    return "\n".join(lines)


def short_table(figures: list[Figure]) -> str:
    """One row for each work."""
    lines = ["| Work | Result, and its target | Medians |", "|---|---|---|"]
    for work, group in groupby(figures, lambda each: each.work):
        own = list(group)
        medians = dict.fromkeys(part for each in own for part in each.basis.split("; "))
        cells = [work, "<br>".join(map(verdict, own)), "<br>".join(medians)]
        lines.append("| " + " | ".join(cell.replace("\\", "\\\\") for cell in cells) + " |")
    return "\n".join(lines)


def verdict(figure: Figure) -> str:
    target = figure.target() + ("" if figure.is_met() else ": **missed**")
    return " ".join(filter(None, [figure.result(), figure.beside, target and f"({target})"]))


def chart(figures: list[Figure]) -> str:
    """A bar for each ratio of speed, on a logarithmic scale, and a mark at its target."""

    def x(ratio: float) -> int:
        share = math.log(max(ratio, 0.4) / 0.4) / math.log(TICKS[-1] / 0.4)
        return round(LEFT + min(share, 1) * (WIDTH - LEFT - 60))

    ratios = [each for each in figures if each.at_least]
    bottom = 40 + ROW_HEIGHT * len(ratios)
    parts = [
        f'<rect width="{WIDTH}" height="{bottom + 30}" fill="#fff"/>',
        f'<text x="{LEFT}" y="20">Throughput beside the other; a black mark is the target</text>',
    ]
    for tick in TICKS:
        shade = "#888" if tick == 1 else "#ddd"
        parts.append(f'<path d="M{x(tick)} 32V{bottom}" stroke="{shade}"/>')
        parts.append(f'<text x="{x(tick)}" y="{bottom + 18}" text-anchor="middle">{tick:g}x</text>')
    for row, each in enumerate(ratios):
        y, end, target = 40 + ROW_HEIGHT * row, x(each.value), x(each.at_least or 1)
        colour = "#2b7bba" if each.is_met() else "#d9822b"
        label = f'<text x="{LEFT - 10}" text-anchor="end"'
        parts += [
            f'{label} y="{y + 10}">{escape(each.work)}</text>',
            f'{label} y="{y + 24}" fill="#666">beside {escape(each.beside)}</text>',
            f'<rect x="{LEFT}" y="{y + 3}" width="{end - LEFT}" height="18" fill="{colour}"/>',
            f'<path d="M{target} {y}v24" stroke="#000" stroke-width="2"/>',
            f'<text x="{max(end, target) + 6}" y="{y + 17}">{each.result()}</text>',
        ]
    size = f'viewBox="0 0 {WIDTH} {bottom + 30}" font-family="sans-serif" font-size="12"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', *parts, "</svg>\n"])


def machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    gigabytes = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    return f"{os.cpu_count()} cores ({model[1] if model else 'unknown'}), {gigabytes:.0f} GiB"


def fill(page: Path, name: str, text: str) -> None:
    place = re.compile(rf"(<!-- {name} -->\n).*?(?=<!-- end -->)", re.DOTALL)
    filled, places = place.subn(lambda found: f"{found[1]}\n{text}\n\n", page.read_text())
    if places != 1:
        raise SystemExit(f"{page} has no place for '{name}'")
    page.write_text(filled)


def main() -> None:
    measured = [suite for suite in SUITES if (RESULTS / f"{suite}.json").exists()]
    for suite in measured:
        if suite not in HEADLINE_SUITES:
            fill(FURTHER_PAGE, suite, table(load(suite)[0]))
    if not set(measured) & set(HEADLINE_SUITES):
        return
    # Their table is of one machine, so it needs them all.
    results = [load(suite) for suite in HEADLINE_SUITES]
    figures = [figure for own, _ in results for figure in own]
    versions = {name: version for _, own in results for name, version in own.items()}
    programs = ", ".join(f"{name} {version}" for name, version in versions.items())
    fill(PAGE, "figures", short_table(figures))
    fill(PAGE, "machine", f"Measured on {machine()}, with {programs}.")
    CHART.write_text(chart(figures))


if __name__ == "__main__":
    main()
