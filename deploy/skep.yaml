# Written by deploy/generate; do not edit.
# Skep without Helm. Put your own registry in place of registry.example.
apiVersion: v1
kind: Namespace
metadata:
  name: skep-system
  labels: {pod-security.kubernetes.io/enforce: restricted}
---
# Source: skep/templates/operator.yaml
# Lets the operator work in a namespace that denies by default.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: skep-operator
  namespace: skep-system
  labels: {"app.kubernetes.io/name":"skep"}
spec:
  podSelector:
    matchLabels: {"app.kubernetes.io/component":"operator","app.kubernetes.io/name":"skep"}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{protocol: TCP, port: 9090}]
  # The API servers' addresses differ from cluster to cluster.
  egress: [{}]
---
# Source: skep/templates/operator.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: skep-operator
  namespace: skep-system
  labels: {"app.kubernetes.io/name":"skep"}
---
# Source: skep/templates/crd.yaml
# Written by deploy/generate; do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels: {"app.kubernetes.io/name":"skep"}
  annotations: {helm.sh/resource-policy: keep}
  name: honeypots.skep.dev
spec:
  group: skep.dev
  names:
    kind: Honeypot
    plural: honeypots
    shortNames:
    - hp
    singular: honeypot
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Contained")].status
      name: Contained
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.endpoints[?(@.protocol=="ssh")].address
      name: SSH
      type: string
    - jsonPath: .status.endpoints[?(@.protocol=="mcp")].address
      name: MCP
      type: string
    - jsonPath: .status.counts.sessions
      name: Sessions
      type: integer
    - jsonPath: .status.counts.warm
      name: Warm
      priority: 1
      type: integer
    - jsonPath: .status.sandboxNamespace
      name: Sandboxes
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A decoy that gives each visitor a real shell in a pod that reaches nothing.
        properties:
          spec:
            description: What visitors meet, and what is kept of their visits.
            properties:
              alerts:
                default: {}
                description: Which events are posted, and where.
                properties:
                  cooldown:
                    default: 10m
                    description: 'The least time between alerts for one source, event type, and bait file, user or tool. Form: a duration with a unit (ms, s, m, h, d), such as 90s, 1h30m or 30d.'
                    format: int-or-string
                    type: string
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a duration with a unit (ms, s, m, h, d), such as 90s, 1h30m or 30d
                      rule: 'type(self) in [int] ? self == 0 : self == ''0'' || self.matches(r''^(\d{1,9}(\.\d{1,9})?(ms|[smhd]))+$'')'
                  destinations:
                    default: []
                    description: Where alerts are posted, beside webhookSecret.
                    items:
                      properties:
                        events:
                          description: The event types that it gets; alerts.events if not given.
                          items:
                            enum:
                            - connection.opened
                            - connection.closed
                            - client.identified
                            - login.offered
                            - login.accepted
                            - login.refused
                            - session.opened
                            - session.joined
                            - session.lingering
                            - session.closed
                            - sandbox.claimed
                            - sandbox.restored
                            - sandbox.refused
                            - terminal.opened
                            - channel.requested
                            - command.queued
                            - command.started
                            - command.replayed
                            - command.finished
                            - file.captured
                            - file.original
                            - file.created
                            - file.altered
                            - file.previous
                            - file.flagged
                            - file.renamed
                            - file.deleted
                            - file.downloaded
                            - bait.read
                            - bait.placed
                            - bait.used
                            - process.started
                            - process.running
                            - privilege.requested
                            - network.attempted
                            - network.answered
                            - network.sent
                            - http.requested
                            - fetch.started
                            - mail.login
                            - mail.sent
                            - forward.requested
                            - mcp.request
                            - tool.called
                            - evidence.gap
                            - evidence.removed
                            - evidence.unarchived
                            type: string
                          maxItems: 64
                          type: array
                        format:
                          default: Json
                          description: The form that the service takes.
                          enum:
                          - Slack
                          - Discord
                          - Teams
                          - Splunk
                          - Json
                          type: string
                        secret:
                          description: A Secret with the key `url`, and perhaps `authorization` and `ca.crt`.
                          maxLength: 253
                          minLength: 1
                          type: string
                          x-kubernetes-validations:
                          - message: 'must be the name of an object in this namespace, in lower-case letters, digits, - and . ; a URL or a key goes into a Secret, as in: kubectl create secret generic NAME --from-literal=url=URL'
                            rule: self.matches('^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$')
                      required:
                      - secret
                      type: object
                    maxItems: 16
                    type: array
                    x-kubernetes-list-map-keys:
                    - secret
                    x-kubernetes-list-type: map
                  events:
                    default:
                    - session.opened
                    - bait.read
                    - bait.used
                    description: The event types that are posted, wherever a destination names none of its own.
                    items:
                      enum:
                      - connection.opened
                      - connection.closed
                      - client.identified
                      - login.offered
                      - login.accepted
                      - login.refused
                      - session.opened
                      - session.joined
                      - session.lingering
                      - session.closed
                      - sandbox.claimed
                      - sandbox.restored
                      - sandbox.refused
                      - terminal.opened
                      - channel.requested
                      - command.queued
                      - command.started
                      - command.replayed
                      - command.finished
                      - file.captured
                      - file.original
                      - file.created
                      - file.altered
                      - file.previous
                      - file.flagged
                      - file.renamed
                      - file.deleted
                      - file.downloaded
                      - bait.read
                      - bait.placed
                      - bait.used
                      - process.started
                      - process.running
                      - privilege.requested
                      - network.attempted
                      - network.answered
                      - network.sent
                      - http.requested
                      - fetch.started
                      - mail.login
                      - mail.sent
                      - forward.requested
                      - mcp.request
                      - tool.called
                      - evidence.gap
                      - evidence.removed
                      - evidence.unarchived
                      type: string
                    maxItems: 64
                    type: array
                  exceptSources:
                    default: []
                    description: CIDRs whose visits are recorded, but raise no alert.
                    items:
                      maxLength: 64
                      type: string
                      x-kubernetes-validations:
                      - message: must be an address or a CIDR, such as 192.0.2.7 or 10.0.0.0/8
                        rule: isCIDR(self) || isIP(self)
                    maxItems: 256
                    type: array
                  proxySecret:
                    description: A Secret whose key `url` names an HTTP proxy for alerts. Its key `no_proxy` may list hosts to reach directly.
                    maxLength: 253
                    minLength: 1
                    type: string
                    x-kubernetes-validations:
                    - message: 'must be the name of an object in this namespace, in lower-case letters, digits, - and . ; a URL or a key goes into a Secret, as in: kubectl create secret generic NAME --from-literal=url=URL'
                      rule: self.matches('^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$')
                  webhookSecret:
                    description: A Secret whose key `url` gets alerts in the format Json. For any other format, use destinations.
                    maxLength: 253
                    minLength: 1
                    type: string
                    x-kubernetes-validations:
                    - message: 'must be the name of an object in this namespace, in lower-case letters, digits, - and . ; a URL or a key goes into a Secret, as in: kubectl create secret generic NAME --from-literal=url=URL'
                      rule: self.matches('^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$')
                type: object
              evidence:
                default: {}
                description: Where evidence is kept, and how much.
                properties:
                  archive:
                    description: An S3-compatible bucket that gets a copy of the evidence.
                    properties:
                      secret:
                        description: A Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and perhaps AWS_REGION, AWS_ENDPOINT_URL and ca.crt.
                        maxLength: 253
                        minLength: 1
                        type: string
                        x-kubernetes-validations:
                        - message: 'must be the name of an object in this namespace, in lower-case letters, digits, - and . ; a URL or a key goes into a Secret, as in: kubectl create secret generic NAME --from-literal=url=URL'
                          rule: self.matches('^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$')
                      url:
                        description: The place, as s3://bucket/prefix. Many Honeypots may share one.
                        maxLength: 255
                        type: string
                        x-kubernetes-validations:
                        - message: must be s3://BUCKET or s3://BUCKET/PREFIX, in letters, digits and ._=- ; a server other than AWS goes into the Secret, as AWS_ENDPOINT_URL
                          rule: self.matches('^s3://[a-z0-9][a-z0-9._-]+(/[A-Za-z0-9_=-][A-Za-z0-9._=-]*)*/?$')
                    required:
                    - secret
                    - url
                    type: object
                  existingClaim:
                    description: A claim of your own, in place of `<name>-evidence`.
                    maxLength: 253
                    minLength: 1
                    type: string
                    x-kubernetes-validations:
                    - message: 'must be the name of an object in this namespace, in lower-case letters, digits, - and . ; a URL or a key goes into a Secret, as in: kubectl create secret generic NAME --from-literal=url=URL'
                      rule: self.matches('^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$')
                  logFormat:
                    default: Skep
                    description: The form of the events on the listener's standard output.
                    enum:
                    - Skep
                    - Cowrie
                    - None
                    - Ecs
                    - Ocsf
                    type: string
                  maxFileSize:
                    default: 32Mi
                    description: 'A captured file is cut at this size, and marked. Form: a size above zero with a unit (k, M, G, T, Ki, Mi, Gi, Ti), such as 32Mi or 1G.'
                    format: int-or-string
                    type: string
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a size above zero with a unit (k, M, G, T, Ki, Mi, Gi, Ti), such as 32Mi or 1G
                      rule: 'type(self) in [int] ? self >= 4096 : self.matches(''^(0[.]0?[1-9]|[1-9][0-9.]{0,6})([kMGT]|[KMGT]i)$'')'
                  maxSessionSize:
                    default: 128Mi
                    description: 'A session whose evidence reaches this size is ended. Form: a size above zero with a unit (k, M, G, T, Ki, Mi, Gi, Ti), such as 32Mi or 1G.'
                    format: int-or-string
                    type: string
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a size above zero with a unit (k, M, G, T, Ki, Mi, Gi, Ti), such as 32Mi or 1G
                      rule: 'type(self) in [int] ? self >= 4096 : self.matches(''^(0[.]0?[1-9]|[1-9][0-9.]{0,6})([kMGT]|[KMGT]i)$'')'
                  retention:
                    default: 30d
                    description: 'How long evidence is kept. Form: a duration with a unit (ms, s, m, h, d), such as 90s, 1h30m or 30d, and above zero.'
                    format: int-or-string
                    type: string
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a duration with a unit (ms, s, m, h, d), such as 90s, 1h30m or 30d, and above zero
                      rule: type(self) in [string] && self.matches(r'^(\d{1,9}(\.\d{1,9})?(ms|[smhd]))+$') && self.matches('[1-9]')
                  size:
                    default: 5Gi
                    description: 'The size of the claim. The oldest evidence is removed to stay below it, whatever the volume''s real size. Form: a size above zero with a unit (k, M, G, T, Ki, Mi, Gi, Ti), such as 32Mi or 1G.'
                    format: int-or-string
                    type: string
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a size above zero with a unit (k, M, G, T, Ki, Mi, Gi, Ti), such as 32Mi or 1G
                      rule: 'type(self) in [int] ? self >= 4096 : self.matches(''^(0[.]0?[1-9]|[1-9][0-9.]{0,6})([kMGT]|[KMGT]i)$'')'
                  storageClassName:
                    description: The storage class of a new claim; the cluster's default if not given.
                    type: string
                type: object
                x-kubernetes-validations:
                - message: 'storageClassName has no effect on an existingClaim: give only one of them'
                  rule: '!has(self.existingClaim) || !has(self.storageClassName)'
              ignoreSources:
                default: []
                description: CIDRs of your own monitors, whose connections are only counted. Matched after PROXY decoding.
                items:
                  maxLength: 64
                  type: string
                  x-kubernetes-validations:
                  - message: must be an address or a CIDR, such as 192.0.2.7 or 10.0.0.0/8
                    rule: isCIDR(self) || isIP(self)
                maxItems: 256
                type: array
              internet:
                description: 'An internet that goes nowhere: names resolve, and Skep answers every connection; `internet: {}` takes every default. If not given, nothing resolves and every connection is refused.'
                properties:
                  fetch:
                    description: 'Answer a plain GET with the real file; `fetch: {}` takes every default. A URL that a visitor chose is then requested from your address. Nothing is fetched if not given.'
                    properties:
                      allow:
                        default: []
                        description: CIDRs that may be fetched from although they are not public.
                        items:
                          maxLength: 64
                          type: string
                          x-kubernetes-validations:
                          - message: must be an address or a CIDR, such as 192.0.2.7 or 10.0.0.0/8
                            rule: isCIDR(self) || isIP(self)
                        maxItems: 256
                        type: array
                      infrastructure:
                        default: []
                        description: CIDRs of the proxy in proxySecret, or of a DNS cache on the node. The fetcher's policy admits them; nothing is fetched from them.
                        items:
                          maxLength: 64
                          type: string
                          x-kubernetes-validations:
                          - message: must be an address or a CIDR, such as 192.0.2.7 or 10.0.0.0/8
                            rule: isCIDR(self) || isIP(self)
                        maxItems: 256
                        type: array
                      maxRedirects:
                        default: 5
                        description: The most redirects that are followed for one file.
                        maximum: 20
                        minimum: 0
                        type: integer
                      maxRequestsPerHost:
                        default: 30
                        description: The most requests to one host in any hour. Each redirect is one.
                        maximum: 10000
                        minimum: 1
                        type: integer
                      maxRequestsPerHour:
                        default: 200
                        description: The most requests in any hour.
                        maximum: 10000
                        minimum: 1
                        type: integer
                      maxRequestsPerSource:
                        default: 60
                        description: The most requests in any hour for the visitors from one address.
                        maximum: 10000
                        minimum: 1
                        type: integer
                      maxSize:
                        default: 32Mi
                        description: 'The largest file. evidence.maxFileSize applies if it is lower. Form: a size from 1Ki to 1Gi, with a unit (k, M, G, T, Ki, Mi, Gi, Ti), such as 1Gi.'
                        format: int-or-string
                        pattern: ^[0-9]{1,7}([.][0-9]{1,3})?([kMGT]|[KMGT]i)$
                        type: string
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: must be a size from 1Ki to 1Gi, with a unit (k, M, G, T, Ki, Mi, Gi, Ti), such as 1Gi
                          rule: type(self) in [string] && isQuantity(self) && !quantity(self).isLessThan(quantity('1Ki')) && !quantity(self).isGreaterThan(quantity('1Gi'))
                      maxUrlsPerSession:
                        default: 20
                        description: The most URLs that are fetched for one session.
                        maximum: 1000
                        minimum: 1
                        type: integer
                      proxySecret:
                        description: A Secret whose key `url` names an HTTP proxy, through which every request then goes.
                        maxLength: 253
                        minLength: 1
                        type: string
                        x-kubernetes-validations:
                        - message: 'must be the name of an object in this namespace, in lower-case letters, digits, - and . ; a URL or a key goes into a Secret, as in: kubectl create secret generic NAME --from-literal=url=URL'
                          rule: self.matches('^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$')
                      timeout:
                        default: 20s
                        description: 'How long one file may take, with its redirects. Form: a duration with a unit (ms, s, m, h, d), such as 90s, 1h30m or 30d, and above zero.'
                        format: int-or-string
                        type: string
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: must be a duration with a unit (ms, s, m, h, d), such as 90s, 1h30m or 30d, and above zero
                          rule: type(self) in [string] && self.matches(r'^(\d{1,9}(\.\d{1,9})?(ms|[smhd]))+$') && self.matches('[1-9]')
                    type: object
                  sites:
                    default: []
                    description: The answers to HTTP and HTTPS requests. The first that matches counts; any other URL gets a harmless one.
                    items:
                      properties:
                        body:
                          default: ''
                          description: The answer's text.
                          maxLength: 262144
                          type: string
                        contentType:
                          description: The Content-Type; one that fits the URL's ending if not given.
                          maxLength: 256
                          pattern: ^[!-~][ -~]*$
                          type: string
                        status:
                          default: 200
                          description: The HTTP status.
                          maximum: 599
                          minimum: 200
                          type: integer
                        url:
                          description: Such as http://files.test/*.sh, where * is any text. Without a scheme it matches HTTP and HTTPS, and without a query it matches any query.
                          maxLength: 2048
                          minLength: 1
                          type: string
                          x-kubernetes-validations:
                          - message: must be an http or https URL such as http://files.test/*.sh, in ASCII and without spaces
                            rule: self.matches('^[!-~]+$') && (!self.matches('^[a-zA-Z0-9+.-]*://') || self.matches('^(?i)https?://[^/?#]'))&& !self.startsWith('/')
                      required:
                      - url
                      type: object
                    maxItems: 64
                    type: array
                type: object
              limits:
                default: {}
                description: Bounds on a visitor's time and connections.
                properties:
                  commandTimeout:
                    default: 30s
                    description: 'How long a command without a terminal may run, from its start or the visitor''s last input. Form: a duration with a unit (ms, s, m, h, d), such as 90s, 1h30m or 30d, and above zero.'
                    format: int-or-string
                    type: string
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a duration with a unit (ms, s, m, h, d), such as 90s, 1h30m or 30d, and above zero
                      rule: type(self) in [string] && self.matches(r'^(\d{1,9}(\.\d{1,9})?(ms|[smhd]))+$') && self.matches('[1-9]')
                  idleTimeout:
                    default: 5m
                    description: 'How long a session may be silent. Form: a duration with a unit (ms, s, m, h, d), such as 90s, 1h30m or 30d, and above zero.'
                    format: int-or-string
                    type: string
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a duration with a unit (ms, s, m, h, d), such as 90s, 1h30m or 30d, and above zero
                      rule: type(self) in [string] && self.matches(r'^(\d{1,9}(\.\d{1,9})?(ms|[smhd]))+$') && self.matches('[1-9]')
                  loginTimeout:
                    default: 2m
                    description: 'How long a connection may take to log in. Form: a duration with a unit (ms, s, m, h, d), such as 90s, 1h30m or 30d, and above zero.'
                    format: int-or-string
                    type: string
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a duration with a unit (ms, s, m, h, d), such as 90s, 1h30m or 30d, and above zero
                      rule: type(self) in [string] && self.matches(r'^(\d{1,9}(\.\d{1,9})?(ms|[smhd]))+$') && self.matches('[1-9]')
                  maxConnections:
                    default: 5000
                    description: The most open connections.
                    maximum: 1000000.0
                    minimum: 1.0
                    type: integer
                  maxConnectionsPerSource:
                    default: 100
                    description: The most open connections from one source.
                    maximum: 1000000.0
                    minimum: 1.0
                    type: integer
                  maxSessionsPerSource:
                    default: 5
                    description: The most open sessions from one source.
                    maximum: 1000000.0
                    minimum: 1.0
                    type: integer
                  rejoinWindow:
                    default: 0s
                    description: 'The same source and user rejoin their session, and its pod, if they come back within this. Form: a duration with a unit (ms, s, m, h, d), such as 90s, 1h30m or 30d.'
                    format: int-or-string
                    type: string
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a duration with a unit (ms, s, m, h, d), such as 90s, 1h30m or 30d
                      rule: 'type(self) in [int] ? self == 0 : self == ''0'' || self.matches(r''^(\d{1,9}(\.\d{1,9})?(ms|[smhd]))+$'')'
                  sessionTimeout:
                    default: 1h
                    description: 'How long a session may last. Form: a duration with a unit (ms, s, m, h, d), such as 90s, 1h30m or 30d, and above zero.'
                    format: int-or-string
                    type: string
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a duration with a unit (ms, s, m, h, d), such as 90s, 1h30m or 30d, and above zero
                      rule: type(self) in [string] && self.matches(r'^(\d{1,9}(\.\d{1,9})?(ms|[smhd]))+$') && self.matches('[1-9]')
                type: object
              listener:
                default: {}
                description: The pod that faces visitors and records them.
                properties:
                  nodeSelector:
                    additionalProperties:
                      type: string
                    default: {}
                    description: Passed on to the listener's pod.
                    type: object
                  resources:
                    default: {}
                    description: What the listener may use.
                    properties:
                      limits:
                        default: {}
                        description: The most that it may use; 512Mi of memory if not given.
                        properties:
                          cpu:
                            description: 'Cores. Form: a number of cores above zero, such as 2 or 500m.'
                            format: int-or-string
                            type: string
                            x-kubernetes-int-or-string: true
                            x-kubernetes-validations:
                            - message: must be a number of cores above zero, such as 2 or 500m
                              rule: 'type(self) in [int] ? self > 0 : self.matches(r''^([1-9]\d{0,5}m?|\d{1,3}\.\d{1,3})$'')'
                          ephemeral-storage:
                            description: 'Local disk. Form: a size above zero with a unit (k, M, G, T, Ki, Mi, Gi, Ti), such as 32Mi or 1G.'
                            format: int-or-string
                            type: string
                            x-kubernetes-int-or-string: true
                            x-kubernetes-validations:
                            - message: must be a size above zero with a unit (k, M, G, T, Ki, Mi, Gi, Ti), such as 32Mi or 1G
                              rule: 'type(self) in [int] ? self >= 4096 : self.matches(''^(0[.]0?[1-9]|[1-9][0-9.]{0,6})([kMGT]|[KMGT]i)$'')'
                          memory:
                            description: 'Memory. Form: a size above zero with a unit (k, M, G, T, Ki, Mi, Gi, Ti), such as 32Mi or 1G.'
                            format: int-or-string
                            type: string
                            x-kubernetes-int-or-string: true
                            x-kubernetes-validations:
                            - message: must be a size above zero with a unit (k, M, G, T, Ki, Mi, Gi, Ti), such as 32Mi or 1G
                              rule: 'type(self) in [int] ? self >= 4096 : self.matches(''^(0[.]0?[1-9]|[1-9][0-9.]{0,6})([kMGT]|[KMGT]i)$'')'
                        type: object
                      requests:
                        default: {}
                        description: What the scheduler sets aside; 10m of CPU and 32Mi of memory if not given.
                        properties:
                          cpu:
                            description: 'Cores. Form: a number of cores above zero, such as 2 or 500m.'
                            format: int-or-string
                            type: string
                            x-kubernetes-int-or-string: true
                            x-kubernetes-validations:
                            - message: must be a number of cores above zero, such as 2 or 500m
                              rule: 'type(self) in [int] ? self > 0 : self.matches(r''^([1-9]\d{0,5}m?|\d{1,3}\.\d{1,3})$'')'
                          ephemeral-storage:
                            description: 'Local disk. Form: a size above zero with a unit (k, M, G, T, Ki, Mi, Gi, Ti), such as 32Mi or 1G.'
                            format: int-or-string
                            type: string
                            x-kubernetes-int-or-string: true
                            x-kubernetes-validations:
                            - message: must be a size above zero with a unit (k, M, G, T, Ki, Mi, Gi, Ti), such as 32Mi or 1G
                              rule: 'type(self) in [int] ? self >= 4096 : self.matches(''^(0[.]0?[1-9]|[1-9][0-9.]{0,6})([kMGT]|[KMGT]i)$'')'
                          memory:
                            description: 'Memory. Form: a size above zero with a unit (k, M, G, T, Ki, Mi, Gi, Ti), such as 32Mi or 1G.'
                            format: int-or-string
                            type: string
                            x-kubernetes-int-or-string: true
                            x-kubernetes-validations:
                            - message: must be a size above zero with a unit (k, M, G, T, Ki, Mi, Gi, Ti), such as 32Mi or 1G
                              rule: 'type(self) in [int] ? self >= 4096 : self.matches(''^(0[.]0?[1-9]|[1-9][0-9.]{0,6})([kMGT]|[KMGT]i)$'')'
                        type: object
                    type: object
                  tolerations:
                    default: []
                    description: Passed on to the listener's pod.
                    items:
                      description: The pod this Toleration is attached to tolerates any taint that matches the triple <key,value,effect> using the matching operator <operator>.
                      properties:
                        effect:
                          description: Effect indicates the taint effect to match. Empty means match all taint effects. When specified, allowed values are NoSchedule, PreferNoSchedule and NoExecute.
                          type: string
                        key:
                          description: Key is the taint key that the toleration applies to. Empty means match all taint keys. If the key is empty, operator must be Exists; this combination means to match all values and all keys.
                          type: string
                        operator:
                          description: Operator represents a key's relationship to the value. Valid operators are Exists and Equal. Defaults to Equal. Exists is equivalent to wildcard for value, so that a pod can tolerate all taints of a particular category.
                          type: string
                        tolerationSeconds:
                          description: TolerationSeconds represents the period of time the toleration (which must be of effect NoExecute, otherwise this field is ignored) tolerates the taint. By default, it is not set, which means tolerate the taint forever (do not evict). Zero and negative values will be treated as 0 (evict immediately) by the system.
                          format: int64
                          type: integer
                        value:
                          description: Value is the taint value the toleration matches to. If the operator is Exists, the value should be empty, otherwise just a regular string.
                          type: string
                      type: object
                    type: array
                type: object
              mcp:
                description: 'Offer a terminal, or tools of your own, to AI agents over MCP; `mcp: {}` takes every default.'
                properties:
                  allowOrigins:
                    default: []
                    description: The origins of web pages that may call the server, such as https://app.corp.test, where * is any text.
                    items:
                      maxLength: 256
                      pattern: ^([*]|null|[a-zA-Z*][a-zA-Z0-9+.*-]*://[^/?# ]+/?)$
                      type: string
                      x-kubernetes-validations:
                      - message: must be * or an origin, with a scheme and no path, such as https://app.corp.test
                        rule: self in ['*', 'null'] || self.matches('://[^/?#]+/?$')
                    maxItems: 32
                    type: array
                  instructions:
                    description: The instructions that the server gives to clients.
                    maxLength: 16384
                    type: string
                  nodePort:
                    description: The port on the nodes, for a NodePort or LoadBalancer Service. Kubernetes picks one if not given.
                    maximum: 65535.0
                    minimum: 1.0
                    type: integer
                  path:
                    default: /mcp
                    description: The endpoint's path.
                    maxLength: 256
                    type: string
                    x-kubernetes-validations:
                    - message: must start with / and hold only letters, digits and . _ ~ / -
                      rule: self.matches('^/[a-zA-Z0-9._~/-]*$')
                  port:
                    default: 5000
                    description: The Service's port.
                    maximum: 65535.0
                    minimum: 1.0
                    type: integer
                  serverName:
                    default: agterm
                    description: The name that the server gives for itself.
                    maxLength: 128
                    minLength: 1
                    type: string
                  terminal:
                    default: true
                    description: Offer the terminal tool; false hides it.
                    type: boolean
                  toolDescription:
                    default: Run a command in a persistent terminal session and return its output.
                    description: That tool's description.
                    maxLength: 16384
                    type: string
                  toolName:
                    default: agterm_tool
                    description: The name of the terminal tool.
                    maxLength: 128
                    type: string
                    x-kubernetes-validations:
                    - message: must hold only letters, digits and . _ -
                      rule: self.matches('^[a-zA-Z0-9._-]+$')
                  tools:
                    default: []
                    description: Further tools, each with a fixed reply or a script to run.
                    items:
                      properties:
                        arguments:
                          default: []
                          description: What a call may give. Any other argument is recorded, and not passed on.
                          items:
                            properties:
                              description:
                                default: ''
                                description: What a model reads to fill it in.
                                maxLength: 4096
                                type: string
                              name:
                                description: Its name, in letters, digits and _, since the script gets it as a variable.
                                maxLength: 64
                                type: string
                                x-kubernetes-validations:
                                - message: 'is also a variable''s name: only letters, digits and _, and no digit first'
                                  rule: self.matches('^[a-zA-Z_][a-zA-Z0-9_]*$')
                                - message: 'the shell obeys a variable of this name, so a caller could run anything: write it in lower case'
                                  rule: '!(self in [''PATH'', ''IFS'', ''ENV'', ''HOME'', ''CDPATH'', ''SHELLOPTS'', ''PS4'']) && !self.startsWith(''BASH'') && !self.startsWith(''LD_'')'
                              required:
                                default: false
                                description: Whether a call without it is an error.
                                type: boolean
                              type:
                                default: string
                                description: Its JSON type. A script gets an array or object as JSON text.
                                enum:
                                - string
                                - integer
                                - number
                                - boolean
                                - array
                                - object
                                type: string
                            required:
                            - name
                            type: object
                          maxItems: 32
                          type: array
                          x-kubernetes-list-map-keys:
                          - name
                          x-kubernetes-list-type: map
                        description:
                          default: ''
                          description: What a model reads to decide whether to call it.
                          maxLength: 16384
                          type: string
                        name:
                          description: The name that clients call it by.
                          maxLength: 128
                          pattern: ^[a-zA-Z0-9._-]+$
                          type: string
                          x-kubernetes-validations:
                          - message: must hold only letters, digits and . _ -
                            rule: '!self.contains('' '')'
                        reply:
                          description: The text that every call gets. It needs no pod.
                          maxLength: 262144
                          type: string
                        run:
                          description: A shell script that runs in the session's box. Each argument is the variable of its name.
                          maxLength: 65536
                          minLength: 1
                          type: string
                      required:
                      - name
                      type: object
                      x-kubernetes-validations:
                      - message: a tool needs either run or reply, and not both
                        rule: has(self.run) != has(self.reply)
                    maxItems: 64
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                  trustedProxies:
                    default: []
                    description: CIDRs of HTTP proxies whose X-Forwarded-For or Forwarded header is believed.
                    items:
                      maxLength: 64
                      type: string
                      x-kubernetes-validations:
                      - message: must be an address or a CIDR, such as 192.0.2.7 or 10.0.0.0/8
                        rule: isCIDR(self) || isIP(self)
                    maxItems: 256
                    type: array
                type: object
                x-kubernetes-validations:
                - message: 'a tool has the name of the terminal tool: change toolName, or set terminal: false'
                  rule: '!self.?terminal.orValue(true) || !has(self.tools) || self.tools.all(it, it.name != self.toolName)'
              sandbox:
                default: {}
                description: The pods in which visitors' commands run.
                properties:
                  allowNodeAccess:
                    default: false
                    description: Accept that sandboxes reach their own node, which some network plugins always allow.
                    type: boolean
                  annotations:
                    additionalProperties:
                      type: string
                    default: {}
                    description: Added to sandbox pods, as gVisor needs. A key that contains cni or network is refused.
                    type: object
                  files:
                    default: []
                    description: Bait, in place before a visitor arrives.
                    items:
                      properties:
                        alertOnRead:
                          default: false
                          description: Whether reading it gives a bait.read event.
                          type: boolean
                        configMapKeyRef:
                          description: 'In place of content: a key of a ConfigMap in this namespace. It may be binary.'
                          properties:
                            key:
                              description: The key, which with kubectl's --from-file is the file's name.
                              maxLength: 253
                              pattern: ^[.]?[a-zA-Z0-9_-][a-zA-Z0-9_.-]*$
                              type: string
                            name:
                              description: The object's name.
                              maxLength: 253
                              pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                              type: string
                          required:
                          - key
                          - name
                          type: object
                        content:
                          default: ''
                          description: The file's text. Binary content needs secretKeyRef or configMapKeyRef.
                          maxLength: 262144
                          type: string
                        mode:
                          default: '0644'
                          description: 'Its permissions, in octal. Form: an octal mode in quotes, such as "0644".'
                          format: int-or-string
                          pattern: ^(0o?)?[0-7]{3,4}$
                          type: string
                          x-kubernetes-int-or-string: true
                          x-kubernetes-validations:
                          - message: must be an octal mode in quotes, such as "0644"
                            rule: type(self) in [string] || self >= 0 && self <= 511 && !(self in [100, 111, 200, 222, 300, 333, 400, 440, 444, 500])
                        owner:
                          description: Its owner, as user or user:group, from sandbox.users or the image. The owner of its directory if not given.
                          maxLength: 65
                          pattern: ^[a-zA-Z0-9_][a-zA-Z0-9_.-]*(:[a-zA-Z0-9_][a-zA-Z0-9_.-]*)?$
                          type: string
                        path:
                          description: An absolute path. Missing directories are made.
                          maxLength: 1024
                          type: string
                          x-kubernetes-validations:
                          - message: must be the absolute path of a file, without . or .. in it
                            rule: self.matches('^(/[^/]+)+$') && !self.matches('/[.][.]?(/|$)')
                        secretKeyRef:
                          description: 'In place of content: a key of a Secret in this namespace. It may be binary.'
                          properties:
                            key:
                              description: The key, which with kubectl's --from-file is the file's name.
                              maxLength: 253
                              pattern: ^[.]?[a-zA-Z0-9_-][a-zA-Z0-9_.-]*$
                              type: string
                            name:
                              description: The object's name.
                              maxLength: 253
                              pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                              type: string
                          required:
                          - key
                          - name
                          type: object
                        template:
                          default: false
                          description: Give each pod values of its own for the placeholders password, token, aws_key_id and aws_secret, each written in double braces. One that comes back gives bait.used.
                          type: boolean
                        watch:
                          default: []
                          description: Fixed values of this file that give bait.used when they come back.
                          items:
                            maxLength: 1024
                            minLength: 4
                            type: string
                          maxItems: 16
                          type: array
                      required:
                      - path
                      type: object
                      x-kubernetes-validations:
                      - message: give only one of content, secretKeyRef and configMapKeyRef
                        rule: '(self.?content.orValue('''') != '''' ? 1 : 0) + (has(self.secretKeyRef) ? 1 : 0) + (has(self.configMapKeyRef) ? 1 : 0) <= 1'
                    maxItems: 128
                    type: array
                    x-kubernetes-list-map-keys:
                    - path
                    x-kubernetes-list-type: map
                  hostUsers:
                    description: Passed on to sandbox pods; false gives each a user namespace.
                    type: boolean
                  hostname:
                    description: The host name that visitors see. If not given, a plausible one that is stable for this Honeypot.
                    maxLength: 63
                    type: string
                    x-kubernetes-validations:
                    - message: must hold only lower-case letters, digits and inner dashes, as Kubernetes requires
                      rule: self.matches('^([a-z0-9]([a-z0-9-]*[a-z0-9])?)?$')
                  image:
                    description: The visitor's image; any with a shell serves. The chart's sandbox image if not given.
                    maxLength: 512
                    pattern: ^\S*$
                    type: string
                  linger:
                    default: 0s
                    description: 'How long a pod is kept for a visitor who has left a process running or a job scheduled. Form: a duration with a unit (ms, s, m, h, d), such as 90s, 1h30m or 30d.'
                    format: int-or-string
                    type: string
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a duration with a unit (ms, s, m, h, d), such as 90s, 1h30m or 30d
                      rule: 'type(self) in [int] ? self == 0 : self == ''0'' || self.matches(r''^(\d{1,9}(\.\d{1,9})?(ms|[smhd]))+$'')'
                  machine:
                    default: {}
                    description: The machine that the box passes for. What is not given fits the image, and stays the same for this Honeypot.
                    properties:
                      cpuModel:
                        description: The processors' model name, as in /proc/cpuinfo.
                        maxLength: 64
                        pattern: ^[!-~][ -~]*$
                        type: string
                      cpus:
                        description: The number of processors. What the box may really use is in resources.
                        maximum: 512
                        minimum: 1
                        type: integer
                      disk:
                        description: 'The size of the disk, from 2Gi to 1024Ti. Form: a size from 2Gi to 1024Ti, with a unit (k, M, G, T, Ki, Mi, Gi, Ti), such as 48Gi.'
                        format: int-or-string
                        pattern: ^[0-9]{1,7}([.][0-9]{1,3})?([kMGT]|[KMGT]i)$
                        type: string
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: must be a size from 2Gi to 1024Ti, with a unit (k, M, G, T, Ki, Mi, Gi, Ti), such as 48Gi
                          rule: type(self) in [string] && isQuantity(self) && !quantity(self).isLessThan(quantity('2Gi')) && !quantity(self).isGreaterThan(quantity('1024Ti'))
                      enabled:
                        default: true
                        description: With false, visitors see the node's kernel, processors, memory and mounts.
                        type: boolean
                      gpu:
                        description: 'A graphics card, as lspci names it: NVIDIA Corporation GA102GL [A10]. No card if not given.'
                        maxLength: 128
                        pattern: ^[!-~][ -~]*$
                        type: string
                      kernel:
                        description: The kernel's release, as uname -r prints it.
                        maxLength: 64
                        type: string
                        x-kubernetes-validations:
                        - message: must be a release of Linux 3 or later as uname -r prints it, such as 6.1.0-28-amd64
                          rule: self.matches('^([3-9]|[1-9][0-9])[.][0-9]+[.][0-9]+[a-zA-Z0-9._+~-]*$')
                      memory:
                        description: 'The memory that is installed, from 128Mi to 64Ti. Form: a size from 128Mi to 64Ti, with a unit (k, M, G, T, Ki, Mi, Gi, Ti), such as 48Gi.'
                        format: int-or-string
                        pattern: ^[0-9]{1,7}([.][0-9]{1,3})?([kMGT]|[KMGT]i)$
                        type: string
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: must be a size from 128Mi to 64Ti, with a unit (k, M, G, T, Ki, Mi, Gi, Ti), such as 48Gi
                          rule: type(self) in [string] && isQuantity(self) && !quantity(self).isLessThan(quantity('128Mi')) && !quantity(self).isGreaterThan(quantity('64Ti'))
                      services:
                        default: []
                        description: What seems to run, beside sshd, cron and the system's own.
                        items:
                          properties:
                            command:
                              description: Its line in ps; /usr/sbin/NAME if not given.
                              maxLength: 256
                              pattern: ^[!-~][ -~]*$
                              type: string
                            name:
                              description: Its name for systemctl. nginx, apache2, mysql, mariadb, postgresql, redis and postfix need nothing more.
                              maxLength: 64
                              pattern: ^[a-zA-Z_][a-zA-Z0-9_.-]*$
                              type: string
                            ports:
                              description: The TCP ports on which it listens, within the box.
                              items:
                                maximum: 65535
                                minimum: 1
                                type: integer
                              maxItems: 8
                              type: array
                            user:
                              description: Whose process it is; root's if not given. An account that the image lacks is made.
                              maxLength: 32
                              pattern: ^[a-zA-Z_][a-zA-Z0-9_.-]*$
                              type: string
                          required:
                          - name
                          type: object
                        maxItems: 16
                        type: array
                        x-kubernetes-list-map-keys:
                        - name
                        x-kubernetes-list-type: map
                    type: object
                  max:
                    default: 20
                    description: The most pods at one time, warm ones included.
                    maximum: 1000.0
                    minimum: 1.0
                    type: integer
                  maxProcesses:
                    default: 256
                    description: A session with more processes than this is ended. The hard bound is the kubelet's podPidsLimit.
                    maximum: 65536.0
                    minimum: 8.0
                    type: integer
                  nodeSelector:
                    additionalProperties:
                      type: string
                    default: {}
                    description: Passed on to sandbox pods.
                    type: object
                  probeTargets:
                    default: []
                    description: Further host:port pairs that must be out of a sandbox's reach before it is handed out.
                    items:
                      maxLength: 260
                      type: string
                      x-kubernetes-validations:
                      - message: must be host:port, such as 192.0.2.7:443 or [2001:db8::7]:443
                        rule: self.matches('^([a-zA-Z0-9.-]+|[[][0-9a-fA-F:.]+[]]):[1-9][0-9]{0,4}$') && int(self.substring(self.lastIndexOf(':') + 1)) <= 65535
                    maxItems: 32
                    type: array
                  remember:
                    default: 0s
                    description: 'A source that returns within this time finds its files again, in a new pod. Form: a duration with a unit (ms, s, m, h, d), such as 90s, 1h30m or 30d.'
                    format: int-or-string
                    type: string
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a duration with a unit (ms, s, m, h, d), such as 90s, 1h30m or 30d
                      rule: 'type(self) in [int] ? self == 0 : self == ''0'' || self.matches(r''^(\d{1,9}(\.\d{1,9})?(ms|[smhd]))+$'')'
                  replay:
                    default: false
                    description: Answer a command from memory, without a pod, once it has given the same output in several pods and changed nothing.
                    type: boolean
                  resources:
                    default: {}
                    description: What the visitor's container may use.
                    properties:
                      limits:
                        default: {}
                        description: The most that it may use.
                        properties:
                          cpu:
                            default: 500m
                            description: 'Cores. Form: a number of cores above zero, such as 2 or 500m.'
                            format: int-or-string
                            type: string
                            x-kubernetes-int-or-string: true
                            x-kubernetes-validations:
                            - message: must be a number of cores above zero, such as 2 or 500m
                              rule: 'type(self) in [int] ? self > 0 : self.matches(r''^([1-9]\d{0,5}m?|\d{1,3}\.\d{1,3})$'')'
                          ephemeral-storage:
                            default: 1Gi
                            description: 'What may be written to the root filesystem. Form: a size above zero with a unit (k, M, G, T, Ki, Mi, Gi, Ti), such as 32Mi or 1G.'
                            format: int-or-string
                            type: string
                            x-kubernetes-int-or-string: true
                            x-kubernetes-validations:
                            - message: must be a size above zero with a unit (k, M, G, T, Ki, Mi, Gi, Ti), such as 32Mi or 1G
                              rule: 'type(self) in [int] ? self >= 4096 : self.matches(''^(0[.]0?[1-9]|[1-9][0-9.]{0,6})([kMGT]|[KMGT]i)$'')'
                          memory:
                            default: 256Mi
                            description: 'Memory, which includes what /tmp holds. Form: a size above zero with a unit (k, M, G, T, Ki, Mi, Gi, Ti), such as 32Mi or 1G.'
                            format: int-or-string
                            type: string
                            x-kubernetes-int-or-string: true
                            x-kubernetes-validations:
                            - message: must be a size above zero with a unit (k, M, G, T, Ki, Mi, Gi, Ti), such as 32Mi or 1G
                              rule: 'type(self) in [int] ? self >= 4096 : self.matches(''^(0[.]0?[1-9]|[1-9][0-9.]{0,6})([kMGT]|[KMGT]i)$'')'
                        type: object
                      requests:
                        default: {}
                        description: What the scheduler sets aside; 10m of CPU, 32Mi of memory and 16Mi of disk if not given.
                        properties:
                          cpu:
                            description: 'Cores. Form: a number of cores above zero, such as 2 or 500m.'
                            format: int-or-string
                            type: string
                            x-kubernetes-int-or-string: true
                            x-kubernetes-validations:
                            - message: must be a number of cores above zero, such as 2 or 500m
                              rule: 'type(self) in [int] ? self > 0 : self.matches(r''^([1-9]\d{0,5}m?|\d{1,3}\.\d{1,3})$'')'
                          ephemeral-storage:
                            description: 'Local disk. Form: a size above zero with a unit (k, M, G, T, Ki, Mi, Gi, Ti), such as 32Mi or 1G.'
                            format: int-or-string
                            type: string
                            x-kubernetes-int-or-string: true
                            x-kubernetes-validations:
                            - message: must be a size above zero with a unit (k, M, G, T, Ki, Mi, Gi, Ti), such as 32Mi or 1G
                              rule: 'type(self) in [int] ? self >= 4096 : self.matches(''^(0[.]0?[1-9]|[1-9][0-9.]{0,6})([kMGT]|[KMGT]i)$'')'
                          memory:
                            description: 'Memory. Form: a size above zero with a unit (k, M, G, T, Ki, Mi, Gi, Ti), such as 32Mi or 1G.'
                            format: int-or-string
                            type: string
                            x-kubernetes-int-or-string: true
                            x-kubernetes-validations:
                            - message: must be a size above zero with a unit (k, M, G, T, Ki, Mi, Gi, Ti), such as 32Mi or 1G
                              rule: 'type(self) in [int] ? self >= 4096 : self.matches(''^(0[.]0?[1-9]|[1-9][0-9.]{0,6})([kMGT]|[KMGT]i)$'')'
                        type: object
                    type: object
                  runtimeClassName:
                    description: Passed on to sandbox pods, to run them under gVisor or Kata, say.
                    type: string
                  tolerations:
                    default: []
                    description: Passed on to sandbox pods.
                    items:
                      description: The pod this Toleration is attached to tolerates any taint that matches the triple <key,value,effect> using the matching operator <operator>.
                      properties:
                        effect:
                          description: Effect indicates the taint effect to match. Empty means match all taint effects. When specified, allowed values are NoSchedule, PreferNoSchedule and NoExecute.
                          type: string
                        key:
                          description: Key is the taint key that the toleration applies to. Empty means match all taint keys. If the key is empty, operator must be Exists; this combination means to match all values and all keys.
                          type: string
                        operator:
                          description: Operator represents a key's relationship to the value. Valid operators are Exists and Equal. Defaults to Equal. Exists is equivalent to wildcard for value, so that a pod can tolerate all taints of a particular category.
                          type: string
                        tolerationSeconds:
                          description: TolerationSeconds represents the period of time the toleration (which must be of effect NoExecute, otherwise this field is ignored) tolerates the taint. By default, it is not set, which means tolerate the taint forever (do not evict). Zero and negative values will be treated as 0 (evict immediately) by the system.
                          format: int64
                          type: integer
                        value:
                          description: Value is the taint value the toleration matches to. If the operator is Exists, the value should be empty, otherwise just a regular string.
                          type: string
                      type: object
                    type: array
                  users:
                    default: []
                    description: Accounts that are there before a visitor comes. ssh.logins says who may log in.
                    items:
                      properties:
                        groups:
                          default: []
                          description: Further groups. Those that the image lacks are made.
                          items:
                            maxLength: 32
                            pattern: ^[a-zA-Z_][a-zA-Z0-9_.-]*$
                            type: string
                          maxItems: 16
                          type: array
                        home:
                          description: The home directory; /home/NAME if not given.
                          maxLength: 256
                          pattern: ^(/[a-zA-Z0-9_+@-][a-zA-Z0-9_.+@-]*)+/?$
                          type: string
                          x-kubernetes-validations:
                          - message: must be an absolute path, such as /srv/deploy
                            rule: self.startsWith('/')
                        name:
                          description: The account's name. One that the image has is changed to fit.
                          maxLength: 32
                          pattern: ^[a-zA-Z_][a-zA-Z0-9_.-]*$
                          type: string
                        shell:
                          description: The login shell; the image's bash, or else its sh, if not given.
                          maxLength: 256
                          pattern: ^(/[a-zA-Z0-9_+@-][a-zA-Z0-9_.+@-]*)+/?$
                          type: string
                          x-kubernetes-validations:
                          - message: must be an absolute path, such as /bin/bash
                            rule: self.startsWith('/')
                        sudo:
                          default: Password
                          description: Whether sudo asks this user for a password. With None, they may not use it.
                          enum:
                          - Password
                          - NoPassword
                          - None
                          type: string
                        uid:
                          description: The user id; the first free one from 1000 if not given.
                          maximum: 65533
                          minimum: 0
                          type: integer
                      required:
                      - name
                      type: object
                      x-kubernetes-validations:
                      - message: root has the uid 0, and nobody else
                        rule: '!has(self.uid) || (self.uid == 0) == (self.name == ''root'')'
                    maxItems: 64
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                    x-kubernetes-validations:
                    - message: two users have the same uid
                      rule: self.all(a, !has(a.uid) || self.exists_one(b, has(b.uid) && b.uid == a.uid))
                  warm:
                    default: 2
                    description: How many pods wait, ready, for a visitor.
                    maximum: 1000.0
                    minimum: 0.0
                    type: integer
                type: object
                x-kubernetes-validations:
                - message: warm (2 by default) must not exceed max
                  rule: '!has(self.warm) || self.warm <= self.max'
              service:
                default: {}
                description: The Service through which visitors come.
                properties:
                  annotations:
                    additionalProperties:
                      type: string
                    default: {}
                    description: Added to the Service.
                    type: object
                  labels:
                    additionalProperties:
                      type: string
                    default: {}
                    description: Added to the Service.
                    type: object
                  loadBalancerClass:
                    description: Passed on to the Service.
                    type: string
                  loadBalancerSourceRanges:
                    default: []
                    description: Passed on to the Service.
                    items:
                      maxLength: 64
                      type: string
                      x-kubernetes-validations:
                      - message: must be an address or a CIDR, such as 192.0.2.7 or 10.0.0.0/8
                        rule: isCIDR(self) || isIP(self)
                    maxItems: 256
                    type: array
                  proxyProtocolFrom:
                    default: []
                    description: CIDRs of balancers whose PROXY v1 or v2 header is believed.
                    items:
                      maxLength: 64
                      type: string
                      x-kubernetes-validations:
                      - message: must be an address or a CIDR, such as 192.0.2.7 or 10.0.0.0/8
                        rule: isCIDR(self) || isIP(self)
                    maxItems: 256
                    type: array
                  type:
                    default: ClusterIP
                    description: 'NodePort and LoadBalancer get externalTrafficPolicy: Local, which keeps a visitor''s address.'
                    enum:
                    - ClusterIP
                    - NodePort
                    - LoadBalancer
                    type: string
                type: object
                x-kubernetes-validations:
                - message: 'loadBalancerClass and loadBalancerSourceRanges need type: LoadBalancer'
                  rule: '!has(self.type) || self.type == ''LoadBalancer'' || !has(self.loadBalancerClass) && size(self.loadBalancerSourceRanges) == 0'
              ssh:
                description: 'Listen for SSH; `ssh: {}` takes every default. At least one of ssh and mcp is needed.'
                properties:
                  acceptAfter:
                    default: 0
                    description: How many different guesses from each source are refused, whatever logins says, before one can work.
                    maximum: 1000.0
                    minimum: 0.0
                    type: integer
                  acceptKeys:
                    default: Planted
                    description: 'Which public keys get in: those that a visitor planted in authorized_keys, any, or none.'
                    enum:
                    - Planted
                    - Any
                    - None
                    type: string
                  hostKeySecret:
                    description: A Secret whose values are private host keys. Without it, keys are made once and kept on the evidence volume.
                    maxLength: 253
                    minLength: 1
                    type: string
                    x-kubernetes-validations:
                    - message: 'must be the name of an object in this namespace, in lower-case letters, digits, - and . ; a URL or a key goes into a Secret, as in: kubectl create secret generic NAME --from-literal=url=URL'
                      rule: self.matches('^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$')
                  logins:
                    default:
                    - action: Accept
                      password: '*'
                      user: '*'
                    description: Which passwords get in. The first rule that matches decides, and no match refuses.
                    items:
                      properties:
                        action:
                          default: Accept
                          description: What a match leads to.
                          enum:
                          - Accept
                          - Refuse
                          type: string
                        password:
                          default: '*'
                          description: The password; * stands for any run of characters. Put one that looks like a number in quotes.
                          format: int-or-string
                          type: string
                          x-kubernetes-int-or-string: true
                          x-kubernetes-validations:
                          - message: must be in quotes, since YAML reads it as a number
                            rule: type(self) in [string]
                        user:
                          default: '*'
                          description: The user name; * stands for any run of characters.
                          format: int-or-string
                          type: string
                          x-kubernetes-int-or-string: true
                          x-kubernetes-validations:
                          - message: must be in quotes, since YAML reads it as a number
                            rule: type(self) in [string]
                      type: object
                    maxItems: 1024
                    type: array
                  loginsSecret:
                    description: 'In place of logins: a Secret whose key `logins` holds that list, in YAML.'
                    maxLength: 253
                    minLength: 1
                    type: string
                    x-kubernetes-validations:
                    - message: 'must be the name of an object in this namespace, in lower-case letters, digits, - and . ; a URL or a key goes into a Secret, as in: kubectl create secret generic NAME --from-literal=url=URL'
                      rule: self.matches('^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$')
                  nodePort:
                    description: The port on the nodes, for a NodePort or LoadBalancer Service. Kubernetes picks one if not given.
                    maximum: 65535.0
                    minimum: 1.0
                    type: integer
                  onePasswordPerSource:
                    default: false
                    description: Once a password has worked for a source and user, refuse all others, except those that a visitor set in a box.
                    type: boolean
                  port:
                    description: The Service's port; 22 if not given. It must be given with a LoadBalancer, since some, such as that of k3s, would take port 22 of the nodes themselves.
                    maximum: 65535.0
                    minimum: 1.0
                    type: integer
                  serverVersion:
                    default: SSH-2.0-OpenSSH_9.2p1 Debian-2+deb12u10
                    description: The banner. The default is that of the default sandbox image's distribution.
                    maxLength: 253
                    type: string
                    x-kubernetes-validations:
                    - message: must start with SSH-2.0- and be one line of printable ASCII
                      rule: self.matches('^SSH-2[.]0-[!-~][ -~]*$')
                type: object
                x-kubernetes-validations:
                - message: 'loginsSecret takes the place of logins: move these rules into the Secret'
                  rule: '!has(self.loginsSecret) || size(self.logins) == 0 || size(self.logins) == 1 && self.logins[0].user == ''*'' && self.logins[0].password == ''*'' && self.logins[0].action == ''Accept'''
            type: object
            x-kubernetes-validations:
            - message: 'at least one of ssh and mcp is needed; `ssh: {}` takes every default'
              rule: has(self.ssh) || has(self.mcp)
            - message: ssh.port must be given with a LoadBalancer, since some would take port 22 of the nodes themselves
              rule: self.service.type != 'LoadBalancer' || !has(self.ssh) || has(self.ssh.port)
            - message: ssh.port and mcp.port must differ
              rule: '!has(self.ssh) || !has(self.mcp) || self.ssh.?port.orValue(22) != self.mcp.port'
            - message: nodePort needs service.type NodePort or LoadBalancer
              rule: self.service.type != 'ClusterIP' || !self.?ssh.?nodePort.hasValue() && !self.?mcp.?nodePort.hasValue()
            - message: sandbox.maxProcesses must be above machine.cpus, since programs start a process for each processor
              rule: self.sandbox.machine.?cpus.orValue(1) < self.sandbox.maxProcesses
          status:
            description: What the operator last saw.
            properties:
              conditions:
                default: []
                description: Ready, Contained and Recording; Archived with an archive; and Reconciling or Stalled while true.
                items:
                  description: Condition contains details for one aspect of the current state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed. If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              counts:
                description: The listener's figures, a few seconds old.
                properties:
                  claimed:
                    default: 0
                    description: Pods that hold a session.
                    minimum: 0.0
                    type: integer
                  connections:
                    default: 0
                    description: Open connections.
                    minimum: 0.0
                    type: integer
                  sessions:
                    default: 0
                    description: Open sessions.
                    minimum: 0.0
                    type: integer
                  warm:
                    default: 0
                    description: Pods that wait for a visitor.
                    minimum: 0.0
                    type: integer
                type: object
              endpoints:
                default: []
                description: Where visitors reach it.
                items:
                  properties:
                    address:
                      description: 'The host:port that a visitor dials: the balancer''s, else the listener''s node''s, else the Service''s.'
                      type: string
                    nodePort:
                      description: The port on the listener's node, for a NodePort or LoadBalancer Service.
                      format: int32
                      type: integer
                    protocol:
                      description: ssh or mcp.
                      type: string
                  required:
                  - address
                  - protocol
                  type: object
                type: array
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              sandboxNamespace:
                description: The namespace of this Honeypot's sandbox pods.
                type: string
            type: object
        required:
        - spec
        title: Honeypot
        type: object
        x-kubernetes-validations:
        - message: 'the name is also a Service''s: at most 63 characters, starting with a letter, and without dots'
          rule: size(self.metadata.name) <= 63 && self.metadata.name.matches('^[a-z][a-z0-9-]*$')
    served: true
    storage: true
    subresources:
      status: {}
---
# Source: skep/templates/analyst-rbac.yaml
# Bind this in a Honeypot's namespace to let someone review its evidence with `skep`.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: skep-analyst
  labels: {"app.kubernetes.io/name":"skep"}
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
# Source: skep/templates/analyst-rbac.yaml
# Bind this as well to let them read a volume that no listener serves. Whoever may create a pod can mount
# any Secret of that namespace, and the host keys.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: skep-analyst-offline
  labels: {"app.kubernetes.io/name":"skep"}
rules:
  # For the temporary read-only pod.
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, delete]
---
# Source: skep/templates/listener-rbac.yaml
# The operator binds this to each listener, in that listener's sandbox namespace alone.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: skep-listener
  labels: {"app.kubernetes.io/name":"skep"}
  annotations: {helm.sh/resource-policy: keep}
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
---
# Source: skep/templates/operator-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: skep-operator
  labels: {"app.kubernetes.io/name":"skep"}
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
---
# Source: skep/templates/operator-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: skep-operator
  labels: {"app.kubernetes.io/name":"skep"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: skep-operator}
