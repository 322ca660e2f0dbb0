# For "promtool test rules". Host a has each fault, and host b has none or gets over it in time.
rule_files: [../../packaging/alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'rdma_rendezvous_up{instance="a"}', values: 1 0+0x10}
      - {series: 'rdma_rendezvous_up{instance="b"}', values: 1 0 1 0 1+0x10}
      - series: 'node_textfile_mtime_seconds{instance="a",file="/x/rdma-rendezvous.prom"}'
        values: 0+0x10
      - series: 'node_textfile_mtime_seconds{instance="b",file="/x/rdma-rendezvous.prom"}'
        values: 0+60x10
      - {series: 'node_textfile_mtime_seconds{instance="b",file="/x/apt.prom"}', values: 0+0x10}
      - {series: 'rdma_rendezvous_oldest_wait_seconds{instance="a"}', values: 0+60x20}
      - {series: 'rdma_rendezvous_oldest_wait_seconds{instance="b"}', values: 30+0x20}
      - series: 'rdma_rendezvous_refusals_total{instance="a",cause="wrong_key"}'
        values: 0 0 1+0x20
      - {series: 'rdma_rendezvous_refusals_total{instance="b",cause="wrong_key"}', values: 5+0x20}
      - {series: 'rdma_rendezvous_refusals_total{instance="a",cause="quota"}', values: 0+0x20}
      - {series: 'rdma_rendezvous_failures_total{instance="a",cause="limit"}', values: 0 0 2+0x20}
      - {series: 'rdma_rendezvous_failures_total{instance="b",cause="timeout"}', values: 0+1x20}
    alert_rule_test:
      - {eval_time: 2m, alertname: RdmaRendezvousDown, exp_alerts: []}
      - eval_time: 3m
        alertname: RdmaRendezvousDown
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations:
              summary: The daemon on a does not answer. Run rdma-rendezvous doctor there.
      - eval_time: 6m
        alertname: RdmaRendezvousMetricsStale
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, file: /x/rdma-rendezvous.prom}
            exp_annotations:
              summary: The metrics of a are old. Check rdma-rendezvous-metrics.timer.
      - {eval_time: 15m, alertname: RdmaRendezvousLongWait, exp_alerts: []}
      - eval_time: 16m
        alertname: RdmaRendezvousLongWait
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: A rank on a has waited over 15 minutes. Run rdma-rendezvous status there.
      - eval_time: 5m
        alertname: RdmaRendezvousWrongKey
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, cause: wrong_key}
            exp_annotations:
              summary: a has refused a peer with another key. Its log names the peer.
      - {eval_time: 15m, alertname: RdmaRendezvousWrongKey, exp_alerts: []}
      - eval_time: 5m
        alertname: RdmaRendezvousOverQuota
        exp_alerts:
          - exp_labels: {severity: info, instance: a}
            exp_annotations:
              summary: A user on a has run into a quota. Its log names the uid.

  - interval: 5m
    input_series:
      - series: 'rdma_rendezvous_key_info{instance="a",fingerprint="old",dials="true"}'
        values: 1+0x20
      - series: 'rdma_rendezvous_key_info{instance="a",fingerprint="new",dials="true"}'
        values: _x21 1+0x10
      - series: 'rdma_rendezvous_key_info{instance="b",fingerprint="new",dials="true"}'
        values: 1+0x31
      - series: 'rdma_rendezvous_key_info{instance="b",fingerprint="spare",dials="false"}'
        values: 1+0x31
      - {series: 'rdma_rendezvous_restart_due{instance="a"}', values: 1+0x300}
      - {series: 'rdma_rendezvous_restart_due{instance="b"}', values: 1+0x200 0+0x100}
    alert_rule_test:
      - {eval_time: 30m, alertname: RdmaRendezvousKeysDiffer, exp_alerts: []}
      - eval_time: 70m
        alertname: RdmaRendezvousKeysDiffer
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Hosts dial with 2 different keys. Compare them with rdma-rendezvous status --hosts.
      - {eval_time: 120m, alertname: RdmaRendezvousKeysDiffer, exp_alerts: []}
      - eval_time: 24h10m
        alertname: RdmaRendezvousRestartDue
        exp_alerts:
          - exp_labels: {severity: info, instance: a}
            exp_annotations:
              summary: The daemon on a has needed a restart for a day. Restart it; running jobs outlast that.
