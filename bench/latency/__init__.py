"""From a block's being published to its rows' being committed, and the calls that this costs."""

from bench.latency.announced import distant_node, nearby_node
from bench.latency.polled import slow_chain
from bench.measure import Options, Outcome
from devtools.postgres import LocalPostgres


def measure(options: Options) -> Outcome:
    with LocalPostgres(settings={"track_commit_timestamp": "on"}) as server:
        works = (nearby_node, distant_node, slow_chain)
        return Outcome([figure for work in works for figure in work(server, options)])
