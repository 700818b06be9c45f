apiVersion: 1
providers:
  - name: streamcot
    type: file
    options:
      path: /etc/grafana/dashboards
