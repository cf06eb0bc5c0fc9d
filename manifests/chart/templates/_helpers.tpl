{{- define "stadion.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{- define "stadion.labels" -}}
app.kubernetes.io/name: stadion
{{- end }}

{{- define "stadion.namespaceSelector" -}}
matchExpressions:
  - key: kubernetes.io/metadata.name
    operator: In
    values: {{ toJson . }}
{{- end }}

{{- /* The values that are fields of a pod's spec. */}}
{{- define "stadion.placement" }}
{{- range $field, $value := pick .Values "imagePullSecrets" "nodeSelector" "tolerations" "priorityClassName" }}
{{- if $value }}
      {{ $field }}: {{ toJson $value }}
{{- end }}
{{- end }}
{{- end }}
