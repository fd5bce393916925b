# Keeps every ERC-20 transfer to or from a watched wallet in Postgres.
#
#   export PENSTOCK_RPC_ETHEREUM=https://your-node.example
#   export PENSTOCK_SECRET_DATABASE=postgresql://user:password@localhost/mydb
#   penstock run examples/wallet-tracker.yaml
#
# The watchlist is an ordinary table. Edit it while the pipeline runs, and a new wallet's earlier
# transfers arrive too:
#
#   INSERT INTO streamling.watched_wallets (value) VALUES ('0x...');
#   DELETE FROM streamling.watched_wallets WHERE value ILIKE '0x...';
name: wallet-tracker

sources:
  transfers:
    type: dataset
    dataset_name: ethereum.erc20_transfers
    version: 1.2.0
    start_at: latest

transforms:
  watchlist:
    type: dynamic_table
    backend_type: Postgres
    backend_entity_name: watched_wallets
    secret_name: DATABASE
    backfill: true
    backfill_from: earliest

  watched_transfers:
    type: sql
    primary_key: id
    sql: |
      SELECT
        *,
        CASE WHEN dynamic_table_check('watchlist', sender) THEN 'out' ELSE 'in' END AS direction
      FROM transfers
      WHERE dynamic_table_check('watchlist', sender)
         OR dynamic_table_check('watchlist', recipient)

sinks:
  archive:
    type: postgres
    from: watched_transfers
    secret_name: DATABASE
    schema: public
    table: wallet_transfers
    primary_key: id
