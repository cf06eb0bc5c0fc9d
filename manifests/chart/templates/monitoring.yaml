{{- define "stadion.monitoringMetadata" }}
metadata:
  name: stadion
  namespace: {{ .root.Release.Namespace }}
  labels:
    {{- merge (include "stadion.labels" .root | fromYaml) .labels | toYaml | nindent 4 }}
{{- end }}
{{- with .Values.metrics }}
{{- if .serviceMonitor }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{- include "stadion.monitoringMetadata" (dict "root" $ "labels" .labels) }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: stadion
      app.kubernetes.io/component: metrics
  endpoints:
    # Otherwise each series' namespace would be Stadion's own.
    - {port: metrics, honorLabels: true}
{{- end }}
{{- if .alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{- include "stadion.monitoringMetadata" (dict "root" $ "labels" .labels) }}
spec: {{ $.Files.Get "monitoring/alerts.yaml" | fromYaml | toJson }}
{{- end }}
{{- if .dashboard }}
---
apiVersion: v1
kind: ConfigMap
{{- include "stadion.monitoringMetadata" (dict "root" $ "labels" (dict "grafana_dashboard" "1")) }}
data:
  stadion.json: {{ $.Files.Get "monitoring/dashboard.json" | toJson }}
{{- end }}
{{- end }}
