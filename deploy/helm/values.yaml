# Built from deploy/Dockerfile, and pushed to a registry of yours.
image:
  repository: penstock
  tag: latest
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Keys of existing Kubernetes Secrets, by the pipeline's `secret_name` or `state_secret_name`:
#   DATABASE: {name: my-secret, key: database-url}
secrets: {}
# Likewise the endpoints, by the dataset's prefix:
#   ethereum: {name: my-secret, key: ethereum-url}
rpc: {}
# Further variables, as in a container's `env`.
env: []
# Files that the pipelines name, such as ABIs: their text, by file name.
files: {}

# Each of these three runs if it has a pipeline: --set-file ingest.pipeline=FILE
ingest:
  pipeline: ""
  storage:
    # Turn it off for a pipeline with `state_secret_name`, once any local state has moved.
    enabled: true
    size: 10Gi
    className: ""
  resources: &resources
    requests: {cpu: "1", memory: 1Gi}

workers:
  pipeline: ""
  replicas: 3
  resources: *resources

backfill:
  pipeline: ""
  shards: 4
  # How many shards run at once; 0 is all.
  parallelism: 0
  retriesPerShard: 6
  resources: *resources

# The status server has no login. In a cluster with only IPv6, the host is "[::]".
status:
  host: 0.0.0.0
  port: 9090

podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
