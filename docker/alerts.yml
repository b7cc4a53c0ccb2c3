# Prometheus rules.
groups:
  - name: undula
    rules:
      - alert: ForecasterAlarm
        expr: sum by (model, variable) (increase(undula_alarm_readings_total[5m])) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.variable }} of {{ $labels.model }} has been in alarm in the last 5 minutes"
