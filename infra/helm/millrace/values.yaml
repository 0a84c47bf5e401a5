image:
  # Required. Build it from infra/docker/Dockerfile.
  repository: ""
  # The chart's appVersion by default.
  tag: ""
  pullSecrets: []

tls:
  # A Secret with tls.crt, tls.key and ca.crt, as cert-manager makes. The certificate must name
  # RELEASE.NAMESPACE.svc and *.RELEASE-peers.NAMESPACE.svc.
  secret: ""
  # Instead, let credentials cross the cluster's network as they are, as under a service mesh.
  allowPlainHttp: false

server:
  replicas: 2
  # Required. A Secret with keys.json, from `millrace key new`.
  keysSecret: ""
  # Required. A Secret of variables: MILLRACE_DATABASE, and any keys for S3.
  envSecret: ""
  # The [server] table of the config file. `storage` is required.
  config:
    storage: ""
    log_format: json
  # Room for the uploads under way.
  scratchSize: 10Gi
  serviceAccountName: ""
  resources:
    requests: { cpu: 500m, memory: 512Mi }
  nodeSelector: {}
  tolerations: []

service:
  type: ClusterIP
  port: 8080

metrics:
  # A Secret whose `token` may read /metrics.
  tokenSecret: ""
  # Needs the Prometheus Operator, and tokenSecret.
  serviceMonitor:
    enabled: false
    labels: {}

# Agents, by a name of your choice. Each entry is laid over poolDefaults.
pools: {}

poolDefaults:
  # Required. A Secret whose `token` is the pool's join token.
  joinTokenSecret: ""
  # One made FROM the server's, with the programs that jobs need. By default, the server's.
  image: ""
  replicas: 1
  # The [agent] table of the config file.
  config:
    slots: 8
    log_format: json
  env: []
  diskSize: 50Gi
  storageClassName: ""
  serviceAccountName: ""
  resources:
    requests: { cpu: "1", memory: 2Gi }
  nodeSelector: {}
  tolerations: []
  # In place of `replicas`: KEDA starts agents while jobs are queued, and each exits when idle.
  scaling:
    enabled: false
    # Required. The pool as its owner knows it, and the URL of a Prometheus that scrapes the servers.
    team: ""
    pool: ""
    prometheus: ""
    maxAgents: 10
    exitWhenIdle: 5m
