global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  # List every server, and not a balancer: each speaks only for itself.
  - job_name: millrace
    # scheme: https
    authorization:
      credentials_file: metrics-token
    static_configs:
      - targets: ["127.0.0.1:8080"]
