{{- /* What the controller needs in each namespace that has servers. */}}
{{- define "stadion.namespacedRules" }}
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
  {{- if not .Values.companion }}
  # Servers and their pods
  - apiGroups: [agones.dev]
    resources: [gameservers]
    verbs: [get, create, delete]
  - apiGroups: [agones.dev]
    resources: [gameserversets]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [agones.dev]
    resources: [fleets]
    verbs: [get, list, watch, patch]
  - apiGroups: [agones.dev]
    resources: [gameserversets/status, fleets/status]
    verbs: [patch]
  - apiGroups: [agones.dev]
    resources: [gameserversets/finalizers, fleets/finalizers]
    verbs: [update]
  - apiGroups: [autoscaling.agones.dev]
    resources: [fleetautoscalers]
    verbs: [list, watch]
  - apiGroups: [autoscaling.agones.dev]
    resources: [fleetautoscalers/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, create, patch, delete]
  # Other regions, and the client certificate that each policy names
  - apiGroups: [multicluster.agones.dev]
    resources: [gameserverallocationpolicies]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get]
  # The evidence of failures
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [stadion.dev]
    resources: [gameserverfailures]
    verbs: [get, list, watch, create, delete]
  # To know whether an adopted pod will come back
  - apiGroups: [apps]
    resources: [statefulsets]
    verbs: [get, list, watch]
  # What a namespace needs before servers can run in it
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [get, list, watch, create]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, list, watch, create]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [rolebindings]
    verbs: [get, list, watch, create]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [stadion-sdk]
    verbs: [bind]
  # Admission. PodTemplates are only ever created as dry runs.
  - apiGroups: [""]
    resources: [podtemplates]
    verbs: [create]
  {{- end }}
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: stadion
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "stadion.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: stadion
  labels:
    {{- include "stadion.labels" . | nindent 4 }}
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
  {{- if not .Values.companion }}
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch]
  # To stop while Agones is running
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [agones-controller]
    verbs: [list, watch]
  # To publish the certificate authority
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [stadion]
    verbs: [list, watch, update]
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    resourceNames: [v1.allocation.agones.dev]
    verbs: [list, watch, update]
  {{- end }}
  {{- if not .Values.namespaces }}
  {{- include "stadion.namespacedRules" . }}
  {{- end }}
{{- range .Values.namespaces }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: stadion-servers
  namespace: {{ quote . }}
  labels:
    {{- include "stadion.labels" $ | nindent 4 }}
rules:
  {{- include "stadion.namespacedRules" $ }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: stadion-servers
  namespace: {{ quote . }}
  labels:
    {{- include "stadion.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: stadion-servers
subjects:
  - kind: ServiceAccount
    name: stadion
    namespace: {{ $.Release.Namespace }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: stadion
  labels:
    {{- include "stadion.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: stadion
subjects:
  - kind: ServiceAccount
    name: stadion
    namespace: {{ .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: stadion
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "stadion.labels" . | nindent 4 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, update]
  # To know whether the router has a ready replica
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [watch]
  {{- if not .Values.companion }}
  # Each session has one.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [patch, delete]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [stadion-tls, stadion-tickets, allocator-tls, allocator-client-ca]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [stadion-tls, stadion-tickets]
    verbs: [update]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: stadion
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "stadion.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: stadion
subjects:
  - kind: ServiceAccount
    name: stadion
    namespace: {{ .Release.Namespace }}
{{- if not .Values.companion }}
---
# For sidecars. The controller binds it in each namespace that has servers.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: stadion-sdk
  labels:
    {{- include "stadion.labels" . | nindent 4 }}
rules:
  - apiGroups: [agones.dev]
    resources: [gameservers]
    verbs: [get, list, watch, patch]
---
# A failure holds part of a log, so it is for the roles that can read logs.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: stadion-failures
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
    {{- include "stadion.labels" . | nindent 4 }}
rules:
  - apiGroups: [stadion.dev]
    resources: [gameserverfailures]
    verbs: [get, list, watch]
{{- end }}
