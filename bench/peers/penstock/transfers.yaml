name: transfers
job: true

sources:
  all_transfers:
    type: dataset
    dataset_name: ethereum.erc20_transfers
    end_block: ${BENCH_LAST_BLOCK}

transforms:
  transfers:
    type: sql
    primary_key: id
    sql: |
      SELECT id, sender, recipient, amount, block_timestamp
      FROM all_transfers
      WHERE address = '0x1111111111111111111111111111111111111111'

sinks:
  transfers_table:
    {
      type: postgres,
      from: transfers,
      secret_name: DATABASE,
      schema: public,
      table: transfers,
      primary_key: id,
    }
