# The job that bench/end_to_end.py times: the whole chain into a keyed table, default settings.
name: bench-transfers
job: true

sources:
  transfers:
    type: dataset
    dataset_name: ethereum.erc20_transfers
    version: 1.2.0
    start_at: earliest

sinks:
  archive:
    type: postgres
    from: transfers
    secret_name: DATABASE
    schema: piped
    table: transfers
    primary_key: id
