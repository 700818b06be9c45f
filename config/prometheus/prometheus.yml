global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files: [rules.yml]

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

scrape_configs:
  # One job for each model, holding all of its processes. The rules look for names that start with `streamcot`.
  - job_name: streamcot
    static_configs:
      - targets: ["streamcot:9464"]
    # For the pods of config/kubernetes/, in place of that:
    # dns_sd_configs: [{names: [streamcot.default.svc.cluster.local], type: A, port: 9464}]
