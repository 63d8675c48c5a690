apiVersion: v1
kind: ServiceAccount
metadata:
  name: skep-operator
  namespace: {{ .Release.Namespace }}
  labels: {app.kubernetes.io/name: skep}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: skep-operator
  namespace: {{ .Release.Namespace }}
  labels: {app.kubernetes.io/name: skep}
spec:
  replicas: 1
  # Two versions at once would each put their own image into every listener.
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: skep, app.kubernetes.io/component: operator}
  template:
    metadata:
      labels: {app.kubernetes.io/name: skep, app.kubernetes.io/component: operator}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9090"}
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
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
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
