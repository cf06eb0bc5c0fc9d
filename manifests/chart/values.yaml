# The image of the controller and of every game's sidecar.
image:
  repository: stadion
  # The chart's appVersion if empty.
  tag: ""
  # Such as sha256:..., which then decides.
  digest: ""
  pullPolicy: IfNotPresent

# Manage only routes, beside a running Agones. Install with --skip-crds.
companion: false

replicas: 2

# Act, and have rights, only in these namespaces, which must exist. All if empty.
namespaces: []

# Route only these domains and their subdomains. Any if empty.
allowedDomains: []
# Where to probe a proxy that publishes no address, by ingress class or Gateway:
#   traefik: [http://traefik.traefik.svc, https://traefik.traefik.svc]
proxies: {}
# Host ports, by name. `default` is 7000-8000 unless it is given:
#   default: 7000-9000
portRanges: {}

# The container that serves the SDK in each game pod.
sidecar:
  # CPU and memory, as for any container. It requests 5m of CPU unless that is given.
  resources: {}
  # The names of Secrets, in each game namespace, for pulling its image.
  pullSecrets: []
  # What game pods run as if they name no account. stadion-sdk if empty.
  serviceAccount: ""

# Further ServiceAccounts that game pods run as. Their tokens may change only their own GameServer.
sdkAccounts: [stadion-sdk, agones-sdk]

# The allocator service. It refuses every client until the Secrets allocator-tls and allocator-client-ca exist.
allocator:
  serviceType: ClusterIP
  serviceAnnotations: {}
  # The HTTP status, and so the gRPC code, for "no server is left". 429 unless it is given.
  unallocatedStatusCode: null
  # Either of these lets anyone who can reach the Service allocate.
  disableMTLS: false
  disableTLS: false

# Further flags for `stadion controller`.
extraArgs: []

# The port on which the API server calls admission and allocation. By default 10250, which private clusters'
# firewalls let through; with hostNetwork, 9443.
apiServerPort: null
# For the controller, where the control plane cannot reach pods. It then needs a node for each replica, and one to spare.
hostNetwork: false

# On every object that the chart makes, but for the CRDs.
commonLabels: {}

# For the pods of the controller and the router.
podLabels: {}
podAnnotations: {}
env: []
imagePullSecrets: []
nodeSelector: {}
# Nodes that were set aside for Agones are used, and preferred.
tolerations:
  - {key: agones.dev/agones-system, operator: Exists}
affinity:
  nodeAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      - {weight: 1, preference: {matchExpressions: [{key: agones.dev/agones-system, operator: Exists}]}}
# Each gets its Deployment's labelSelector.
topologySpreadConstraints:
  - {topologyKey: kubernetes.io/hostname, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway}
# With no name, the chart makes the PriorityClass stadion, unless it is told not to.
priorityClassName: ""
createPriorityClass: true
# Except on OpenShift, the user and group are 65532 unless they are given.
podSecurityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

# The controller's.
resources:
  requests:
    cpu: 100m
    memory: 64Mi
  limits:
    memory: 2Gi

metrics:
  # For the Prometheus Operator: a ServiceMonitor, a PrometheusRule, and the labels by which it selects them.
  serviceMonitor: false
  alerts: false
  labels: {}
  # A ConfigMap that Grafana's sidecar loads.
  dashboard: false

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
    limits:
      memory: 2Gi

# For players to time, over HTTP or UDP, so that they can choose a region.
ping:
  enabled: false
  replicas: 2
  serviceType: LoadBalancer
  serviceAnnotations: {}
  httpPort: 80
  udpPort: 50000
  httpResponse: ok
  udpRateLimit: 20
  resources:
    requests:
      cpu: 10m
      memory: 16Mi
    limits:
      memory: 256Mi
