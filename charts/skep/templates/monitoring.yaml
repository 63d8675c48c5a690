{{- define "skep.monitoringMetadata" -}}
{{- $root := first . -}}
namespace: {{ $root.Release.Namespace }}
labels: {{ include "skep.labels" (list $root (last .).labels) }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: skep-dashboard
  {{- include "skep.monitoringMetadata" (list . .Values.dashboard) | nindent 2 }}
data:
  skep.json: |
    {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
{{- if .Values.podMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: skep
  {{- include "skep.monitoringMetadata" (list . .Values.podMonitor) | nindent 2 }}
spec:
  namespaceSelector: {any: true}
  selector:
    matchLabels: {app.kubernetes.io/name: skep}
    matchExpressions: [{key: app.kubernetes.io/component, operator: In, values: [operator, listener]}]
  podMetricsEndpoints: [{port: metrics}]
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: skep
  {{- include "skep.monitoringMetadata" (list . .Values.prometheusRule) | nindent 2 }}
spec:
  {{- .Files.Get "files/rules.yaml" | nindent 2 }}
{{- end }}
