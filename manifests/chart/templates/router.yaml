{{- if .Values.router.enabled }}
{{- $router := .Values.router }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: stadion-router
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "stadion.labels" . | nindent 4 }}
{{- $servers := list
  (dict "apiGroups" (list "agones.dev") "resources" (list "gameservers" "fleets") "verbs" (list "list" "watch"))
  (dict "apiGroups" (list "") "resources" (list "pods") "verbs" (list "list" "watch")) }}
{{- $grants := list }}
{{- range .Values.namespaces | default (list "") }}
{{- $grants = append $grants (dict "name" "stadion-router" "namespace" . "rules" $servers) }}
{{- end }}
{{- $home := list
  (dict "apiGroups" (list "") "resources" (list "secrets") "resourceNames" (prepend $router.tlsSecrets "stadion-tickets") "verbs" (list "list" "watch"))
  (dict "apiGroups" (list "discovery.k8s.io") "resources" (list "endpointslices") "verbs" (list "list" "watch")) }}
{{- $grants = append $grants (dict "name" "stadion-router-home" "namespace" .Release.Namespace "rules" $home) }}
{{- range $grant := $grants }}
{{- $role := ternary "ClusterRole" "Role" (empty .namespace) }}
{{- range $kind := list $role (print $role "Binding") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ $grant.name }}
  {{- with $grant.namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "stadion.labels" $ | nindent 4 }}
{{- if eq $kind $role }}
rules:
  {{- toYaml $grant.rules | nindent 2 }}
{{- else }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $role }}
  name: {{ $grant.name }}
subjects:
  - kind: ServiceAccount
    name: stadion-router
    namespace: {{ $.Release.Namespace }}
{{- end }}
{{- end }}
{{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: stadion-router
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "stadion.labels" . | nindent 4 }}
  {{- with $router.serviceAnnotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  type: {{ $router.serviceType }}
  {{- if eq $router.serviceType "LoadBalancer" }}
  # This keeps each player's address.
  externalTrafficPolicy: Local
  {{- end }}
  selector:
    app.kubernetes.io/name: stadion-router
  ports:
    - name: http
      port: 80
      targetPort: http
    {{- if $router.tlsSecrets }}
    - name: https
      port: 443
      targetPort: https
    {{- end }}
---
{{- include "stadion.deployment" (dict "root" . "name" "stadion-router" "replicas" $router.replicas) }}
      terminationGracePeriodSeconds: {{ int $router.terminationGracePeriodSeconds }}
      containers:
        - name: router
          image: {{ include "stadion.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - router
            {{- with .Values.namespaces }}
            - --namespaces={{ join "," . }}
            {{- end }}
            {{- with $router.tlsSecrets }}
            - --tls-secrets={{ join "," . }}
            {{- end }}
            {{- with $router.trustedProxies }}
            - --trusted-proxies={{ join "," . }}
            {{- end }}
            {{- range $router.extraArgs }}
            - {{ quote . }}
            {{- end }}
          {{- with .Values.env }}
          env: {{ toJson . }}
          {{- end }}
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
                seconds: {{ ternary 10 30 (eq $router.serviceType "ClusterIP") }}
          {{- include "stadion.probesAndBudget" (dict "root" . "name" "stadion-router" "resources" $router.resources "port" "metrics") }}
{{- end }}
