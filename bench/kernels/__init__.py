"""The inner loops, each on one thread and in CPU time: filter, parse, look up and decode."""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from bench.kernels.logs import (
    LOGS_PER_REPLY,
    SWAP_TOPIC,
    random_addresses,
    random_logs,
    write_replies,
)
from bench.kernels.traces import random_traces, write_traces
from bench.kernels.worker import Worker, digest_of, start_worker
from bench.measure import Figure, Options, Outcome, medians
from devtools.penstock import ROOT

HERE = Path(__file__).parent
PROGRAM = ROOT / "build" / "kernels_bench"
SWAP = (
    "event Swap(address indexed sender, address indexed recipient, int256 amount0, "
    "int256 amount1, uint160 sqrtPriceX96, uint128 liquidity, int24 tick)"
)
SWAP_FIELDS = ["sender", "recipient", "amount0", "amount1", "sqrtPriceX96", "liquidity", "tick"]
FILTER = "SELECT id, address, substr(data, 3, 64) AS amount0 FROM logs WHERE {} AND {}"


def build_program() -> None:
    build = ["cmake", "--build", "build", "--target", PROGRAM.name]
    subprocess.run(["flock", "-o", "build/lock", *build], cwd=ROOT, stdout=sys.stderr, check=True)


def install_sql_peers() -> Path:
    """Returns the Python that has them."""
    script = 'source scripts/environment.sh; install_environment "$(cache_folder)" kernels "$0"'
    command = ["bash", "-c", script, str(HERE / "environment.yml")]
    return Path(subprocess.check_output(command, cwd=ROOT, text=True).strip()) / "bin" / "python"


def install_viem() -> Path:
    """Returns the worker's script, which lies beside the packages."""
    folder = ROOT / "build" / "viem"
    wanted, installed = HERE / "package.json", folder / "installed.json"
    if not installed.exists() or installed.read_text() != wanted.read_text():
        folder.mkdir(exist_ok=True)
        shutil.copy(wanted, folder)
        flags = [
            "--no-package-lock",
            "--ignore-scripts",
            "--no-audit",
            "--no-fund",
            "--loglevel=error",
        ]
        subprocess.run(["npm", "install", *flags], cwd=folder, stdout=sys.stderr, check=True)
        shutil.copy(wanted, installed)
    return Path(shutil.copy(HERE / "viem.cjs", folder))


def speedup(
    work: str, rows: int, seconds: dict[str, float], ours: str, peer: str, target: float
) -> Figure:
    basis = "; ".join(
        f"{side}: {seconds[side] / rows * 1e9:,.1f} ns a row" for side in (ours, peer)
    )
    ratio = seconds[peer] / seconds[ours]
    return Figure(work, peer, ratio, at_least=target, basis=basis, series=", ".join(seconds))


def fastest_filter(
    peer: Worker, topic_tests: list[str], pools: list[str], digest: str
) -> Callable[[], float]:
    lookups = [
        "address IN (SELECT pool FROM pools)",
        "address IN ({})".format(", ".join(f"'{pool}'" for pool in pools)),
    ]
    queries = [FILTER.format(topic, lookup) for topic in topic_tests for lookup in lookups]
    return min((peer.side(query, digest) for query in queries), key=lambda side: side())


def measure_filter(options: Options, folder: Path) -> Outcome:
    contracts = random_addresses(20_000, seed=2)
    pools = contracts[:10_000]
    logs = random_logs(options.scaled(500_000, LOGS_PER_REPLY), contracts, share_of_swaps=0.3)
    known = set(pools)
    kept = [log for log in logs if log.topic == SWAP_TOPIC and log.address in known]
    rows = [(log.id, log.address, log.data[2:66]) for log in kept]
    write_replies(folder / "replies", logs)
    keys, arrow = folder / "keys", folder / "logs"
    keys.write_text("\n".join(pools))

    ours = FILTER.format(
        f"split_index(topics, ',', 0) = '{SWAP_TOPIC}'", "dynamic_table_check('pools', address)"
    )
    splitting = [f"split_part(topics, ',', 1) = '{SWAP_TOPIC}'"]
    by_prefix = [f"topics LIKE '{SWAP_TOPIC}%'", f"starts_with(topics, '{SWAP_TOPIC}')"]
    targets = {"DataFusion": 5, "DuckDB": 3}
    python, in_any_order = install_sql_peers(), digest_of(sorted(rows))
    versions: dict[str, str] = {}
    with ExitStack() as stack:
        penstock = stack.enter_context(start_worker(PROGRAM, "query", folder))
        sides = {"Penstock": penstock.side(ours, digest_of(rows))}
        for name in targets:
            command = (python, "-m", "bench.kernels.sql_peers", name, arrow, keys)
            peer = stack.enter_context(start_worker(*command))
            versions |= peer.facts
            sides[name] = fastest_filter(peer, splitting, pools, in_any_order)
            sides[f"{name} by prefix"] = fastest_filter(peer, by_prefix, pools, in_any_order)
        seconds = medians(sides, options.runs)
    figures = [
        speedup("Factory filter", len(logs), seconds, "Penstock", name + form, target)
        for name, target in targets.items()
        for form in ("", " by prefix")
    ]
    return Outcome(figures, versions)


