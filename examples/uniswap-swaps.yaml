# Decodes every Uniswap V3 swap on Base into typed columns.
#
#   export PENSTOCK_RPC_BASE=https://your-node.example
#   export PENSTOCK_SECRET_DATABASE=postgresql://user:password@localhost/mydb
#   penstock run examples/uniswap-swaps.yaml
#
# Any contract can emit this event, so check `pool` before trusting a row.
name: uniswap-swaps

sources:
  logs:
    type: dataset
    dataset_name: base.raw_logs
    version: 1.0.0
    start_at: latest

transforms:
  swaps:
    type: sql
    primary_key: id
    sql: |
      WITH decoded AS (
        SELECT *, evm_log_decode(
          'event Swap(address indexed sender, address indexed recipient, int256 amount0,
                      int256 amount1, uint160 sqrtPriceX96, uint128 liquidity, int24 tick)',
          topics, data).params AS swap
        FROM logs
      )
      SELECT
        id,
        block_number,
        to_timestamp(block_timestamp) AS block_time,
        address AS pool,
        swap.sender AS sender,
        swap.recipient AS recipient,
        swap.amount0 AS amount0,
        swap.amount1 AS amount1,
        swap.sqrtPriceX96 AS sqrt_price_x96,
        swap.liquidity AS liquidity,
        swap.tick AS tick
      FROM decoded
      WHERE swap IS NOT NULL

sinks:
  archive:
    type: postgres
    from: swaps
    secret_name: DATABASE
    schema: public
    table: swaps
    primary_key: id
