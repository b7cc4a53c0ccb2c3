apiVersion: 1
providers:
  - name: undula
    options:
      path: /etc/grafana/dashboards
