# What the quickstart makes: SSH and MCP inside the cluster, where any first password gets in.
apiVersion: skep.dev/v1alpha1
kind: Honeypot
metadata:
  name: demo
spec:
  ssh:
    onePasswordPerSource: true
  mcp: {}
  sandbox:
    machine:
      cpus: 8
      memory: 32Gi
      services: [{name: nginx}]
    users:
      - {name: deploy, sudo: NoPassword}
    remember: 1h
