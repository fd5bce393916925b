# The benchmark fills in the token and the last block. All settings are the defaults.
name: peers-token
job: true

sources:
  all_transfers:
    type: dataset
    dataset_name: ethereum.erc20_transfers
    start_at: earliest
    end_block: $last_block

transforms:
  transfers:
    type: sql
    primary_key: id
    sql: |
      SELECT id, block_number, block_timestamp, transaction_hash, sender, recipient, amount
      FROM all_transfers
      WHERE address = '$contract'

sinks:
  archive:
    type: postgres
    from: transfers
    secret_name: DATABASE
    schema: public
    table: transfers
    primary_key: id
