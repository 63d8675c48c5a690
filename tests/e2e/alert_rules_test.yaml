# For `promtool test rules`: each alert fires for the Honeypot `bad` and not for `good`.
rule_files: [../../charts/skep/files/rules.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'skep_reconciles_total{result="ok"}', values: 1x20}
      - {series: 'skep_honeypot_listener_up{namespace="skep-system", honeypot_namespace="n", honeypot="good"}', values: 1x20}
      - {series: 'skep_honeypot_listener_up{namespace="skep-system", honeypot_namespace="n", honeypot="bad"}', values: 0x20}
      - {series: 'skep_contained{namespace="n", honeypot="good"}', values: 0 1x19}
      - {series: 'skep_contained{namespace="n", honeypot="bad"}', values: 0x20}
      - {series: 'skep_recording{namespace="n", honeypot="good"}', values: 1x20}
      - {series: 'skep_recording{namespace="n", honeypot="bad"}', values: 0x20}
      - {series: 'skep_evidence_bytes{namespace="n", honeypot="good"}', values: 10x20}
      - {series: 'skep_evidence_bytes{namespace="n", honeypot="bad"}', values: 80x20}
      - {series: 'skep_evidence_capacity_bytes{namespace="n", honeypot="good"}', values: 100x20}
      - {series: 'skep_evidence_capacity_bytes{namespace="n", honeypot="bad"}', values: 100x20}
      - {series: 'skep_archive_lag_seconds{namespace="n", honeypot="good"}', values: 20x20}
      - {series: 'skep_archive_lag_seconds{namespace="n", honeypot="bad"}', values: 0+60x20}
      - {series: 'skep_evidence_unarchived_total{namespace="n", honeypot="good"}', values: 0x20}
      - {series: 'skep_evidence_unarchived_total{namespace="n", honeypot="bad"}', values: 0x17 1x2}
      - {series: 'skep_sandboxes{namespace="n", honeypot="good", state="warm"}', values: 0x20}
      - {series: 'skep_sandboxes{namespace="n", honeypot="bad", state="warm"}', values: 0x20}
      - {series: 'skep_sandboxes_warm_wanted{namespace="n", honeypot="good"}', values: 0x20}
      - {series: 'skep_sandboxes_warm_wanted{namespace="n", honeypot="bad"}', values: 2x20}
      - {series: 'skep_sandbox_refusals_total{namespace="n", honeypot="good", reason="client_closed"}', values: 0+1x20}
      - {series: 'skep_sandbox_refusals_total{namespace="n", honeypot="bad", reason="crowded"}', values: 0x17 1x2}
      - {series: 'skep_connections_closed_total{namespace="n", honeypot="good", reason="client_closed"}', values: 0+1x20}
      - {series: 'skep_connections_closed_total{namespace="n", honeypot="bad", reason="max_connections"}', values: 0x17 1x2}
      - {series: 'skep_alerts_total{namespace="n", honeypot="good", result="delivered"}', values: 0+1x20}
      - {series: 'skep_alerts_total{namespace="n", honeypot="bad", result="failed"}', values: 0x17 1x2}
      - {series: 'skep_connections_total{namespace="n", honeypot="good", protocol="ssh"}', values: 5x20}
      - {series: 'skep_connections_total{namespace="n", honeypot="bad", protocol="ssh"}', values: 0x17 1x2}
      - {series: 'skep_bait_reads_total{namespace="n", honeypot="good"}', values: 0x20}
      - {series: 'skep_bait_reads_total{namespace="n", honeypot="bad"}', values: 0x17 1x2}
      - {series: 'skep_bait_uses_total{namespace="n", honeypot="good", via="login"}', values: 0x20}
      - {series: 'skep_bait_uses_total{namespace="n", honeypot="bad", via="login"}', values: 0x17 1x2}
    promql_expr_test:
      - expr: count(ALERTS{alertstate="firing"})
        eval_time: 1m
        exp_samples: []
      - expr: count by (alertname, namespace, honeypot) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="SkepListenerDown", namespace="n", honeypot="bad"}', value: 1}
          - {labels: '{alertname="SkepNotContained", namespace="n", honeypot="bad"}', value: 1}
          - {labels: '{alertname="SkepNotRecording", namespace="n", honeypot="bad"}', value: 1}
          - {labels: '{alertname="SkepVolumeFilling", namespace="n", honeypot="bad"}', value: 1}
          - {labels: '{alertname="SkepArchiveBehind", namespace="n", honeypot="bad"}', value: 1}
          - {labels: '{alertname="SkepEvidenceUnarchived", namespace="n", honeypot="bad"}', value: 1}
          - {labels: '{alertname="SkepPoolEmpty", namespace="n", honeypot="bad"}', value: 1}
          - {labels: '{alertname="SkepVisitorsTurnedAway", namespace="n", honeypot="bad"}', value: 2}
          - {labels: '{alertname="SkepAlertDeliveryFailing", namespace="n", honeypot="bad"}', value: 1}
          - {labels: '{alertname="SkepTouched", namespace="n", honeypot="bad"}', value: 1}
          - {labels: '{alertname="SkepBaitRead", namespace="n", honeypot="bad"}', value: 1}
          - {labels: '{alertname="SkepBaitUsed", namespace="n", honeypot="bad"}', value: 1}
      - expr: count(ALERTS{alertstate="firing", alertname="SkepOperatorDown"})
        eval_time: 40m
        exp_samples: [{labels: "{}", value: 1}]
