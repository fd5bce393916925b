# Learns each pool that Uniswap V3's factory on Base creates, and keeps the swaps of those pools only.
#
#   export PENSTOCK_RPC_BASE=https://your-node.example
#   export PENSTOCK_SECRET_DATABASE=postgresql://user:password@localhost/mydb
#   penstock run examples/factory-pools.yaml
#
# It knows only the pools of the blocks that it has read. On the real chain, set start_at to the
# block in which the factory was deployed. `penstock devnet` simulates this factory.
name: factory-pools

sources:
  logs:
    type: dataset
    dataset_name: base.raw_logs
    version: 1.0.0
    start_at: earliest

transforms:
  pools:
    type: dynamic_table
    backend_type: Postgres
    backend_entity_name: uniswap_pools
    secret_name: DATABASE
    cache: true
    columns: {token0: text, token1: text}
    sql: |
      WITH decoded AS (
        SELECT evm_log_decode(
          'event PoolCreated(address indexed token0, address indexed token1, uint24 indexed fee,
                             int24 tickSpacing, address pool)',
          topics, data).params AS created
        FROM logs
        WHERE address = '0x33128a8fC17869897dcE68Ed026d694621f6FDfD'
      )
      SELECT created.pool, created.token0 AS token0, created.token1 AS token1 FROM decoded

  swaps:
    type: sql
    primary_key: id
    sql: |
      WITH decoded AS (
        SELECT *, evm_log_decode(
          'event Swap(address indexed sender, address indexed recipient, int256 amount0,
                      int256 amount1, uint160 sqrtPriceX96, uint128 liquidity, int24 tick)',
          topics, data).params AS swap
        FROM logs JOIN pools ON pools.value = logs.address
        -- The topic of Swap keeps the download small also when there are too many pools to list.
        WHERE topics LIKE '0xc42079f94a6350d7e6235f29174924f928cc2ac818eb64fed8004e115fbcca67%'
      )
      SELECT id, block_number, address AS pool, token0, token1,
             swap.amount0 AS amount0, swap.amount1 AS amount1
      FROM decoded
      WHERE swap IS NOT NULL

sinks:
  archive:
    type: postgres
    from: swaps
    secret_name: DATABASE
    schema: public
    table: pool_swaps
    primary_key: id
