# Writes each new transfer to a Kafka topic, keyed by its id: as JSON, or as Avro if the secret
# names a schema registry.
# After a reorg, the orphaned transfers come again with the header dbz.op set to d.
#
#   export PENSTOCK_RPC_ETHEREUM=https://your-node.example
#   export PENSTOCK_SECRET_KAFKA=kafka://localhost:9092
#   penstock run examples/transfers-to-kafka.yaml
name: transfers-to-kafka

sources:
  transfers:
    type: dataset
    dataset_name: ethereum.erc20_transfers
    version: 1.2.0
    start_at: latest

sinks:
  bus:
    type: kafka
    from: transfers
    secret_name: KAFKA
    topic: erc20.transfers
    topic_partitions: 4