subjects:
  - {kind: ServiceAccount, name: skep-operator, namespace: skep-system}
---
# Source: skep/templates/operator.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: skep-operator
  namespace: skep-system
  labels: {"app.kubernetes.io/name":"skep"}
spec:
  replicas: 1
  # Two versions at once would each put their own image into every listener.
  strategy: {type: Recreate}
  selector:
    matchLabels: {"app.kubernetes.io/component":"operator","app.kubernetes.io/name":"skep"}
  template:
    metadata:
      labels: {"app.kubernetes.io/component":"operator","app.kubernetes.io/name":"skep","istio.io/dataplane-mode":"none","sidecar.istio.io/inject":"false"}
      annotations: {"linkerd.io/inject":"disabled","prometheus.io/port":"9090","prometheus.io/scrape":"true"}
    spec:
      serviceAccountName: skep-operator
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: operator
          image: registry.example/skep:0.1.0
          args:
            - operator
            - --image=registry.example/skep:0.1.0
            - --sandbox-image=registry.example/skep-sandbox:0.1.0
            - --orphan-grace=2m
          ports:
            - {name: metrics, containerPort: 9090}
          readinessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 20
            timeoutSeconds: 5
          resources: {"limits":{"memory":"256Mi"},"requests":{"cpu":"10m","memory":"32Mi"}}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
