name: snapshots
address_format: lowercase
chains:
  - id: 31337
    start_block: 0
    end_block: ${BENCH_LAST_BLOCK}
    rpc:
      url: ${BENCH_NODE_URL}
      for: sync
      # Ranges that fit the node's limit of 10,000 logs, so that Envio never has to back off.
      initial_block_interval: 50000
      interval_ceiling: 50000
    contracts:
      - name: Pool
        address: "0x9999999999999999999999999999999999999999"
        events:
          - event: Swap(address indexed sender, address indexed recipient, int256 amount0, int256 amount1, uint160 price, uint128 liquidity, int24 tick)
