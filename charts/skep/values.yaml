# Where you pushed the two images, such as registry.example/team. Leave it empty if they are on the nodes already.
registry: ""
# An empty tag means the chart's appVersion. A digest wins over the tag.
image: {repository: skep, tag: "", digest: ""}
# For Honeypots that name no image of their own.
sandboxImage: {repository: skep-sandbox, tag: "", digest: ""}
# Names of Secrets in the release's namespace. The operator copies these, and no others, to where it makes pods.
pullSecrets: []

operator:
  # A Honeypot's sandbox pods are deleted once its listener has been gone for this long.
  orphanGrace: 2m
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {memory: 256Mi}
  nodeSelector: {}
  tolerations: []

# A ConfigMap that Grafana's sidecar finds by its labels.
dashboard:
  enabled: true
  labels: {grafana_dashboard: "1"}
# These two need the Prometheus operator. kube-prometheus-stack wants the label `release: <its release>` on them.
podMonitor:
  enabled: false
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
