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
    onePasswordPerSource: true
  service:
    type: NodePort
  sandbox:
    hostname: billing-02
    machine:
      cpus: 16
      memory: 64Gi
      disk: 500Gi
      services: [{name: nginx}, {name: postgresql}]
    users:
      - {name: admin, sudo: Password}
      - {name: billing, uid: 1100, home: /srv/billing, sudo: None}
    remember: 7d
    linger: 5m
    replay: true
    nodeSelector: {skep.dev/dedicated: "true"}
    tolerations:
      - {key: skep.dev/dedicated, operator: Exists}
    files:
      - path: /root/.pgpass
        content: |
          db.internal:5432:billing:billing:not-a-real-password
        mode: "0600"
        alertOnRead: true
      - path: /opt/billing/.env
        content: |
          PAYMENTS_KEY=not-a-real-key
        mode: "0640"
        owner: billing
        alertOnRead: true
  # Visitors get made-up answers. To give them, and you, the real files, read docs/security.md and add `fetch: {}`.
  internet: {}
  limits:
    commandTimeout: 90s
    sessionTimeout: 1h30m
    rejoinWindow: 2m
  evidence:
    size: 20Gi
    retention: 90d
