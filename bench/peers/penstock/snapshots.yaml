# The view in snapshots.sql joins the two aggregates, and fills the hours without a swap.
name: snapshots
job: true

sources:
  logs:
    type: dataset
    dataset_name: ethereum.raw_logs
    end_block: ${BENCH_LAST_BLOCK}
    filter: address = '0x9999999999999999999999999999999999999999'
  blocks:
    type: dataset
    dataset_name: ethereum.raw_blocks
    end_block: ${BENCH_LAST_BLOCK}

transforms:
  events:
    type: sql
    primary_key: id
    sql: |
      WITH decoded AS (
        SELECT id, block_timestamp, evm_log_decode(
          'event Swap(address indexed sender, address indexed recipient, int256 amount0,
                      int256 amount1, uint160 price, uint128 liquidity, int24 tick)',
          topics, data).params AS swap
        FROM logs
      )
      SELECT id, swap.amount0 AS amount0, swap.amount1 AS amount1, swap.price AS price,
             swap.tick AS tick, block_timestamp, block_timestamp / 3600 * 3600 AS hour
      FROM decoded
      WHERE swap IS NOT NULL

  swaps:
    type: sql
    primary_key: id
    sql: |
      SELECT id, amount0, amount1, block_timestamp FROM events

  block_hours:
    type: sql
    primary_key: id
    sql: |
      SELECT id, number, timestamp / 3600 * 3600 AS hour FROM blocks

sinks:
  swaps_table:
    {
      type: postgres,
      from: swaps,
      secret_name: DATABASE,
      schema: public,
      table: swaps,
      primary_key: id,
    }
  closes:
    type: postgres_aggregate
    from: events
    secret_name: DATABASE
    schema: public
    agg_table: closes
    group_by:
      hour: { from: hour }
    aggregate:
      price: { fn: last }
      tick: { fn: last }
  hours:
    type: postgres_aggregate
    from: block_hours
    secret_name: DATABASE
    schema: public
    agg_table: hours
    group_by:
      hour: { from: hour }
    aggregate:
      block_number: { fn: max, from: number }
