groups:
  - name: skep
    rules:
      - alert: SkepOperatorDown
        expr: absent(skep_reconciles_total)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The Skep operator is not being scraped, so a listener that is down would go unnoticed.
      - alert: SkepListenerDown
        expr: |
          max by (namespace, honeypot) (
            label_replace(skep_honeypot_listener_up, "namespace", "$1", "honeypot_namespace", "(.*)")
          ) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.honeypot }} has no listener. Its Ready condition says why."
      - alert: SkepNotContained
        expr: max by (namespace, honeypot) (skep_contained) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.honeypot }} has sandboxes that are not proved closed, and gives no shells there. Its Contained condition says why."
      - alert: SkepNotRecording
        expr: max by (namespace, honeypot) (skep_recording) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.honeypot }} cannot write evidence, and runs no commands."
      - alert: SkepVolumeFilling
        expr: max by (namespace, honeypot) (skep_evidence_bytes / skep_evidence_capacity_bytes) > 0.75
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.honeypot }} will drop its oldest evidence. Raise evidence.size."
      - alert: SkepArchiveBehind
        expr: max by (namespace, honeypot) (skep_archive_lag_seconds) > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The archive of {{ $labels.namespace }}/{{ $labels.honeypot }} is {{ $value | humanizeDuration }} behind. Its Archived condition says why."
      - alert: SkepEvidenceUnarchived
        expr: sum by (namespace, honeypot) (increase(skep_evidence_unarchived_total[1h])) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.honeypot }} had to remove evidence that its archive lacks."
      - alert: SkepPoolEmpty
        expr: |
          max by (namespace, honeypot) (skep_sandboxes{state="warm"}) == 0
          and max by (namespace, honeypot) (skep_sandboxes_warm_wanted) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.honeypot }} has no warm sandbox, so visitors wait or are refused."
      - alert: SkepVisitorsTurnedAway
        expr: |
          sum by (namespace, honeypot, reason) (
            increase(skep_sandbox_refusals_total{reason=~"crowded|max_sandboxes|sandbox_unavailable"}[15m])
            or increase(skep_connections_closed_total{reason="max_connections"}[15m])
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.honeypot }} turns visitors away ({{ $labels.reason }}). See the sizing guide."
      - alert: SkepAlertDeliveryFailing
        expr: sum by (namespace, honeypot) (increase(skep_alerts_total{result=~"failed|dropped"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.honeypot }} cannot post all its alerts. Try skep alert-test."
      - alert: SkepTouched
        expr: sum by (namespace, honeypot) (increase(skep_connections_total[10m])) > 0
        # kube-prometheus silences every alert of severity info.
        labels: {severity: warning}
        annotations:
          summary: "Someone connected to {{ $labels.namespace }}/{{ $labels.honeypot }}."
      - alert: SkepBaitRead
        expr: sum by (namespace, honeypot) (increase(skep_bait_reads_total[10m])) > 0
        labels: {severity: critical}
        annotations:
          summary: "A visitor of {{ $labels.namespace }}/{{ $labels.honeypot }} read a bait file."
      - alert: SkepBaitUsed
        expr: sum by (namespace, honeypot) (increase(skep_bait_uses_total[10m])) > 0
        labels: {severity: critical}
        annotations:
          summary: "A credential from the bait of {{ $labels.namespace }}/{{ $labels.honeypot }} was used."
