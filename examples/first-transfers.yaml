# Deduplicates: keeps only the first transfer that each wallet receives, from the first start on.
#
#   export PENSTOCK_RPC_ETHEREUM=https://your-node.example
#   export PENSTOCK_SECRET_DATABASE=postgresql://user:password@localhost/mydb
#   penstock run examples/first-transfers.yaml
name: first-transfers

sources:
  transfers:
    type: dataset
    dataset_name: ethereum.erc20_transfers
    version: 1.2.0
    start_at: latest

transforms:
  seen:
    type: dynamic_table
    backend_type: Postgres
    backend_entity_name: seen_recipients
    secret_name: DATABASE
    sql: SELECT recipient FROM transfers
    visible_from: next_row  # So the row that adds a wallet does not find it there.

  firsts:
    type: sql
    primary_key: id
    sql: SELECT * FROM transfers WHERE NOT dynamic_table_check('seen', recipient)

sinks:
  archive:
    type: postgres
    from: firsts
    secret_name: DATABASE
    schema: public
    table: first_transfers
    primary_key: id