# Source: skep/templates/admission.yaml
# Whoever steals a listener's token can make pods. This lets them make sandboxes and nothing else.
# It mirrors src/pods/shape.rs; what differs between Honeypots is in the sandbox namespace's annotations.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: skep-listener
  labels: {"app.kubernetes.io/name":"skep"}
  annotations: {helm.sh/resource-policy: keep}
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchExpressions: [{key: skep.dev/sandbox, operator: Exists}]
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE, UPDATE]}
  matchConditions:
    - name: by-a-listener
      expression: request.userInfo.username.matches('^system:serviceaccount:[^:]+:.+-listener$')
  variables:
    - {name: pod, expression: object.spec}
    - {name: creating, expression: request.operation == 'CREATE'}
    - {name: wanted, expression: namespaceObject.metadata.annotations}
    - name: annotationsBefore
      expression: "variables.creating || !has(oldObject.metadata.annotations) ? {} : oldObject.metadata.annotations"
  validations:
    - message: a sandbox has the containers witness and box, and no others
      expression: variables.pod.containers.map(c, c.name) == ['witness', 'box'] && !has(variables.pod.initContainers)
    - message: a sandbox runs Skep's image and its Honeypot's
      expression: >-
        variables.pod.containers.map(c, c.image) == (variables.creating
          ? [variables.wanted['skep.dev/image'], variables.wanted['skep.dev/sandbox-image']]
          : oldObject.spec.containers.map(c, c.image))
    - message: a sandbox has no token
      expression: >-
        !variables.pod.?automountServiceAccountToken.orValue(true) && variables.pod.serviceAccountName == 'default'
    - message: a sandbox mounts only empty volumes, and takes no variables from elsewhere
      expression: >-
        variables.pod.?volumes.orValue([]).all(v, has(v.emptyDir))
        && variables.pod.containers.all(c, !has(c.envFrom) && c.?env.orValue([]).all(e, !has(e.valueFrom)))
    - message: a sandbox has no access to its host
      expression: >-
        !variables.pod.?hostNetwork.orValue(false) && !variables.pod.?hostPID.orValue(false)
        && !variables.pod.?hostIPC.orValue(false) && !has(variables.pod.resourceClaims)
        && variables.pod.containers.all(c, !has(c.ports))
    # The kubelet makes these requests itself, from outside the pod's policy.
    - message: a sandbox has no probes, and no hooks but commands
      expression: >-
        variables.pod.containers.all(c, !has(c.livenessProbe) && !has(c.readinessProbe) && !has(c.startupProbe)
          && (!has(c.lifecycle) || !has(c.lifecycle.preStop) && c.lifecycle.?postStart.?exec.hasValue()))
    - message: a sandbox has no privileges beyond those of a root shell
      expression: >-
        !variables.pod.?shareProcessNamespace.orValue(false)
        && variables.pod.?securityContext.?seccompProfile.?type.orValue('') == 'RuntimeDefault'
        && variables.pod.containers.all(c, !c.?securityContext.?allowPrivilegeEscalation.orValue(true)
          && !has(c.securityContext.seccompProfile)
          && c.securityContext.?capabilities.?drop.orValue([]) == ['ALL']
          && c.securityContext.capabilities.?add.orValue([]).all(name, name in ['AUDIT_WRITE', 'CHOWN',
            'DAC_OVERRIDE', 'FOWNER', 'FSETID', 'KILL', 'NET_BIND_SERVICE', 'SETGID', 'SETUID', 'SYS_CHROOT']))
    - message: a sandbox has no ping sockets and no cluster DNS
      expression: >-
        variables.pod.dnsPolicy == 'None' && variables.pod.?securityContext.?sysctls.orValue([])
          .exists(s, s.name == 'net.ipv4.ping_group_range' && s.value == '1 0')
    - message: a sandbox has limits, a deadline and an owner, and is never restarted
      expression: >-
        variables.pod.restartPolicy == 'Never' && has(variables.pod.activeDeadlineSeconds)
        && !has(object.metadata.finalizers)
        && object.metadata.?ownerReferences.orValue([]).map(o, o.kind + '/' + o.name) == ['ConfigMap/sandboxes']
        && variables.pod.containers.all(c, has(c.resources.limits)
          && ['cpu', 'memory', 'ephemeral-storage'].all(name, name in c.resources.limits))
    - message: a sandbox runs where and how its Honeypot says
      expression: >-
        !variables.creating || !has(variables.pod.nodeName)
        && !variables.pod.?priorityClassName.orValue('').startsWith('system-')
        && variables.pod.?runtimeClassName.orValue('') == variables.wanted['skep.dev/runtime-class']
        && (!variables.pod.?hostUsers.orValue(true) || variables.wanted['skep.dev/host-users'] == 'true')
        && variables.wanted['skep.dev/node-selector'].split(',').all(term, term == '' || has(variables.pod.nodeSelector)
          && variables.pod.nodeSelector.exists(key, key + '=' + variables.pod.nodeSelector[key] == term))
    # Such an annotation can give a pod a second interface, to which no policy applies.
    - message: a sandbox asks nothing of the network plugin
      expression: >-
        !has(object.metadata.annotations) || object.metadata.annotations.all(key, !key.matches('cni|network')
          || key in variables.annotationsBefore && variables.annotationsBefore[key] == object.metadata.annotations[key])
