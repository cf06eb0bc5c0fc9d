{{- define "stadion.uninstallMetadata" -}}
name: stadion-uninstall
annotations:
  helm.sh/hook: post-delete
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}
{{- if not .Values.companion }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "stadion.uninstallMetadata" . | nindent 2 }}
  namespace: {{ .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "stadion.uninstallMetadata" . | nindent 2 }}
rules:
  - apiGroups: [agones.dev]
    resources: [gameservers]
    verbs: [get, list, patch]
{{- range .Values.namespaces | default (list "") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ if not . }}Cluster{{ end }}RoleBinding
metadata:
  {{- include "stadion.uninstallMetadata" $ | nindent 2 }}
  {{- with . }}
  namespace: {{ quote . }}
  {{- end }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: stadion-uninstall
subjects:
  - kind: ServiceAccount
    name: stadion-uninstall
    namespace: {{ $.Release.Namespace }}
{{- end }}
---
# With the controller gone, a server's finalizer would hold up the deletion of its namespace for ever.
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "stadion.uninstallMetadata" . | nindent 2 }}
    helm.sh/hook-weight: "1"
  namespace: {{ .Release.Namespace }}
spec:
  template:
    metadata:
      labels:
        {{- merge (dict "app.kubernetes.io/name" "stadion-uninstall") .Values.podLabels .Values.commonLabels | toYaml | nindent 8 }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      serviceAccountName: stadion-uninstall
      restartPolicy: OnFailure
      {{- include "stadion.placement" . }}
      containers:
        - name: release
          image: {{ include "stadion.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - release
            {{- with .Values.namespaces }}
            - --namespaces={{ join "," . }}
            {{- end }}
          {{- include "stadion.confinement" (dict "root" . "resources" .Values.resources) }}
{{- end }}
