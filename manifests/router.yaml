# Generated from manifests/chart by `UPDATE_MANIFESTS=1 cargo test manifests`.
---
# Source: stadion/templates/router.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: stadion-router
  namespace: stadion-system
  labels:
    app.kubernetes.io/name: stadion
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: stadion-router
---
# Source: stadion/templates/router.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: stadion-router
  namespace: stadion-system
  labels:
    app.kubernetes.io/name: stadion
---
# Source: stadion/templates/router.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: stadion-router
  labels:
    app.kubernetes.io/name: stadion
rules:
  - apiGroups:
    - agones.dev
    resources:
    - gameservers
    - fleets
    verbs:
    - list
    - watch
  - apiGroups:
    - ""
    resources:
    - pods
    verbs:
    - list
    - watch
---
# Source: stadion/templates/router.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: stadion-router
  labels:
    app.kubernetes.io/name: stadion
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: stadion-router
subjects:
  - kind: ServiceAccount
    name: stadion-router
    namespace: stadion-system
---
# Source: stadion/templates/router.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: stadion-router-home
  namespace: "stadion-system"
  labels:
    app.kubernetes.io/name: stadion
rules:
  - apiGroups:
    - ""
    resourceNames:
    - stadion-tickets
    resources:
    - secrets
    verbs:
    - list
    - watch
  - apiGroups:
    - discovery.k8s.io
    resources:
    - endpointslices
    verbs:
    - list
    - watch
---
# Source: stadion/templates/router.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: stadion-router-home
  namespace: "stadion-system"
  labels:
    app.kubernetes.io/name: stadion
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: stadion-router-home
subjects:
  - kind: ServiceAccount
    name: stadion-router
    namespace: stadion-system
---
# Source: stadion/templates/router.yaml
apiVersion: v1
kind: Service
metadata:
  name: stadion-router
  namespace: stadion-system
  labels:
    app.kubernetes.io/name: stadion
spec:
  type: ClusterIP
  selector:
    app.kubernetes.io/name: stadion-router
  ports:
    - name: http
      port: 80
      targetPort: http
---
# Source: stadion/templates/router.yaml
apiVersion: v1
kind: Service
metadata:
  name: stadion-router-metrics
  namespace: stadion-system
  labels:
    app.kubernetes.io/component: metrics
    app.kubernetes.io/name: stadion
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: stadion-router
  ports:
    - name: metrics
      port: 8080
      targetPort: metrics
---
# Source: stadion/templates/router.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: stadion-router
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
      app.kubernetes.io/name: stadion-router
  template:
    metadata:
      labels:
        app.kubernetes.io/name: stadion-router
      annotations:
        prometheus.io/port: "8080"
        prometheus.io/scrape: "true"
    spec:
      serviceAccountName: stadion-router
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
        - {"labelSelector":{"matchLabels":{"app.kubernetes.io/name":"stadion-router"}},"matchLabelKeys":["pod-template-hash"],"maxSkew":1,"topologyKey":"kubernetes.io/hostname","whenUnsatisfiable":"ScheduleAnyway"}
      terminationGracePeriodSeconds: 14400
      containers:
        - name: router
          image: "stadion:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - router
          ports:
            - name: http
              containerPort: 8000
            - name: https
              containerPort: 8443
            - name: metrics
              containerPort: 8080
          # Players keep coming until every proxy and load balancer has heard that the pod is ending.
          lifecycle:
            preStop:
              sleep:
                seconds: 10
          readinessProbe:
            httpGet:
              path: /readyz
              port: metrics
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet:
              path: /healthz
              port: metrics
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
