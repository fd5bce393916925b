# Writes every final transfer to a bucket as Parquet, in a folder for each day, and then ends.
# Run it again to add the blocks that have become final since. Set `bucket`, then:
#
#   export PENSTOCK_RPC_ETHEREUM=https://your-node.example
#   export PENSTOCK_SECRET_S3=ACCESS_KEY_ID:SECRET_ACCESS_KEY
#   penstock run examples/archive-to-s3.yaml
name: archive-to-s3
job: true

sources:
  transfers:
    type: dataset
    dataset_name: ethereum.erc20_transfers
    version: 1.2.0
    start_at: earliest

transforms:
  dated:
    type: sql
    primary_key: id
    sql: SELECT *, CAST(to_timestamp(block_timestamp) AS DATE) AS day FROM transfers

sinks:
  archive:
    type: s3_sink
    from: dated
    secret_name: S3
    bucket: my-bucket
    prefix: ethereum/transfers
    partition_columns: day