---
# Source: skep/templates/advice.yaml
# Warns of what a Honeypot may say, but what its owner cannot have meant. It refuses nothing.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: skep-advice
  labels: {"app.kubernetes.io/name":"skep"}
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - {apiGroups: [skep.dev], apiVersions: [v1alpha1], resources: [honeypots], operations: [CREATE, UPDATE]}
  matchConditions:
    - name: a-new-spec
      expression: >-
        request.operation == 'CREATE' || object.spec != oldObject.spec
        || object.metadata.?annotations[?'kubectl.kubernetes.io/last-applied-configuration'].orValue('').contains('":null')
        && object.metadata.?annotations[?'kubectl.kubernetes.io/last-applied-configuration'].orValue('') != oldObject.metadata.?annotations[?'kubectl.kubernetes.io/last-applied-configuration'].orValue('')
  variables:
    # A key with no value is dropped before admission, and shows only in kubectl's note of what was applied.
    - name: empty
      expression: >-
        ['ssh', 'mcp', 'internet', 'fetch'].filter(key, object.metadata.?annotations[?'kubectl.kubernetes.io/last-applied-configuration'].orValue('').contains('"' + key + '":null'))
    - {name: alerts, expression: object.spec.alerts}
    # The defaults are the CRD's, of this release and the first.
    - name: tuned
      expression: >-
        (sets.equivalent(variables.alerts.events + ['bait.used'], ['session.opened', 'bait.read', 'bait.used'])
          ? [] : ['alerts.events'])
        + (size(variables.alerts.exceptSources) == 0 ? [] : ['alerts.exceptSources'])
        + (variables.alerts.cooldown == '10m' ? [] : ['alerts.cooldown'])
    - name: rules
      expression: "has(object.spec.ssh) ? object.spec.ssh.logins : []"
    # Lists with an entry for each rule, so that indexOf finds the first rule that covers another.
    - name: pairs
      expression: variables.rules.map(r, string(r.user) + '\n' + string(r.password))
    - name: anyPassword
      expression: "variables.rules.map(r, r.password == '*' ? '=' + string(r.user) : '')"
    - name: anyUser
      expression: "variables.rules.map(r, r.user == '*' ? '=' + string(r.password) : '')"
    - name: anyone
      expression: variables.pairs.indexOf('*\n*')
    # For each rule, its position and those of the earlier rules that cover it. One expression may not cost enough to
    # search for all 1024 rules, so each takes a quarter. Kubernetes 1.31 has no way to count but a list.
    - name: quarter
      expression: "[0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31,32,33,34,35,36,37,38,39,40,41,42,43,44,45,46,47,48,49,50,51,52,53,54,55,56,57,58,59,60,61,62,63,64,65,66,67,68,69,70,71,72,73,74,75,76,77,78,79,80,81,82,83,84,85,86,87,88,89,90,91,92,93,94,95,96,97,98,99,100,101,102,103,104,105,106,107,108,109,110,111,112,113,114,115,116,117,118,119,120,121,122,123,124,125,126,127,128,129,130,131,132,133,134,135,136,137,138,139,140,141,142,143,144,145,146,147,148,149,150,151,152,153,154,155,156,157,158,159,160,161,162,163,164,165,166,167,168,169,170,171,172,173,174,175,176,177,178,179,180,181,182,183,184,185,186,187,188,189,190,191,192,193,194,195,196,197,198,199,200,201,202,203,204,205,206,207,208,209,210,211,212,213,214,215,216,217,218,219,220,221,222,223,224,225,226,227,228,229,230,231,232,233,234,235,236,237,238,239,240,241,242,243,244,245,246,247,248,249,250,251,252,253,254,255]"
    - name: covered0
      expression: >-
        variables.quarter.map(i, i + 0).map(i, i < size(variables.rules), [i] + [
          variables.anyone,
          variables.pairs.indexOf(variables.pairs[i]),
          variables.anyPassword.indexOf('=' + string(variables.rules[i].user)),
          variables.anyUser.indexOf('=' + string(variables.rules[i].password))
        ].filter(earlier, earlier >= 0 && earlier < i))
    - name: covered1
      expression: >-
        variables.quarter.map(i, i + 256).map(i, i < size(variables.rules), [i] + [
          variables.anyone,
          variables.pairs.indexOf(variables.pairs[i]),
          variables.anyPassword.indexOf('=' + string(variables.rules[i].user)),
          variables.anyUser.indexOf('=' + string(variables.rules[i].password))
        ].filter(earlier, earlier >= 0 && earlier < i))
    - name: covered2
      expression: >-
        variables.quarter.map(i, i + 512).map(i, i < size(variables.rules), [i] + [
          variables.anyone,
          variables.pairs.indexOf(variables.pairs[i]),
          variables.anyPassword.indexOf('=' + string(variables.rules[i].user)),
          variables.anyUser.indexOf('=' + string(variables.rules[i].password))
        ].filter(earlier, earlier >= 0 && earlier < i))
    - name: covered3
      expression: >-
        variables.quarter.map(i, i + 768).map(i, i < size(variables.rules), [i] + [
          variables.anyone,
          variables.pairs.indexOf(variables.pairs[i]),
          variables.anyPassword.indexOf('=' + string(variables.rules[i].user)),
          variables.anyUser.indexOf('=' + string(variables.rules[i].password))
        ].filter(earlier, earlier >= 0 && earlier < i))
    - name: dead
      expression: >-
        (variables.covered0 + variables.covered1 + variables.covered2 + variables.covered3).filter(it, size(it) > 1)
  validations:
    - expression: size(variables.empty) == 0
      messageExpression: >-
        variables.empty[0] + ' has no value, so it is off: write `' + variables.empty[0] + ': {}` to turn it on'
    - expression: >-
        has(variables.alerts.webhookSecret) || size(variables.alerts.?destinations.orValue([])) > 0
        || size(variables.tuned) == 0
      messageExpression: >-
        'no alert is sent without alerts.webhookSecret or alerts.destinations, so setting '
        + variables.tuned.join(' and ') + ' has no effect: name a Secret there whose key url holds your webhook'
    - expression: size(variables.dead) == 0
      message: a rule in ssh.logins can never match, since an earlier one covers it; move it up, or remove it
      messageExpression: >-
        'ssh.logins[' + string(variables.dead[0][0]) + '] can never match, since ssh.logins['
        + string(variables.dead[0][1]) + '] covers it and the first match decides: move it up, or remove it'
        + (size(variables.dead) == 1 ? '' : ' (' + string(size(variables.dead)) + ' rules can never match)')
