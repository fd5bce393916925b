name: factory
job: true

sources:
  logs:
    type: dataset
    dataset_name: ethereum.raw_logs
    end_block: ${BENCH_LAST_BLOCK}

transforms:
  proxies:
    type: sql
    primary_key: id
    sql: |
      WITH decoded AS (
        SELECT block_timestamp, evm_log_decode(
          'event ProxyCreation(address proxy, address singleton);
           event ProxyCreation(address indexed proxy, address singleton)',
          topics, data).params AS created
        FROM logs
        WHERE address IN ('0xaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa',
                          '0xbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb',
                          '0xcccccccccccccccccccccccccccccccccccccccc',
                          '0xdddddddddddddddddddddddddddddddddddddddd')
      )
      SELECT created.proxy AS id, created.singleton AS singleton, block_timestamp
      FROM decoded
      WHERE created IS NOT NULL

  safes:
    type: dynamic_table
    backend_type: Postgres
    backend_entity_name: safes
    secret_name: DATABASE
    sql: SELECT id FROM proxies

  events:
    type: sql
    primary_key: id
    sql: |
      WITH decoded AS (
        SELECT *, evm_log_decode(
          'event SafeSetup(address indexed initiator, address[] owners, uint256 threshold,
                           address initializer, address handler);
           event SafeReceived(address indexed sender, uint256 amount);
           event ApproveHash(bytes32 indexed hash, address indexed owner);
           event SignMsg(bytes32 indexed hash);
           event ChangedThreshold(uint256 threshold);
           event ExecutionFromModuleSuccess(address indexed module);
           event ExecutionFromModuleFailure(address indexed module);
           event ExecutionSuccess(bytes32 hash, uint256 payment);
           event ExecutionSuccess(bytes32 indexed hash, uint256 payment);
           event ExecutionFailure(bytes32 hash, uint256 payment);
           event ExecutionFailure(bytes32 indexed hash, uint256 payment);
           event AddedOwner(address owner);
           event AddedOwner(address indexed owner);
           event RemovedOwner(address owner);
           event RemovedOwner(address indexed owner);
           event EnabledModule(address module);
           event EnabledModule(address indexed module);
           event DisabledModule(address module);
           event DisabledModule(address indexed module);
           event ChangedGuard(address guard);
           event ChangedGuard(address indexed guard);
           event ChangedFallbackHandler(address handler);
           event ChangedFallbackHandler(address indexed handler)',
          topics, data) AS event
        FROM logs
        WHERE dynamic_table_check('safes', address)
      )
      SELECT id, address AS safe, event.name AS name, event.params AS p, block_timestamp FROM decoded

  safe_setup:
    type: sql
    primary_key: id
    sql: |
      SELECT id, safe, p.initiator AS initiator,
             array_to_string(p.owners, ',') AS owners,
             p.threshold AS threshold, p.initializer AS initializer, p.handler AS handler,
             block_timestamp
      FROM events WHERE name = 'SafeSetup'
  safe_received:
    type: sql
    primary_key: id
    sql: |
      SELECT id, safe, p.sender AS sender, p.amount AS amount, block_timestamp
      FROM events WHERE name = 'SafeReceived'
  approve_hash:
    type: sql
    primary_key: id
    sql: |
      SELECT id, safe, p.hash AS hash, p.owner AS owner, block_timestamp
      FROM events WHERE name = 'ApproveHash'
  sign_msg:
    type: sql
    primary_key: id
    sql: |
      SELECT id, safe, p.hash AS hash, block_timestamp
      FROM events WHERE name = 'SignMsg'
  changed_threshold:
    type: sql
    primary_key: id
    sql: |
      SELECT id, safe, p.threshold AS threshold, block_timestamp
      FROM events WHERE name = 'ChangedThreshold'
  module_success:
    type: sql
    primary_key: id
    sql: |
      SELECT id, safe, p.module AS module, block_timestamp
      FROM events WHERE name = 'ExecutionFromModuleSuccess'
  module_failure:
    type: sql
    primary_key: id
    sql: |
      SELECT id, safe, p.module AS module, block_timestamp
      FROM events WHERE name = 'ExecutionFromModuleFailure'
  execution_success:
    type: sql
    primary_key: id
    sql: |
      SELECT id, safe, p.hash AS hash, p.payment AS payment, block_timestamp
      FROM events WHERE name = 'ExecutionSuccess'
  execution_failure:
    type: sql
    primary_key: id
    sql: |
      SELECT id, safe, p.hash AS hash, p.payment AS payment, block_timestamp
      FROM events WHERE name = 'ExecutionFailure'
  added_owner:
    type: sql
    primary_key: id
    sql: |
      SELECT id, safe, p.owner AS owner, block_timestamp
      FROM events WHERE name = 'AddedOwner'
  removed_owner:
    type: sql
    primary_key: id
    sql: |
      SELECT id, safe, p.owner AS owner, block_timestamp
      FROM events WHERE name = 'RemovedOwner'
  enabled_module:
    type: sql
    primary_key: id
    sql: |
      SELECT id, safe, p.module AS module, block_timestamp
      FROM events WHERE name = 'EnabledModule'
  disabled_module:
    type: sql
    primary_key: id
    sql: |
      SELECT id, safe, p.module AS module, block_timestamp
      FROM events WHERE name = 'DisabledModule'
  changed_guard:
    type: sql
    primary_key: id
    sql: |
      SELECT id, safe, p.guard AS guard, block_timestamp
      FROM events WHERE name = 'ChangedGuard'
  changed_handler:
    type: sql
    primary_key: id
    sql: |
      SELECT id, safe, p.handler AS handler, block_timestamp
      FROM events WHERE name = 'ChangedFallbackHandler'

