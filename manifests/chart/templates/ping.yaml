{{- if .Values.ping.enabled }}
{{- $ping := .Values.ping }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: stadion-ping
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "stadion.labels" . | nindent 4 }}
automountServiceAccountToken: false
{{- range $name, $protocol := dict "http" "TCP" "udp" "UDP" }}
---
apiVersion: v1
kind: Service
metadata:
  name: stadion-ping-{{ $name }}
  namespace: {{ $.Release.Namespace }}
  labels:
    {{- include "stadion.labels" $ | nindent 4 }}
  annotations: {{ toJson $ping.serviceAnnotations }}
spec:
  type: {{ $ping.serviceType }}
  selector:
    app.kubernetes.io/name: stadion-ping
  ports:
    - {name: {{ $name }}, protocol: {{ $protocol }}, port: {{ get $ping (print $name "Port") | int }}, targetPort: 8080}
{{- end }}
---
{{- include "stadion.deployment" (dict "root" . "name" "stadion-ping" "replicas" $ping.replicas "hasNoMetrics" true) }}
      containers:
        - name: ping
          image: {{ include "stadion.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [ping, {{ printf "--http-response=%s" $ping.httpResponse | quote }}, "--udp-rate-limit={{ int $ping.udpRateLimit }}"]
          {{- include "stadion.probesAndBudget" (dict "root" . "name" "stadion-ping" "resources" $ping.resources "port" 8080 "hasNoMetrics" true) }}
{{- end }}
