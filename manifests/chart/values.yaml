# The image of the controller and of every game's sidecar.
image:
  repository: stadion
  # The chart's appVersion if empty.
  tag: ""
  pullPolicy: IfNotPresent

# Manage only routes, beside a running Agones. Install with --skip-crds.
companion: false

replicas: 2

# Act, and have rights, only in these namespaces, which must exist. All if empty.
namespaces: []

# The ServiceAccounts that game pods run as. Their tokens may change only their own GameServer.
sdkAccounts: [stadion-sdk, agones-sdk]

# The allocator service. It refuses every client until the Secrets allocator-tls and allocator-client-ca exist.
allocator:
  serviceType: ClusterIP
  serviceAnnotations: {}
  # Either of these lets anyone who can reach the Service allocate.
  disableMTLS: false
  disableTLS: false

# Further flags for `stadion controller`.
extraArgs: []

# For Stadion's own pods. A game's pod pulls the sidecar with the secrets in its own template.
imagePullSecrets: []
nodeSelector: {}
tolerations: []
priorityClassName: ""

resources:
  requests:
    cpu: 100m
    memory: 64Mi
