"""Fills an aggregate table with many groups, and prints the time and the peak memory."""

from bench.rig import Node, Rig
from devtools.penstock import Penstock
from devtools.postgres import LocalPostgres


def fill(rig: Rig, groups: int) -> None:
    path = rig.penstock.home / "rows.csv"
    with path.open("w") as file:
        file.write("wallet,amount\n")
        # The factor is odd, so the wallets are distinct, and in no order.
        file.writelines(f"0x{n * 3**100 % 2**160:040x},{n}\n" for n in range(groups))
    source: Node = {"type": "file", "path": str(path), "format": "csv", "mode": {"type": "bounded"}}
    totals: Node = {
        "type": "postgres_aggregate",
        "from": "rows",
        "secret_name": "DATABASE",
        "schema": "timed",
        "agg_table": "totals",
        "group_by": {"wallet": {}},
        "aggregate": {"amount": {"fn": "sum"}},
    }
    rig.reset()
    usage = rig.run(rig.write({"out": totals}, source))
    if rig.database.rows("SELECT count(*), sum(amount) FROM timed.totals") != [
        (groups, sum(range(groups)))
    ]:
        raise RuntimeError("the totals are wrong")
    print(f"{groups:,} groups: {usage.seconds:.0f} s, {usage.peak_bytes / 1e6:.0f} MB")


def main() -> None:
    with LocalPostgres() as server, Penstock() as penstock:
        for groups in (1_000_000, 10_000_000):
            fill(Rig(penstock, server.url), groups)


if __name__ == "__main__":
    main()
