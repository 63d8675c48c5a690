# What the quickstart makes: SSH and MCP inside the cluster, where any password gets in.
apiVersion: skep.dev/v1alpha1
kind: Honeypot
metadata:
  name: demo
spec:
  ssh: {}
  mcp: {}
