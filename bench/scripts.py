"""A script beside the same function in bare QuickJS, and `s3_sink` beside `blackhole`."""

import json
import os
import re
from collections.abc import Callable, Mapping

from bench.measure import Figure, Options, Outcome, medians, run_to_end
from devtools.node import Devnet
from devtools.penstock import PROGRAM, Penstock
from devtools.process import Process
from devtools.s3 import LocalS3

TRANSFERS_PER_BLOCK = 100
UNFINAL_BLOCKS = 100  # These are never served from the cache.
FUNCTION = """
function invoke(data) {
  return {id: data.id, token: data.address, payer: data.sender, block: data.block_number,
          fee: (BigInt(data.amount) * 3n) / 1000n};
}"""
SCHEMA = {"id": "string", "token": "string", "payer": "string", "block": "int64", "fee": "uint256"}
SCRIPT = {"type": "script", "from": "chain", "primary_key": "id", "language": "javascript"}
SAMPLED_BLOCKS = 100
BARE_ROUNDS = 1000


def start(
    penstock: Penstock, last_block: int, threads: int, sink: Mapping[str, object], cores: int
) -> Process:
    """With no threads, there is no script."""
    source = {"type": "dataset", "dataset_name": "ethereum.erc20_transfers", "start_at": "earliest"}
    script = SCRIPT | {"script": FUNCTION, "schema": SCHEMA, "parallelism": threads}
    pipeline = {
        "name": "bench",
        "job": True,
        "sources": {"chain": source | {"end_block": last_block}},
        "transforms": {"mapped": script} if threads else {},
        "sinks": {"out": {"from": "mapped" if threads else "chain", **sink}},
    }
    file = penstock.home / "pipeline.yaml"
    file.write_text(json.dumps(pipeline))
    allowed = ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores]))
    command = ["taskset", "--cpu-list", allowed, PROGRAM, "run", file]
    return penstock.enter(Process(command, penstock.variables()))


def rate_of(begin: Callable[[], Process]) -> float:
    started = []

    def remember() -> Process:
        started.append(begin())
        return started[0]

    seconds = run_to_end(remember).seconds
    return round(int(re.findall(r"(\d+) rows written", started[0].stderr)[-1]) / seconds)


def bare_quickjs(penstock: Penstock) -> Callable[[], float]:
    """Its rows are objects already, and nothing reads its results, once they are found equal."""

    def printed(threads: int) -> list[dict[str, object]]:
        run = start(penstock, SAMPLED_BLOCKS, threads, {"type": "print"}, 2)
        run_to_end(lambda: run)
        return [json.loads(line) for line in run.stdout.splitlines()]

    rows, expected = printed(0), printed(2)
    file = penstock.home / "bare.js"
    file.write_text(f"""{FUNCTION}
        const rows = {json.dumps(rows)}, began = Date.now();
        for (let round = 0; round < {BARE_ROUNDS}; round++) for (const row of rows) invoke(row);
        const seconds = (Date.now() - began) / 1000;
        const mapped = rows.map(invoke).map((it) => ({{...it, fee: `${{it.fee}}`, _gs_op: "i"}}));
        console.log(JSON.stringify([seconds, mapped]));""")

    def rate() -> float:
        with Process(["qjs", file]) as run:
            run_to_end(lambda: run)
            seconds, mapped = json.loads(run.stdout)
        if mapped != expected:
            raise RuntimeError("the rows differ")
        return round(len(rows) * BARE_ROUNDS / float(seconds))

    return rate


def measure(options: Options) -> Outcome:
    blocks = options.scaled(2_000_000 // TRANSFERS_PER_BLOCK)
    files = []
    with Penstock() as penstock, LocalS3() as s3:
        flags = (
            f"--blocks={blocks + UNFINAL_BLOCKS}",
            f"--transfers-per-block={TRANSFERS_PER_BLOCK}",
        )
        penstock.endpoints["ethereum"] = Devnet(penstock, *flags).url
        penstock.secrets["S3"] = s3.secret

        def side(threads: int, cores: int) -> Callable[[], float]:
            sink = {"type": "blackhole"}
            return lambda: rate_of(lambda: start(penstock, blocks, threads, sink, cores))

        def to_bucket() -> float:
            bucket = s3.create_bucket()
            sink = {
                "type": "s3_sink",
                "bucket": bucket.name,
                "endpoint": s3.url,
                "secret_name": "S3",
            }
            rate = rate_of(lambda: start(penstock, blocks, 0, sink, 2))
            files.append([len(s3.ask("GET", f"{bucket.name}/{key}")) for key in bucket.objects()])
            return rate

        side(0, 2)()  # It fills the cache.
        sides = {"one thread": side(1, 1), "two threads": side(2, 2)}
        sides |= {"bare QuickJS": bare_quickjs(penstock), "s3_sink": to_bucket}
        found = medians(sides, options.runs)

    work, one = "A five-field script, from the chain cache to `blackhole`", found["one thread"]
    basis = "; ".join(f"{name}: {found[name]:,.0f} rows/s" for name in list(sides)[:3])
    size = f"its largest file has {max(files[-1]) / 1e6:.0f} MB"
    return Outcome(
        [
            Figure(work, "", one, "rows/s", at_least=150_000, basis=basis),
            Figure(work, "the function in bare QuickJS", one / found["bare QuickJS"], basis=basis),
            Figure(f"{work}, `parallelism: 2`", "one thread", found["two threads"] / one),
            Figure(
                "Transfers from the chain cache to `s3_sink`",
                "",
                found["s3_sink"],
                "rows/s",
                basis=size,
            ),
        ]
    )
