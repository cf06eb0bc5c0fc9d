# Generated from manifests/chart by `UPDATE_MANIFESTS=1 cargo test manifests`.
apiVersion: v1
kind: Namespace
metadata:
  name: stadion-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
# Source: stadion/templates/priority-class.yaml
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: stadion
  labels:
    app.kubernetes.io/name: stadion
value: 1000000
# The pod that made way could be a match.
preemptionPolicy: Never
description: Stadion's own pods are scheduled first and evicted last.
---
# Source: stadion/templates/deployment.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: stadion
  namespace: stadion-system
  labels:
    app.kubernetes.io/name: stadion
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: stadion
---
# Source: stadion/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: stadion
  namespace: stadion-system
  labels:
    app.kubernetes.io/name: stadion
---
# Source: stadion/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: stadion
  labels:
    app.kubernetes.io/name: stadion
rules:
  - apiGroups: [networking.k8s.io]
    resources: [ingressclasses]
    verbs: [list, watch]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [gateways]
    verbs: [list, watch]
  # To leave alone the hosts that others serve, and to find each proxy and its replicas
  - apiGroups: [networking.k8s.io]
    resources: [ingresses]
    verbs: [list, watch]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [httproutes]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [services]
    verbs: [list, watch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list]
  # To tell whose Middleware a name such as red-team-keys is
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch]
  # To notice when these are installed
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames:
      - certificates.cert-manager.io
      - gameserverallocationpolicies.multicluster.agones.dev
      - gameserverfailures.stadion.dev
      - gateways.gateway.networking.k8s.io
      - httproutes.gateway.networking.k8s.io
      - middlewares.traefik.io
    verbs: [list, watch]
  - apiGroups: [agones.dev]
    resources: [gameservers]
    verbs: [list, watch, patch]
  - apiGroups: [agones.dev]
    resources: [gameservers/finalizers]
    verbs: [update]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  # Routes
  - apiGroups: [""]
    resources: [services]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [networking.k8s.io]
    resources: [ingresses]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [httproutes]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [traefik.io]
    resources: [middlewares]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [cert-manager.io]
    resources: [certificates]
    verbs: [list, watch]
---
# Source: stadion/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: stadion
  labels:
    app.kubernetes.io/name: stadion
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: stadion
subjects:
  - kind: ServiceAccount
    name: stadion
    namespace: stadion-system
---
# Source: stadion/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: stadion
  namespace: stadion-system
  labels:
    app.kubernetes.io/name: stadion
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, update]
  # To know whether the router has a ready replica
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [watch]
---
# Source: stadion/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: stadion
  namespace: stadion-system
  labels:
    app.kubernetes.io/name: stadion
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: stadion
subjects:
  - kind: ServiceAccount
    name: stadion
    namespace: stadion-system
---
# Source: stadion/templates/deployment.yaml
apiVersion: v1
kind: Service
metadata:
  name: stadion-metrics
  namespace: stadion-system
  labels:
    app.kubernetes.io/component: metrics
    app.kubernetes.io/name: stadion
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: stadion
  ports:
    - name: metrics
      port: 8080
      targetPort: metrics
---
# Source: stadion/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: stadion
  namespace: stadion-system
  labels:
    app.kubernetes.io/name: stadion
spec:
  replicas: 2
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: stadion
  template:
    metadata:
      labels:
        app.kubernetes.io/name: stadion
      annotations:
        prometheus.io/port: "8080"
        prometheus.io/scrape: "true"
    spec:
      serviceAccountName: stadion
      affinity: {"nodeAffinity":{"preferredDuringSchedulingIgnoredDuringExecution":[{"preference":{"matchExpressions":[{"key":"agones.dev/agones-system","operator":"Exists"}]},"weight":1}]}}
      tolerations: [{"key":"agones.dev/agones-system","operator":"Exists"}]
      securityContext:
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      priorityClassName: stadion
      topologySpreadConstraints:
        - {"labelSelector":{"matchLabels":{"app.kubernetes.io/name":"stadion"}},"matchLabelKeys":["pod-template-hash"],"maxSkew":1,"topologyKey":"kubernetes.io/hostname","whenUnsatisfiable":"ScheduleAnyway"}
      containers:
        - name: controller
          image: "stadion:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - controller
            - --companion
            - --health-probe-addrs=:8081
            - --metrics-addrs=:8080
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
          ports:
            - name: metrics
              containerPort: 8080
            - name: health
              containerPort: 8081
          readinessProbe:
            httpGet:
              path: /readyz
              port: health
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet:
              path: /healthz
              port: health
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            limits:
              memory: 2Gi
            requests:
              cpu: 100m
              memory: 64Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
