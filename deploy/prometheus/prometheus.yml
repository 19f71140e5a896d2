global:
  scrape_interval: 10s

scrape_configs:
  - job_name: oddframe
    authorization:
      credentials_file: /secrets/metrics/token
    static_configs:
      - targets: [ingest:8000]
        labels: {role: ingest}
      - targets: [inference:8000]
        labels: {role: inference}
      - targets: [api:8000]
        labels: {role: api}
