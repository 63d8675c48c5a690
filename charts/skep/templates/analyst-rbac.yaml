# Bind this in a Honeypot's namespace to let someone review its evidence with `skep`.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: skep-analyst
  labels: {{ include "skep.labels" (list $) }}
rules:
  # To find the listener and its volume.
  - apiGroups: [skep.dev]
    resources: [honeypots]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get]
  # To reach the review port, which is open on the pod's loopback only.
  - apiGroups: [""]
    resources: [pods/portforward]
    verbs: [get, create]
---
# Bind this as well to let them read a volume that no listener serves. Whoever may create a pod can mount
# any Secret of that namespace, and the host keys.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: skep-analyst-offline
  labels: {{ include "skep.labels" (list $) }}
rules:
  # For the temporary read-only pod.
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, delete]
