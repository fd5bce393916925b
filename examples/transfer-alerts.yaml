# Posts each new transfer of a million base units or more to a webhook, in signed requests.
# After a reorg, the orphaned transfers come again with _gs_op set to d. Set `url`, then:
#
#   export PENSTOCK_RPC_ETHEREUM=https://your-node.example
#   export PENSTOCK_SECRET_HOOK_KEY="whsec_$(openssl rand -base64 32)"
#   penstock run examples/transfer-alerts.yaml
name: transfer-alerts

sources:
  transfers:
    type: dataset
    dataset_name: ethereum.erc20_transfers
    version: 1.2.0
    start_at: latest

transforms:
  large:
    type: sql
    primary_key: id
    sql: |
      SELECT id, block_number, address AS token, sender, recipient, amount
      FROM transfers
      WHERE amount >= 1000000

sinks:
  alerts:
    type: webhook
    from: large
    url: http://127.0.0.1:8000/transfers
    signing_secret_name: HOOK_KEY
