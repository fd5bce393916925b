name: allowances
job: true

sources:
  logs:
    type: dataset
    dataset_name: ethereum.raw_logs
    end_block: ${BENCH_LAST_BLOCK}
    # The defaults spare a provider, and keep 400 calls in flight. This node takes any number.
    fetch_batch_size: 1000
    fetch_parallelism: 16

transforms:
  approvals:
    type: sql
    primary_key: id
    sql: |
      WITH decoded AS (
        SELECT *, evm_log_decode(
          'event Approval(address indexed owner, address indexed spender, uint256 amount)',
          topics, data).params AS approval
        FROM logs
        WHERE address IN ('0x1111111111111111111111111111111111111111',
                          '0x2222222222222222222222222222222222222222',
                          '0x3333333333333333333333333333333333333333',
                          '0x4444444444444444444444444444444444444444',
                          '0x5555555555555555555555555555555555555555',
                          '0x6666666666666666666666666666666666666666',
                          '0x7777777777777777777777777777777777777777',
                          '0x8888888888888888888888888888888888888888')
      )
      SELECT id, address AS token, approval.owner AS owner, approval.spender AS spender,
             approval.amount AS amount,
             CASE WHEN approval.amount = 0 THEN 0
                  ELSE eth_call(address, 'allowance(address, address) returns (uint256)',
                                approval.owner, approval.spender)
             END AS allowance,
             block_timestamp
      FROM decoded
      WHERE approval IS NOT NULL

  allowances:
    type: sql
    primary_key: id
    sql: |
      SELECT concat_ws('-', token, owner, spender) AS id, token, owner, spender, allowance
      FROM approvals

sinks:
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
