image:
  repository: registry.example.com/millrace
tls:
  secret: millrace-tls
server:
  replicas: 3
  keysSecret: millrace-keys
  envSecret: millrace-env
  config:
    storage: s3://example/millrace
metrics:
  tokenSecret: millrace-metrics
  serviceMonitor: { enabled: true }
pools:
  warehouse:
    joinTokenSecret: join-warehouse
    replicas: 2
    config:
      slots: 16
      labels: [spark]
      team:
        finance: { hosts: ["*.example.com"] }
  burst:
    joinTokenSecret: join-burst
    scaling:
      enabled: true
      team: sales
      pool: burst
      prometheus: http://prometheus.monitoring.svc:9090