sinks:
  proxies_table:
    {
      type: postgres,
      from: proxies,
      secret_name: DATABASE,
      schema: public,
      table: proxies,
      primary_key: id,
    }
  safe_setup_table:
    {
      type: postgres,
      from: safe_setup,
      secret_name: DATABASE,
      schema: public,
      table: safe_setup,
      primary_key: id,
    }
  safe_received_table:
    {
      type: postgres,
      from: safe_received,
      secret_name: DATABASE,
      schema: public,
      table: safe_received,
      primary_key: id,
    }
  approve_hash_table:
    {
      type: postgres,
      from: approve_hash,
      secret_name: DATABASE,
      schema: public,
      table: approve_hash,
      primary_key: id,
    }
  sign_msg_table:
    {
      type: postgres,
      from: sign_msg,
      secret_name: DATABASE,
      schema: public,
      table: sign_msg,
      primary_key: id,
    }
  changed_threshold_table:
    {
      type: postgres,
      from: changed_threshold,
      secret_name: DATABASE,
      schema: public,
      table: changed_threshold,
      primary_key: id,
    }
  module_success_table:
    {
      type: postgres,
      from: module_success,
      secret_name: DATABASE,
      schema: public,
      table: module_success,
      primary_key: id,
    }
  module_failure_table:
    {
      type: postgres,
      from: module_failure,
      secret_name: DATABASE,
      schema: public,
      table: module_failure,
      primary_key: id,
    }
  execution_success_table:
    {
      type: postgres,
      from: execution_success,
      secret_name: DATABASE,
      schema: public,
      table: execution_success,
      primary_key: id,
    }
  execution_failure_table:
    {
      type: postgres,
      from: execution_failure,
      secret_name: DATABASE,
      schema: public,
      table: execution_failure,
      primary_key: id,
    }
  added_owner_table:
    {
      type: postgres,
      from: added_owner,
      secret_name: DATABASE,
      schema: public,
      table: added_owner,
      primary_key: id,
    }
  removed_owner_table:
    {
      type: postgres,
      from: removed_owner,
      secret_name: DATABASE,
      schema: public,
      table: removed_owner,
      primary_key: id,
    }
  enabled_module_table:
    {
      type: postgres,
      from: enabled_module,
      secret_name: DATABASE,
      schema: public,
      table: enabled_module,
      primary_key: id,
    }
  disabled_module_table:
    {
      type: postgres,
      from: disabled_module,
      secret_name: DATABASE,
      schema: public,
      table: disabled_module,
      primary_key: id,
    }
  changed_guard_table:
    {
      type: postgres,
      from: changed_guard,
      secret_name: DATABASE,
      schema: public,
      table: changed_guard,
      primary_key: id,
    }
  changed_handler_table:
    {
      type: postgres,
      from: changed_handler,
      secret_name: DATABASE,
      schema: public,
      table: changed_handler,
      primary_key: id,
    }
