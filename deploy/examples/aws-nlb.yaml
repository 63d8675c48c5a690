# Behind a Network Load Balancer of the AWS Load Balancer Controller, which tells the source with PROXY v2.
apiVersion: skep.dev/v1alpha1
kind: Honeypot
metadata:
  name: nlb
spec:
  ssh:
    port: 22
  service:
    type: LoadBalancer
    loadBalancerClass: service.k8s.aws/nlb
    annotations:
      service.beta.kubernetes.io/aws-load-balancer-scheme: internet-facing
      service.beta.kubernetes.io/aws-load-balancer-nlb-target-type: ip
      service.beta.kubernetes.io/aws-load-balancer-proxy-protocol: "*"
      # Otherwise the header is held back until the client speaks, and some SSH clients wait for the server.
      service.beta.kubernetes.io/aws-load-balancer-target-group-attributes: proxy_protocol_v2.client_to_server.header_placement=on_first_ack
    proxyProtocolFrom: [10.0.0.0/24, 10.0.1.0/24]  # the balancer's subnets
  sandbox:
    # The policy agent of EKS always lets a pod reach its own node, so visitors reach whatever listens there.
    allowNodeAccess: true
    probeTargets: ["169.254.169.254:80"]  # instance metadata must be out of reach too
  evidence:
    storageClassName: gp3
