# Turns on every part of the chart, for `helm lint` and the test.
secrets:
  my-db: {name: credentials, key: database}
  KAFKA: {name: credentials, key: kafka}
rpc:
  matic: {name: credentials, key: node}
files:
  note.txt: "Text stays {{ as }} it is: $(HOME)\n"
ingest:
  pipeline: |
    name: live
    sources:
      chain: {type: dataset, dataset_name: matic.erc20_transfers, version: 1.2.0}
    sinks:
      out: {type: postgres, from: chain, schema: public, table: live, secret_name: my-db}
workers:
  pipeline: |
    name: workers
    sources:
      events: {type: kafka, topic: events, secret_name: KAFKA, schema: {id: string}}
    sinks:
      out: {type: postgres, from: events, schema: public, table: events, secret_name: my-db}
backfill:
  shards: 3
  pipeline: |
    name: history
    job: true
    sources:
      chain: {type: dataset, dataset_name: matic.erc20_transfers, version: 1.2.0, end_block: 20}
    sinks:
      out: {type: postgres, from: chain, schema: public, table: history, secret_name: my-db}
