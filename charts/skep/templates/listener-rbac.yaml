# The operator binds this to each listener, in that listener's sandbox namespace alone.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: skep-listener
  {{- include "skep.kept" . | nindent 2 }}
rules:
  # To keep the pool. The admission policy of the same name says what such a pod may look like.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, create, patch, delete]
  # To reach each pod's witness. WebSocket exec needs `get`, and from Kubernetes 1.35 `create`.
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [get, create]
  # To see a foreign policy that opens the sandboxes.
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [list, watch]
  # To follow its own configuration, and take changes in place.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [listener]
    verbs: [get, list, watch]