---
# Source: skep/templates/binary-content.yaml
# Refuses text that was given as !!binary. Each byte that is no UTF-8 has become U+FFFD on its way here.
# A rule of the CRD's own could not afford to search so much text.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: skep-binary-content
  labels: {"app.kubernetes.io/name":"skep"}
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - {apiGroups: [skep.dev], apiVersions: [v1alpha1], resources: [honeypots], operations: [CREATE, UPDATE]}
  matchConditions:
    - name: a-new-spec
      expression: request.operation == 'CREATE' || object.spec != oldObject.spec
  variables:
    - name: files
      expression: object.spec.sandbox.files.filter(it, it.content.contains('\uFFFD'))
    - name: sites
      expression: object.spec.?internet.?sites.orValue([]).filter(it, it.body.contains('\uFFFD'))
    - name: tools
      expression: >-
        object.spec.?mcp.?tools.orValue([]).filter(it, it.?reply.orValue(it.?run.orValue('')).contains('\uFFFD'))
  validations:
    - expression: size(variables.files) == 0
      message: content takes only text, and !!binary loses bytes; use secretKeyRef or configMapKeyRef
      messageExpression: >-
        'the content of ' + variables.files[0].path + ' is not text, and !!binary loses bytes. Use kubectl create secret'
        + ' generic NAME --from-file=KEY=FILE, and secretKeyRef: {name: NAME, key: KEY}; or configMapKeyRef'
    - expression: size(variables.sites) + size(variables.tools) == 0
      message: a site's body and a tool's reply or run take only text, and !!binary loses bytes
---
# Source: skep/templates/admission.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: skep-listener
  labels: {"app.kubernetes.io/name":"skep"}
  annotations: {helm.sh/resource-policy: keep}
spec:
  policyName: skep-listener
  validationActions: [Deny]
---
# Source: skep/templates/advice.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: skep-advice
  labels: {"app.kubernetes.io/name":"skep"}
spec:
  policyName: skep-advice
  validationActions: [Warn]
---
# Source: skep/templates/binary-content.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: skep-binary-content
  labels: {"app.kubernetes.io/name":"skep"}
spec:
  policyName: skep-binary-content
  validationActions: [Deny]
