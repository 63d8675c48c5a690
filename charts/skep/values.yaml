# For a parent chart's `condition: skep.enabled`. This chart does not read it.
enabled: true
# Where you pushed the two images, such as registry.example/team. Leave it empty if they are on the nodes already.
registry: ""
# An empty tag means the chart's appVersion. A digest wins over the tag.
image: {repository: skep, tag: "", digest: ""}
# For Honeypots that name no image of their own.
sandboxImage: {repository: skep-sandbox, tag: "", digest: ""}
# Names of Secrets in the release's namespace. The operator copies these, and no others, to where it makes pods.
pullSecrets: []
# Put on every object of the chart, and on the operator's pod. They replace none of Skep's own, and are in no selector.
commonLabels: {}
# Leaves the user and group ids of Skep's own pods to a platform that assigns them, such as OpenShift.
platformUserIds: false
# The PriorityClass of every listener.
listenerPriorityClassName: ""
# The PriorityClass of every sandbox. It must not start with `system-`.
sandboxPriorityClassName: ""

crds:
  # Turn this off if something else installs and upgrades the CRD.
  enabled: true

# Honeypots that come with the release. Each has a name and a spec, and may have labels, annotations and a namespace,
# which must exist and is the release's if not given. Put a password that looks like a number in quotes.
# A first install that has any needs --wait.
#   - name: demo
#     spec:
#       ssh: {logins: [{user: root, password: "123456"}]}
honeypots: []

operator:
  # A Honeypot's sandbox pods are deleted once its listener has been gone for this long.
  orphanGrace: 2m
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {memory: 256Mi}
  nodeSelector: {}
  tolerations: []
  # The PriorityClass of the operator's pod.
  priorityClassName: ""
  # Further labels for its pod. They cannot change the two that select it.
  podLabels: {}
  # Further annotations for its pod.
  podAnnotations: {}
  networkPolicy:
    # Admits port 9090 and allows all egress, so that the operator works in a namespace that denies by default.
    enabled: true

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
