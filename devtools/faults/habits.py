"""Random mixes of the devnet's habits.

None touches single receipts for good, so in every mix some call can still give the rows.
"""

import random

# These decide what the chain holds. The devnet keeps them, and refuses them once it runs.
SHAPING = {
    "skip-heights",
    "null-rounds",
    "system-logs",
    "listed-system-logs",
    "null-topics",
    "full-blooms",
}
# A reader of history can miss these when they begin in mid-run; see "Missing logs" in chains.md.
HIDING = {"log-hole", "late-logs", "cut-logs"}


def lasting_habits(chance: random.Random) -> list[str]:
    """Those of an odd but honest chain, which a node has from its start."""
    habits = [
        f"{chance.choice(['skip-heights', 'null-rounds'])}={chance.choice([2, 7, 30])}",
        "restart-log-index",
        "xdc-addresses",
        "null-lists",
        "full-blooms",
        "drop-orphans",
        f"stuck-finality={chance.choice([0, 10])}",
    ]
    return [habit for habit in habits if chance.random() < 0.25]


def passing_habits(chance: random.Random, head: int) -> list[str]:
    """One to four that mislead or refuse a reader of the blocks after `head`."""
    hole = head + chance.randint(1, 3)
    habits = [
        f"cut-logs={chance.choice([10, 25, 100, 1000])}",
        f"silent-range={chance.choice([1, 10, 100])}",
        f"late-logs={chance.choice([50, 300, 800])}ms",
        f"log-hole={hole}-{hole + chance.randint(0, 10)}",
        f"lagging-logs={head}x{chance.randint(1, 6)}",
        "ignore-block-hash",
        "no-batches",
        "no-get-logs",
        "no-block-receipts",
        f"rate-limit={chance.choice([100, 500])}ms",
    ]
    return chance.sample(habits, chance.randint(1, 4))


def name_of(habit: str) -> str:
    return habit.partition("=")[0]
