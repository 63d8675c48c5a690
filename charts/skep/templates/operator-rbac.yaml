apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: skep-operator
  labels: {{ include "skep.labels" (list $) }}
rules:
  # To follow Honeypots, and hold a finalizer on them.
  - apiGroups: [skep.dev]
    resources: [honeypots]
    verbs: [get, list, watch, patch]
  - apiGroups: [skep.dev]
    resources: [honeypots/status]
    verbs: [patch]
  # To make and repair the children. Setting an object's owner takes `delete`.
  - apiGroups: [""]
    resources: [namespaces, services, serviceaccounts, configmaps]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get, list, watch, create, patch, delete]
  # `update` takes out rules that someone added.
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [get, list, watch, create, patch, update, delete]
  # Without `delete`, so that it cannot remove evidence.
  - apiGroups: [""]
    resources: [persistentvolumeclaims, resourcequotas]
    verbs: [get, list, watch, create, patch]
  # To give each listener this one role in its sandbox namespace.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [rolebindings]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [skep-listener]
    verbs: [bind]
  # To find listeners, and to delete sandbox pods that no listener will.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, deletecollection]
  # To find the address of a listener's node, for a NodePort.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get]
  # To find the API servers' addresses, and let a listener reach them in a namespace that denies egress.
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    resourceNames: [kubernetes]
    verbs: [get, list, watch]
  # To learn why a listener does not start, and to say so.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
  {{- with .Values.pullSecrets }}
  # To write copies of the pull secrets, under these names alone.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames:
      {{- range . }}
      - skep-pull-{{ . }}
      {{- end }}
    verbs: [get, create, patch, delete]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: skep-operator
  labels: {{ include "skep.labels" (list $) }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: skep-operator}
subjects:
  - {kind: ServiceAccount, name: skep-operator, namespace: {{ .Release.Namespace }}}
{{- with .Values.pullSecrets }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: skep-operator
  namespace: {{ $.Release.Namespace }}
  labels: {{ include "skep.labels" (list $) }}
rules:
  # To read the pull secrets that it copies.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: {{ toJson . }}
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: skep-operator
  namespace: {{ $.Release.Namespace }}
  labels: {{ include "skep.labels" (list $) }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: skep-operator}
subjects:
  - {kind: ServiceAccount, name: skep-operator, namespace: {{ $.Release.Namespace }}}
{{- end }}
