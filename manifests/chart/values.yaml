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

# One route for a whole domain, for servers with the annotation stadion.dev/router: "true".
router:
  enabled: false
  replicas: 2
  # Each gets an Ingress, or with `gateway` an HTTPRoute:
  #   - name: games.example.com
  #     mode: domain            # *.games.example.com; or `path`, for the name itself
  #     ingressClassName: traefik
  #     annotations: {}
  #     tlsSecret: games-tls    # in this namespace; a Gateway has its own
  #     issuer: letsencrypt     # a ClusterIssuer that is to fill that Secret
  #     gateway: {name: public, namespace: gateways}
  domains: []
  # With LoadBalancer or NodePort, players can come straight to the router.
  serviceType: ClusterIP
  serviceAnnotations: {}
  # TLS Secrets in this namespace, with which the router itself serves port 443.
  tlsSecrets: []
  # The ranges whose X-Forwarded-* headers are believed, such as that of your proxy's pods.
  trustedProxies: []
  # In each of these namespaces, a NetworkPolicy lets only Stadion reach the pods of servers with tickets.
  networkPolicy:
    namespaces: []
    # Further rules, such as one for Prometheus.
    extraIngress: []
  # How long a replica that is told to stop keeps its players. Make it longer than your longest match.
  terminationGracePeriodSeconds: 14400
  # Further flags for `stadion router`.
  extraArgs: []
  resources:
    requests:
      cpu: 100m
      memory: 64Mi
