# The benchmark fills in the factory and the last block. All settings are the defaults.
name: peers-factory
job: true

sources:
  logs:
    type: dataset
    dataset_name: ethereum.raw_logs
    start_at: earliest
    end_block: $last_block

transforms:
  pools:
    type: dynamic_table
    backend_type: Postgres
    backend_entity_name: pools
    secret_name: DATABASE
    cache: true
    sql: |
      SELECT evm_log_decode(
        'event PoolCreated(address indexed token0, address indexed token1, uint24 indexed fee,
                           int24 tickSpacing, address pool)',
        topics, data).params.pool
      FROM logs
      WHERE address = '$contract'

  swaps:
    type: sql
    primary_key: id
    sql: |
      WITH decoded AS (
        SELECT *, evm_log_decode(
          'event Swap(address indexed sender, address indexed recipient, int256 amount0,
                      int256 amount1, uint160 price, uint128 liquidity, int24 tick)',
          topics, data).params AS swap
        FROM logs
        WHERE topics LIKE '0xc42079f94a6350d7e6235f29174924f928cc2ac818eb64fed8004e115fbcca67%'
          AND dynamic_table_check('pools', address)
      )
      SELECT id, block_number, address AS pool, swap.sender AS sender,
             swap.recipient AS recipient, swap.amount0 AS amount0, swap.amount1 AS amount1,
             swap.price AS price, swap.liquidity AS liquidity, swap.tick AS tick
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
