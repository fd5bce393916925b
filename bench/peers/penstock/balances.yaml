name: balances
job: true

sources:
  logs:
    type: dataset
    dataset_name: ethereum.raw_logs
    end_block: ${BENCH_LAST_BLOCK}
    filter: address = '0x1111111111111111111111111111111111111111'

transforms:
  events:
    type: sql
    primary_key: id
    sql: |
      SELECT id, block_timestamp, evm_log_decode(
        'event Transfer(address indexed sender, address indexed recipient, uint256 amount);
         event Approval(address indexed owner, address indexed spender, uint256 amount)',
        topics, data) AS event
      FROM logs

  transfers:
    type: sql
    primary_key: id
    sql: |
      SELECT id, event.params.sender, event.params.recipient, event.params.amount, block_timestamp
      FROM events
      WHERE event.name = 'Transfer'

  approvals:
    type: sql
    primary_key: id
    sql: |
      SELECT id, event.params.owner, event.params.spender, event.params.amount, block_timestamp
      FROM events
      WHERE event.name = 'Approval'

  changes:
    type: sql
    primary_key: id
    sql: |
      SELECT id, sender AS account, -amount AS change FROM transfers
      UNION ALL
      SELECT id, recipient, amount FROM transfers

  allowances:
    type: sql
    primary_key: id
    sql: |
      SELECT concat(owner, '-', spender) AS id, owner, spender, amount FROM approvals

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
  approvals_table:
    {
      type: postgres,
      from: approvals,
      secret_name: DATABASE,
      schema: public,
      table: approvals,
      primary_key: id,
    }
  allowances_table:
    {
      type: postgres,
      from: allowances,
      secret_name: DATABASE,
      schema: public,
      table: allowances,
      primary_key: id,
    }
  accounts:
    type: postgres_aggregate
    from: changes
    secret_name: DATABASE
    schema: public
    agg_table: accounts
    group_by:
      id: { from: account }
    aggregate:
      balance: { fn: sum, from: change }
