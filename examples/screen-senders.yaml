# Asks your service for the risk of each new transfer's sender, for at most 500 transfers a second.
# The service gets a JSON array of rows, and answers with the same rows and their `risk`. Set `url`, then:
#
#   export PENSTOCK_RPC_ETHEREUM=https://your-node.example
#   export PENSTOCK_SECRET_DATABASE=postgres://user:password@localhost:5432/database
#   penstock run examples/screen-senders.yaml
name: screen-senders

sources:
  transfers:
    type: dataset
    dataset_name: ethereum.erc20_transfers
    version: 1.2.0
    start_at: latest

transforms:
  senders:
    type: sql
    primary_key: id
    sql: SELECT id, sender, amount FROM transfers
  paced:
    type: throttle
    from: senders
    max_batch_size: 500
    min_batch_interval: 1s
  screened:
    type: handler
    from: paced
    primary_key: id
    url: http://127.0.0.1:8000/screen
    schema_override:
      risk: Int64

sinks:
  stored:
    type: postgres
    from: screened
    secret_name: DATABASE
    schema: public
    table: screened_transfers
    primary_key: id
