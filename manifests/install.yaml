# Rendered from manifests/chart by `UPDATE_MANIFESTS=1 cargo test manifests`.
apiVersion: v1
kind: Namespace
metadata:
  name: stadion-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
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
  # Servers and their pods
  - apiGroups: [agones.dev]
    resources: [gameservers, gameserversets]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [agones.dev]
    resources: [gameserversets/status]
    verbs: [patch]
  - apiGroups: [agones.dev]
    resources: [gameservers/finalizers, gameserversets/finalizers]
    verbs: [update]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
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
  - apiGroups: [networking.k8s.io]
    resources: [ingressclasses]
    verbs: [list, watch]
  - apiGroups: [cert-manager.io]
    resources: [certificates]
    verbs: [list, watch]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [list, watch]
  # What a namespace needs before servers can run in it
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [rolebindings]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [stadion-sdk]
    verbs: [bind]
---
# Source: stadion/templates/rbac.yaml
# For sidecars. The controller binds it in each namespace that has servers.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: stadion-sdk
  labels:
    app.kubernetes.io/name: stadion
rules:
  - apiGroups: [agones.dev]
    resources: [gameservers]
    verbs: [get, list, watch, patch]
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
    verbs: [get, list, watch, create, update, patch]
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
apiVersion: apps/v1
kind: Deployment
metadata:
  name: stadion
  namespace: stadion-system
  labels:
    app.kubernetes.io/name: stadion
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: stadion
  template:
    metadata:
      labels:
        app.kubernetes.io/name: stadion
    spec:
      serviceAccountName: stadion
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: controller
          image: "stadion:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - controller
            - "--sidecar-image=stadion:0.1.0"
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
            requests:
              cpu: 100m
              memory: 64Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
