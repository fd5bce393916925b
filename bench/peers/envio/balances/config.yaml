name: balances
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
      - name: Token
        address: "0x1111111111111111111111111111111111111111"
        events:
          - event: Transfer(address indexed sender, address indexed recipient, uint256 amount)
          - event: Approval(address indexed owner, address indexed spender, uint256 amount)
