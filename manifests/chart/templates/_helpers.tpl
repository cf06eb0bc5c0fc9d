{{- define "stadion.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}{{ with .Values.image.digest }}@{{ . }}{{ end }}
{{- end }}

{{- define "stadion.labels" -}}
{{ merge (dict "app.kubernetes.io/name" "stadion") .Values.commonLabels | toYaml }}
{{- end }}

{{- /* OpenShift gives each namespace its own user ids, and refuses any other. */}}
{{- define "stadion.isOpenShift" -}}
{{ if .Capabilities.APIVersions.Has "security.openshift.io/v1" }}true{{ end }}
{{- end }}

{{- define "stadion.namespaceSelector" -}}
matchExpressions:
  - key: kubernetes.io/metadata.name
    operator: In
    values: {{ toJson . }}
{{- end }}

{{- /* The values that are fields of a pod's spec. */}}
{{- define "stadion.placement" }}
{{- range $field, $value := pick .Values "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- if $value }}
      {{ $field }}: {{ toJson $value }}
{{- end }}
{{- end }}
{{- $user := ternary (dict "runAsUser" 65532 "runAsGroup" 65532) dict (empty (include "stadion.isOpenShift" .)) }}
      securityContext:
        {{- mergeOverwrite $user .Values.podSecurityContext | toYaml | nindent 8 }}
{{- end }}

{{- /* The values that are fields of a container. Takes the root and resources. */}}
{{- define "stadion.confinement" }}
          resources:
            {{- toYaml .resources | nindent 12 }}
          securityContext:
            {{- toYaml .root.Values.securityContext | nindent 12 }}
{{- end }}

{{- /* A Deployment that loses no replica in a restart, up to its pod's containers. Takes the root, a name and replicas. */}}
{{- define "stadion.deployment" }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .name }}
  namespace: {{ .root.Release.Namespace }}
  labels:
    {{- include "stadion.labels" .root | nindent 4 }}
spec:
  replicas: {{ .replicas }}
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: {{ .name }}
  template:
    metadata:
      labels:
        {{- merge (dict "app.kubernetes.io/name" .name) .root.Values.podLabels .root.Values.commonLabels | toYaml | nindent 8 }}
      annotations:
        {{- mergeOverwrite (dict "prometheus.io/scrape" (toString (not .hasNoMetrics)) "prometheus.io/port" "8080") .root.Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ .name }}
      {{- include "stadion.placement" .root }}
      {{- if and .root.Values.createPriorityClass (not .root.Values.priorityClassName) }}
      priorityClassName: stadion
      {{- end }}
      topologySpreadConstraints:
        {{- $own := dict "matchLabelKeys" (list "pod-template-hash") "labelSelector" (dict "matchLabels" (dict "app.kubernetes.io/name" .name)) }}
        {{- range .root.Values.topologySpreadConstraints }}
        - {{ merge (deepCopy .) $own | toJson }}
        {{- end }}
{{- end }}

{{- /* A Service for the metrics of one Deployment. Takes the root and its name. */}}
{{- define "stadion.metricsService" }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .name }}-metrics
  namespace: {{ .root.Release.Namespace }}
  labels:
    app.kubernetes.io/component: metrics
    {{- include "stadion.labels" .root | nindent 4 }}
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: {{ .name }}
  ports:
    - name: metrics
      port: 8080
      targetPort: metrics
{{- end }}

{{- /* The end of its container, its disruption budget and its metrics. Takes the root, a name, resources and the probes' port. */}}
{{- define "stadion.probesAndBudget" }}
          readinessProbe:
            httpGet:
              path: /readyz
              port: {{ .port }}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet:
              path: /healthz
              port: {{ .port }}
            timeoutSeconds: 5
            failureThreshold: 6
          {{- include "stadion.confinement" . }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ .name }}
  namespace: {{ .root.Release.Namespace }}
  labels:
    {{- include "stadion.labels" .root | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: {{ .name }}
{{- if not .hasNoMetrics }}
{{- include "stadion.metricsService" . }}
{{- end }}
{{- end }}
