# On k3s, whose built-in balancer opens the port on every node.
apiVersion: skep.dev/v1alpha1
kind: Honeypot
metadata:
  name: k3s
spec:
  ssh:
    port: 2222  # 22 would take the place of the nodes' own sshd
  service:
    type: LoadBalancer
