# Keeps a table equal to a topic of Avro messages. The columns come from the schema registry.
#
#   export PENSTOCK_SECRET_KAFKA='kafka://localhost:9092?registry=http://localhost:8081'
#   export PENSTOCK_SECRET_DATABASE=postgres://user:password@localhost:5432/database
#   penstock run examples/avro-to-postgres.yaml
#
# With that secret, examples/transfers-to-kafka.yaml fills the topic. Start that first.
name: avro-to-postgres

sources:
  transfers:
    type: kafka
    secret_name: KAFKA
    topic: erc20.transfers
    data_format: avro

sinks:
  stored:
    type: postgres
    from: transfers
    secret_name: DATABASE
    schema: public
    table: transfers
    primary_key: id
    on_schema_change: add_columns