def measure_parsing(options: Options, folder: Path) -> Outcome:
    count, contracts = options.scaled(100_000, LOGS_PER_REPLY), random_addresses(1000, seed=2)
    logs = random_logs(count, contracts, share_of_swaps=0)
    write_replies(folder / "replies", logs)
    # A log has 12 scalars, its three topics among them, and a reply has two more.
    scalars = 12 * count + 2 * count // LOGS_PER_REPLY
    tables = {
        "raw_logs": digest_of(log.as_raw_row() for log in logs),
        "erc20_transfers": digest_of(log.as_transfer_row() for log in logs),
    }
    walk = "a simdjson walk that reads strings"
    with start_worker(PROGRAM, "parse", folder) as worker:
        sides = {table: worker.side(table, digest) for table, digest in tables.items()}
        sides[walk] = worker.side("walk", digest_of([[scalars]]))
        seconds = medians(sides, options.runs)
    figures = [
        speedup(f"eth_getLogs JSON to {table}", count, seconds, table, walk, 0.75)
        for table in tables
    ]
    return Outcome(figures, worker.facts)


def measure_traces(options: Options, folder: Path) -> Outcome:
    traces = random_traces(options.scaled(100_000))
    figures, walk = [], "a simdjson walk that reads strings"
    for shape, blocks in [("callTracer", traces.nested), ("trace_block", traces.flat)]:
        scalars = write_traces(folder / "replies", blocks)
        with start_worker(PROGRAM, "parse", folder) as worker:
            sides = {
                shape: worker.side(shape, digest_of(traces.rows)),
                walk: worker.side("walk", digest_of([[scalars]])),
            }
            seconds = medians(sides, options.runs)
        work = f"{shape} JSON to raw_traces"
        figures.append(speedup(work, len(traces.rows), seconds, shape, walk, 0.5))
    return Outcome(figures)


def measure_lookup(options: Options, folder: Path) -> Outcome:
    keys, probes = options.scaled(10_000_000), options.scaled(1_000_000)
    work, peer = f"Cached lookup, {keys:,} addresses", "absl::flat_hash_set<std::string>"
    all_hit = digest_of([[probes]])
    with start_worker(PROGRAM, "lookup", folder, str(keys), str(probes)) as worker:
        sides = {"Penstock": worker.side("address", all_hit), peer: worker.side("strings", all_hit)}
        worker.side("'0x' || reverse(substr(address, 3))", digest_of([[0]]))  # It can also miss.
        seconds = medians(sides, options.runs)
    ours, theirs = (worker.facts[side] / keys for side in ("cache_bytes", "strings_bytes"))
    size = Figure(work, "", ours, "bytes a key", at_most=50, basis=f"{peer}: {theirs:.0f}")
    speed = speedup(work, probes, seconds, "Penstock", peer, 3)
    return Outcome([speed, size], {"Abseil": worker.facts["Abseil"]})


def measure_decoding(options: Options, folder: Path) -> Outcome:
    count, pools = options.scaled(100_000, LOGS_PER_REPLY), random_addresses(1000, seed=2)
    logs = random_logs(count, pools, share_of_swaps=1)
    replies = write_replies(folder / "replies", logs)
    digest = digest_of((*log.parties, *log.numbers) for log in logs)
    forms = {
        "params": [f"swap.params.{name} AS {name}" for name in SWAP_FIELDS],
        "event_params": [f"swap.event_params[{n}] AS {f}" for n, f in enumerate(SWAP_FIELDS, 1)],
    }
    decoded = f"(SELECT evm_log_decode('{SWAP}', topics, data) AS swap FROM logs)"
    with (
        start_worker(PROGRAM, "query", folder) as penstock,
        start_worker("node", "--single-threaded-gc", install_viem(), replies, SWAP) as viem,
    ):
        sides = {
            form: penstock.side(f"SELECT {', '.join(columns)} FROM {decoded}", digest)
            for form, columns in forms.items()
        }
        seconds = medians(sides | {"viem": viem.side("decode", digest)}, options.runs)
    figures = [
        speedup(f"Swap decoding to {form}", count, seconds, form, "viem", target)
        for form, target in zip(forms, (30, 35), strict=True)
    ]
    return Outcome(figures, viem.facts)


def measure_parts(options: Options, *parts: Callable[[Options, Path], Outcome]) -> Outcome:
    build_program()
    outcome = Outcome([])
    for part in parts:
        with tempfile.TemporaryDirectory(prefix="penstock-kernels-") as folder:
            measured = part(options, Path(folder))
        outcome.figures += measured.figures
        outcome.versions |= measured.versions
    return outcome


def measure(options: Options) -> Outcome:
    return measure_parts(options, measure_filter, measure_traces, measure_lookup)
