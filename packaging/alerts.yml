# Prometheus's alert rules for rdma-rendezvous. Name this file under rule_files, or a copy with your
# own thresholds. They take every host that Prometheus scrapes for one cluster.
groups:
  - name: rdma-rendezvous
    rules:
      - alert: RdmaRendezvousDown
        expr: rdma_rendezvous_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The daemon on {{ $labels.instance }} does not answer. Run rdma-rendezvous doctor there."

      - alert: RdmaRendezvousMetricsStale
        expr: time() - node_textfile_mtime_seconds{file=~"(.*/)?rdma-rendezvous[.]prom"} > 300
        labels: {severity: warning}
        annotations:
          summary: "The metrics of {{ $labels.instance }} are old. Check rdma-rendezvous-metrics.timer."

      - alert: RdmaRendezvousLongWait
        expr: rdma_rendezvous_oldest_wait_seconds > 900
        labels: {severity: warning}
        annotations:
          summary: "A rank on {{ $labels.instance }} has waited over 15 minutes. Run rdma-rendezvous status there."

      # A rotation of the key should be over within the hour.
      - alert: RdmaRendezvousKeysDiffer
        expr: count(count by (fingerprint) (rdma_rendezvous_key_info{dials="true"})) > 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Hosts dial with {{ $value }} different keys. Compare them with rdma-rendezvous status --hosts."

      - alert: RdmaRendezvousWrongKey
        expr: increase(rdma_rendezvous_refusals_total{cause="wrong_key"}[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has refused a peer with another key. Its log names the peer."

      - alert: RdmaRendezvousOverQuota
        expr: >-
          sum by (instance) (
            increase(rdma_rendezvous_refusals_total{cause="quota"}[10m])
            or increase(rdma_rendezvous_failures_total{cause="limit"}[10m])
          ) > 0
        labels: {severity: info}
        annotations:
          summary: "A user on {{ $labels.instance }} has run into a quota. Its log names the uid."

      - alert: RdmaRendezvousRestartDue
        expr: rdma_rendezvous_restart_due == 1
        for: 1d
        labels: {severity: info}
        annotations:
          summary: "The daemon on {{ $labels.instance }} has needed a restart for a day. Restart it; running jobs outlast that."
