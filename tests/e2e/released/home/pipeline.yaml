{
  "name": "test",
  "job": false,
  "sources": {
    "chain": {
      "type": "dataset",
      "dataset_name": "matic.erc20_transfers",
      "version": "1.2.0",
      "poll_interval": "20ms"
    },
    "csv": {
      "type": "file",
      "path": "rows.csv",
      "format": "csv"
    }
  },
  "transforms": {
    "slots": {
      "type": "sql",
      "primary_key": "id",
      "sql": "SELECT id, block_number % 3 AS slot FROM chain"
    },
    "odd": {
      "type": "sql",
      "primary_key": "id",
      "sql": "SELECT id, CASE WHEN block_number % 2 = 1 THEN id END AS odd FROM chain"
    },
    "list": {
      "type": "dynamic_table",
      "backend_type": "Postgres",
      "backend_entity_name": "watched",
      "secret_name": "DB",
      "cache": true
    },
    "tokens": {
      "type": "dynamic_table",
      "backend_type": "Postgres",
      "backend_entity_name": "tokens",
      "secret_name": "DB",
      "sql": "SELECT address FROM chain"
    },
    "seen": {
      "type": "dynamic_table",
      "backend_type": "InMemory",
      "backend_entity_name": "seen",
      "sql": "SELECT right(recipient, 1) FROM chain",
      "visible_from": "next_row"
    },
    "listed": {
      "type": "sql",
      "primary_key": "id",
      "sql": "SELECT id FROM chain WHERE dynamic_table_check('tokens', address)\n               AND dynamic_table_check('list', CAST(block_number % 2 AS TEXT))"
    },
    "unseen": {
      "type": "sql",
      "primary_key": "id",
      "sql": "SELECT id FROM chain WHERE NOT dynamic_table_check('seen', right(recipient, 1))"
    }
  },
  "sinks": {
    "newest": {
      "type": "postgres",
      "from": "slots",
      "schema": "public",
      "table": "newest",
      "secret_name": "DB",
      "primary_key": "slot",
      "parallelism": 2
    },
    "keyless": {
      "type": "postgres",
      "from": "slots",
      "schema": "public",
      "table": "keyless",
      "secret_name": "DB"
    },
    "picky": {
      "type": "postgres",
      "from": "odd",
      "schema": "public",
      "table": "picky",
      "secret_name": "DB",
      "primary_key": "odd",
      "on_error": "dead_letter"
    },
    "even": {
      "type": "postgres",
      "from": "listed",
      "schema": "public",
      "table": "even",
      "secret_name": "DB"
    },
    "firsts": {
      "type": "postgres",
      "from": "unseen",
      "schema": "public",
      "table": "firsts",
      "secret_name": "DB"
    },
    "rows": {
      "type": "postgres",
      "from": "csv",
      "schema": "public",
      "table": "rows",
      "secret_name": "DB"
    },
    "hook": {
      "type": "webhook",
      "from": "slots",
      "url": "@HOOKS@/hook"
    }
  }
}