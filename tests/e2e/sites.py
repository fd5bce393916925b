"""A running pipeline, seen through its status server."""

import json
import re
import urllib.error
import urllib.request

HOSTILE = '<img src=x onerror="document.title=1">\\"\n'  # As a node's name.


class Site:
    def __init__(self, pipeline, *nodes, flags=()):
        file = pipeline.write(*nodes)
        self.run = pipeline.penstock.start("run", file, "--listen=0", *flags)
        self.run.wait_for_log("status page")
        self.url = re.search(r"status page at (http://127.0.0.1:\d+)", self.run.stderr)[1]

    def get(self, route, **options):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with opener.open(urllib.request.Request(self.url + route, **options)) as reply:
                return reply.status, reply.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def status(self):
        return json.loads(self.get("/status")[1])

    def metrics(self):
        """Each value, by its name with its labels."""
        lines = [line for line in self.get("/metrics")[1].splitlines() if line[0] != "#"]
        return {name: float(value) for name, value in (line.rsplit(" ", 1) for line in lines)}

    def nodes(self):
        return {node["name"]: node for node in self.status()["nodes"]}

    def wait_for_block(self, block):
        self.run.wait_until(
            lambda: self.nodes()["chain"].get("progress", {}).get("committed") == block
        )
