# Every node reports the figures of the whole gateway, so these take the max, not the sum.
groups:
  - name: gateway
    rules:
      - alert: GatewayDown
        expr: up{job="gateway"} == 0 or absent(up{job="gateway"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A gateway node or its database doesn't answer
      - alert: GatewayCannotStore
        expr: max by (source) (increase(gateway_webhooks_total{status="503"}[10m])) > 0
        labels: {severity: critical}
        annotations:
          summary: "Webhooks to {{ $labels.source }} got 503"
      - alert: GatewaySlowToAcknowledge
        expr: histogram_quantile(0.99, max by (source, le) (rate(gateway_acknowledgement_seconds_bucket[5m]))) > 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Webhooks to {{ $labels.source }} wait over a second for the disk"
      - alert: GatewayConfirmationLate
        expr: max by (source) (gateway_source_backlog_age_seconds) > 900
        labels: {severity: critical}
        annotations:
          summary: "A receipt of {{ $labels.source }} has waited over 15 minutes"
      - alert: GatewayDeliveryLate
        expr: max by (consumer) (gateway_consumer_backlog_age_seconds) > 900
        labels: {severity: critical}
        annotations:
          summary: "An event for {{ $labels.consumer }} has waited over 15 minutes"
      - alert: GatewayAlertOpen
        expr: max by (type) (gateway_open_alerts) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.type }} is open; the console says what to do"
