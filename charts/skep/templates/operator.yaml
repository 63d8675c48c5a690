{{- if hasPrefix "system-" (default "" .Values.sandboxPriorityClassName) }}
{{- fail "sandboxPriorityClassName must not start with system-: visitors' pods would displace the cluster's own" }}
{{- end }}
{{- $selector := dict "app.kubernetes.io/name" "skep" "app.kubernetes.io/component" "operator" }}
{{- $noMesh := dict "sidecar.istio.io/inject" "false" "istio.io/dataplane-mode" "none" }}
{{- $annotations := dict "prometheus.io/scrape" "true" "prometheus.io/port" "9090" "linkerd.io/inject" "disabled" -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: skep-operator
  namespace: {{ .Release.Namespace }}
  labels: {{ include "skep.labels" (list $) }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: skep-operator
  namespace: {{ .Release.Namespace }}
  labels: {{ include "skep.labels" (list $) }}
spec:
  replicas: 1
  # Two versions at once would each put their own image into every listener.
  strategy: {type: Recreate}
  selector:
    matchLabels: {{ toJson $selector }}
  template:
    metadata:
      labels: {{ include "skep.labels" (list . $noMesh .Values.operator.podLabels $selector) }}
      annotations: {{ mergeOverwrite $annotations (default (dict) .Values.operator.podAnnotations) | toJson }}
    spec:
      serviceAccountName: skep-operator
      {{- with .Values.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- with .Values.operator.nodeSelector }}
      nodeSelector: {{ toJson . }}
      {{- end }}
      {{- with .Values.operator.tolerations }}
      tolerations: {{ toJson . }}
      {{- end }}
      {{- with .Values.operator.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        {{- if not .Values.platformUserIds }}
        runAsUser: 65532
        runAsGroup: 65532
        {{- end }}
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: operator
          image: {{ include "skep.image" (list . .Values.image) }}
          args:
            - operator
            - --image={{ include "skep.image" (list . .Values.image) }}
            - --sandbox-image={{ include "skep.image" (list . .Values.sandboxImage) }}
            - --orphan-grace={{ .Values.operator.orphanGrace }}
            {{- range .Values.pullSecrets }}
            - --pull-secret={{ . }}
            {{- end }}
            {{- if .Values.platformUserIds }}
            - --platform-user-ids
            {{- end }}
            {{- with .Values.listenerPriorityClassName }}
            - --listener-priority-class={{ . }}
            {{- end }}
            {{- with .Values.sandboxPriorityClassName }}
            - --sandbox-priority-class={{ . }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 9090}
          readinessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 20
            timeoutSeconds: 5
          resources: {{ toJson .Values.operator.resources }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
{{- if include "skep.on" .Values.operator.networkPolicy }}
---
# Lets the operator work in a namespace that denies by default.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: skep-operator
  namespace: {{ .Release.Namespace }}
  labels: {{ include "skep.labels" (list $) }}
spec:
  podSelector:
    matchLabels: {{ toJson $selector }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{protocol: TCP, port: 9090}]
  # The API servers' addresses differ from cluster to cluster.
  egress: [{}]
{{- end }}
