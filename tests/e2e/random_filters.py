"""Random conditions over values that a chain has, some that pushdown reads and some not."""

from pipelines import sql

DECODE = (
    "evm_log_decode('Transfer(address indexed, address indexed, uint);"
    " Approval(address indexed, address indexed, uint); Hidden(uint) anonymous', topics, data)"
)
DECODED_TESTS = [
    "@ IS NULL",
    "@ IS NOT NULL",
    "@.name = 'Approval'",
    "@.name <> 'Approval'",
    "@.name IS DISTINCT FROM 'Approval'",
    "@.event_signature IN ('Transfer', 'Hidden')",
    "@.event_params[3] > 1000000",
]


class Filters:
    def __init__(self, random, node, is_raw):
        self.random, self.is_raw, self.head = random, is_raw, node.head()
        self.logs = node.call("eth_getLogs", {"fromBlock": "0x0", "toBlock": hex(self.head)})
        self.address_columns = ["address"] if is_raw else ["address", "sender", "recipient"]

    def address(self):
        """A contract's or a wallet's."""
        log = self.random.choice(self.logs)
        return self.random.choice([log["address"], "0x" + log["topics"][-1][-40:]])

    def condition(self, tables=(), depth=3):
        roll = self.random.random()
        if depth == 0 or roll < 0.25:
            return self._test(tables)
        if roll < 0.3:
            return f"NOT ({self.condition(tables, depth - 1)})"
        word, count = (" AND ", 2) if roll < 0.6 else (" OR ", self.random.choice([2, 2, 3, 6]))
        return f"({word.join(self.condition(tables, depth - 1) for _ in range(count))})"

    def transform(self, tag, tables):
        """A query over `chain` that gives `id` and `tag`."""
        where = self.condition(tables)
        one, other = (self.random.choice(self.address_columns) for _ in range(2))
        outer = self._address_test("party", one, tables)
        queries = [
            f"chain WHERE {where}",
            f"(SELECT *, {where} AS wanted FROM chain) WHERE wanted",
            f"(SELECT id, {one} AS party FROM chain WHERE {where}) WHERE {outer}",
            f"(SELECT id, {one} AS address, address AS party FROM chain) WHERE {outer} OR "
            + self._address_test("address", one, tables),
            f"""(SELECT id, {one} AS party FROM chain
                 UNION ALL SELECT id || 'b', {other} FROM chain WHERE {where}) WHERE {outer}""",
        ]
        return sql(f"SELECT id, '{tag}' AS tag FROM {self.random.choice(queries)}")

    def _test(self, tables):
        roll = self.random.random()
        if roll < 0.12:
            low = self.random.randrange(self.head)
            return self.random.choice(
                [
                    f"block_number BETWEEN {low} AND {low + 40}",
                    f"block_number > {low}",
                    f"{low} >= block_number",
                    f"log_index = {low % 5}",
                ]
            )
        if self.is_raw and roll < 0.25:
            return self.random.choice(DECODED_TESTS).replace("@", DECODE)
        if self.is_raw and roll < 0.55:
            return self._topic_test()
        column = self.random.choice(self.address_columns)
        return self._address_test(column, column, tables)

    def _address_test(self, column, like, tables):
        def value():
            log = self.random.choice(self.logs)
            place = {"sender": 1, "recipient": 2}.get(like)
            return log["address"] if place is None else "0x" + log["topics"][place][-40:]

        if tables and self.random.random() < 0.5:
            key = self.random.choice([column, f"lower({column})", f"[{column}, '{value()}']"])
            return f"dynamic_table_check('{self.random.choice(tables)}', {key})"
        return self.random.choice(
            [
                f"{column} = '{value()}'",
                f"lower('{value().upper()}') = lower({column})",
                f"{column} IN ('{value()}', '{value()}', '{value().upper()}', '')",
                f"{column} = ' {value().upper()}'",
                f"{column} LIKE '{value().upper()} '",
                f"{column} = ANY(['{value().upper()}', '{value()}'])",
                f"{column} ILIKE '{value().upper()}'",
                f"{column} LIKE '{value()[:3]}%'",
                f"upper({column}) = '{value().upper()}'",
            ]
        )

    def _topic_test(self):
        topics = self.random.choice(self.logs)["topics"]
        place = self.random.randrange(len(topics))
        start = ",".join(topics[: place + 1])
        return self.random.choice(
            [
                f"split_index(topics, ',', {place}) = '{topics[place]}'",
                f"split_part(topics, ',', {place + 1}) IN ('{topics[place]}', '{topics[0]}')",
                f"split_part(topics, ',', -1) = '{topics[-1]}'",
                f"split_part(topics, ',', 4) IN ('', '{topics[-1]}')",
                f"substr(topics, {1 + 67 * place}, 66) = '{topics[place]}'",
                f"topics LIKE '{start}%'",
                f"topics LIKE '{start[:-5]}_%'",
                f"topics LIKE '%{topics[place]}%'",
                f"starts_with(topics, '{start}')",
                f"topics = '{','.join(topics)}'",
            ]
        )
