"""Measures Penstock beside its peers and limits. docs/benchmarks.md gives the methods."""

import argparse
import importlib
import json
from dataclasses import asdict
from pathlib import Path

from bench.measure import RESULTS, SUITES, Figure, Options, Outcome, say
from devtools.signals import exit_on_stop_signals

# That one takes half an hour.
USUAL_SUITES = [suite for suite in SUITES if suite != "soak"]


def describe(figure: Figure) -> str:
    verdict = f" ({figure.target()}: {'met' if figure.is_met() else 'MISSED'})"
    beside = f", beside {figure.beside}" if figure.beside else ""
    result = figure.result() + (verdict if figure.target() else "")
    return f"{figure.work}{beside}: {result}\n    {figure.basis}"


def save(outcome: Outcome, file: Path) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps(asdict(outcome), indent=2))


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument(
        "suites", nargs="*", choices=SUITES, help=f"default: {' '.join(USUAL_SUITES)}"
    )
    parser.add_argument("--runs", type=int, default=5, help="of each side; default: %(default)s")
    parser.add_argument("--scale", type=float, default=1, help="of the inputs; default: 1")
    arguments = parser.parse_args()
    if arguments.runs < 1 or arguments.scale <= 0:
        parser.error("--runs and --scale must be positive")

    options = Options(arguments.runs, arguments.scale)
    exit_on_stop_signals()
    for suite in arguments.suites or USUAL_SUITES:
        say(f"{suite}:")
        module = importlib.import_module(f"bench.{suite}")
        outcome: Outcome = module.measure(options)
        if options.runs >= 5 and options.scale == 1:  # A trial is not for the docs.
            save(outcome, RESULTS / f"{suite}.json")
        for figure in outcome.figures:
            print(describe(figure).rstrip(), flush=True)


if __name__ == "__main__":
    main()
