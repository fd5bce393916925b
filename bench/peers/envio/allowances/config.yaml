name: allowances
address_format: lowercase
# As in the open benchmark: a batch waits for its calls once, however many it has.
full_batch_size: 20000
chains:
  - id: 31337
    start_block: 0
    end_block: ${BENCH_LAST_BLOCK}
    rpc:
      url: ${BENCH_NODE_URL}
      for: sync
      # Ranges that fit the node's limit of 10,000 logs, so that Envio never has to back off.
      initial_block_interval: 500
      interval_ceiling: 500
    contracts:
      - name: Token
        address:
          - "0x1111111111111111111111111111111111111111"
          - "0x2222222222222222222222222222222222222222"
          - "0x3333333333333333333333333333333333333333"
          - "0x4444444444444444444444444444444444444444"
          - "0x5555555555555555555555555555555555555555"
          - "0x6666666666666666666666666666666666666666"
          - "0x7777777777777777777777777777777777777777"
          - "0x8888888888888888888888888888888888888888"
        events:
          - event: Approval(address indexed owner, address indexed spender, uint256 amount)
