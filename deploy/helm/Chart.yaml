apiVersion: v2
name: penstock
description: Runs Penstock pipelines as a stream, a group of Kafka workers and a sharded backfill
type: application
version: 0.1.0
# For the backfill's backoffLimitPerIndex.
kubeVersion: ">=1.29.0-0"
