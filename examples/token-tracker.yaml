# Keeps every transfer of the watched tokens in Postgres, with the watchlist served from memory.
#
#   export PENSTOCK_RPC_ETHEREUM=https://your-node.example
#   export PENSTOCK_SECRET_DATABASE=postgresql://user:password@localhost/mydb
#   penstock run examples/token-tracker.yaml
#
# While it runs, add USDC:
#
#   penstock table add examples/token-tracker.yaml tokens 0xA0b86991c6218b36c1d19D4a2e9Eb0cE3606eB48
name: token-tracker

sources:
  transfers:
    type: dataset
    dataset_name: ethereum.erc20_transfers
    version: 1.2.0
    start_at: latest

transforms:
  tokens:
    type: dynamic_table
    backend_type: Postgres
    backend_entity_name: watched_tokens
    secret_name: DATABASE
    cache: true
    ignore_case: true

  watched_transfers:
    type: sql
    primary_key: id
    sql: SELECT * FROM transfers WHERE dynamic_table_check('tokens', address)

sinks:
  archive:
    type: postgres
    from: watched_transfers
    secret_name: DATABASE
    schema: public
    table: token_transfers
    primary_key: id
