"""Measures Penstock beside its peers and limits. docs/benchmarks.md gives the methods."""

import argparse
import importlib
import json
from dataclasses import asdict
from pathlib import Path

from bench.measure import Figure, Options, Outcome, say
from devtools.penstock import ROOT
from devtools.signals import exit_on_stop_signals

# Each is a module with `measure(options) -> Outcome`.
SUITES = ["sink", "kernels", "peers", "latency", "scale"]
LONG_SUITES = ["soak"]
RESULTS = ROOT / "build" / "bench"


def describe(figure: Figure) -> str:
    bounds = [("at least", figure.at_least), ("at most", figure.at_most)]
    target = ", ".join(f"{word} {bound:g}" for word, bound in bounds if bound is not None)
    verdict = f" ({target}: {'met' if figure.is_met() else 'MISSED'})" if target else ""
    beside = f", beside {figure.beside}" if figure.beside else ""
    return f"{figure.work}{beside}: {figure.value:.3g} {figure.unit}{verdict}\n    {figure.basis}"


def save(outcome: Outcome, file: Path) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps(asdict(outcome), indent=2))


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument(
        "suites", nargs="*", choices=SUITES + LONG_SUITES, help=f"default: {' '.join(SUITES)}"
    )
    parser.add_argument("--runs", type=int, default=5, help="of each side; default: %(default)s")
    parser.add_argument("--scale", type=float, default=1, help="of the inputs; default: 1")
    arguments = parser.parse_args()
    if arguments.runs < 1 or arguments.scale <= 0:
        parser.error("--runs and --scale must be positive")

    exit_on_stop_signals()
    for suite in arguments.suites or SUITES:
        say(f"{suite}:")
        module = importlib.import_module(f"bench.{suite}")
        outcome: Outcome = module.measure(Options(arguments.runs, arguments.scale))
        save(outcome, RESULTS / f"{suite}.json")
        for figure in outcome.figures:
            print(describe(figure).rstrip(), flush=True)


if __name__ == "__main__":
    main()
