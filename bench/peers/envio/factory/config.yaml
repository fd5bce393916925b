name: factory
address_format: lowercase
chains:
  - id: 31337
    start_block: 0
    end_block: ${BENCH_LAST_BLOCK}
    rpc:
      url: ${BENCH_NODE_URL}
      for: sync
      # Ranges that fit the node's limit of 10,000 logs, so that Envio never has to back off.
      initial_block_interval: 2000
      interval_ceiling: 2000
    contracts:
      - name: OldFactory
        address:
          - "0xaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"
          - "0xbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb"
        events:
          - event: ProxyCreation(address proxy, address singleton)
      - name: NewFactory
        address:
          - "0xcccccccccccccccccccccccccccccccccccccccc"
          - "0xdddddddddddddddddddddddddddddddddddddddd"
        events:
          - event: ProxyCreation(address indexed proxy, address singleton)
      - name: Safe
        events:
          - event: SafeSetup(address indexed initiator, address[] owners, uint256 threshold, address initializer, address handler)
          - event: SafeReceived(address indexed sender, uint256 amount)
          - event: ApproveHash(bytes32 indexed hash, address indexed owner)
          - event: SignMsg(bytes32 indexed hash)
          - event: ChangedThreshold(uint256 threshold)
          - event: ExecutionFromModuleSuccess(address indexed module)
          - event: ExecutionFromModuleFailure(address indexed module)
          - event: ExecutionSuccess(bytes32 hash, uint256 payment)
          - event: ExecutionSuccess(bytes32 indexed hash, uint256 payment)
            name: ExecutionSuccessIndexed
          - event: ExecutionFailure(bytes32 hash, uint256 payment)
          - event: ExecutionFailure(bytes32 indexed hash, uint256 payment)
            name: ExecutionFailureIndexed
          - event: AddedOwner(address owner)
          - event: AddedOwner(address indexed owner)
            name: AddedOwnerIndexed
          - event: RemovedOwner(address owner)
          - event: RemovedOwner(address indexed owner)
            name: RemovedOwnerIndexed
          - event: EnabledModule(address module)
          - event: EnabledModule(address indexed module)
            name: EnabledModuleIndexed
          - event: DisabledModule(address module)
          - event: DisabledModule(address indexed module)
            name: DisabledModuleIndexed
          - event: ChangedGuard(address guard)
          - event: ChangedGuard(address indexed guard)
            name: ChangedGuardIndexed
          - event: ChangedFallbackHandler(address handler)
          - event: ChangedFallbackHandler(address indexed handler)
            name: ChangedFallbackHandlerIndexed
