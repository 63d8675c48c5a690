# A server on the internet with weak passwords and something to find, on nodes that run nothing else.
apiVersion: skep.dev/v1alpha1
kind: Honeypot
metadata:
  name: edge
spec:
  ssh:
    nodePort: 30022
    logins:
      - {user: root, password: root, action: Refuse}  # too good to be true
      - {user: root, password: "*"}
      - {user: admin, password: "123456"}  # in quotes, or YAML makes it a number
    acceptAfter: 2
  service:
    type: NodePort
  sandbox:
    hostname: billing-02
    nodeSelector: {skep.dev/dedicated: "true"}
    tolerations:
      - {key: skep.dev/dedicated, operator: Exists}
    files:
      - path: /root/.pgpass
        content: |
          db.internal:5432:billing:billing:not-a-real-password
        mode: "0600"
        alertOnRead: true
  limits:
    commandTimeout: 90s
    sessionTimeout: 1h30m
    rejoinWindow: 2m
  evidence:
    size: 20Gi
    retention: 90d
