{{- if and .Values.router.domains (not .Values.router.enabled) }}
{{- fail "router.domains needs router.enabled" }}
{{- end }}
{{- range .Values.router.domains }}
{{- $isPath := eq (.mode | default "domain") "path" }}
{{- $host := ternary .name (print "*." .name) $isPath }}
{{- $name := printf "stadion-router-%s.%s" (ternary "path" "domain" $isPath) .name }}
{{- $annotations := deepCopy (.annotations | default dict) }}
{{- if not .gateway }}
{{- /* Each proxy ignores the others' keys. These keep quiet sockets open, and put a server's own Ingress first. */}}
{{- $annotations = merge $annotations (dict
  "traefik.ingress.kubernetes.io/router.priority" "1"
  "projectcontour.io/websocket-routes" "/"
  "nginx.ingress.kubernetes.io/proxy-read-timeout" "3600"
  "nginx.ingress.kubernetes.io/proxy-send-timeout" "3600"
  "nginx.org/websocket-services" "stadion-router"
  "nginx.org/proxy-read-timeout" "3600s"
  "nginx.org/proxy-send-timeout" "3600s"
  "haproxy.org/timeout-server" "1h"
  "alb.ingress.kubernetes.io/target-type" "ip") }}
{{- if .tlsSecret }}
{{- $annotations = merge $annotations (dict "traefik.ingress.kubernetes.io/router.tls" "true") }}
{{- end }}
{{- with .issuer }}
{{- $annotations = merge $annotations (dict "cert-manager.io/cluster-issuer" .) }}
{{- end }}
{{- end }}
---
apiVersion: {{ ternary "networking.k8s.io/v1" "gateway.networking.k8s.io/v1" (empty .gateway) }}
kind: {{ ternary "Ingress" "HTTPRoute" (empty .gateway) }}
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace }}
  labels:
    {{- include "stadion.labels" $ | nindent 4 }}
  {{- with $annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- if .gateway }}
  parentRefs: [{{ toJson .gateway }}]
  hostnames: [{{ quote $host }}]
  rules:
    - backendRefs: [{name: stadion-router, port: 80}]
  {{- else }}
  {{- with .ingressClassName }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with .tlsSecret }}
  tls: [{hosts: [{{ quote $host }}], secretName: {{ quote . }}}]
  {{- end }}
  rules:
    - host: {{ quote $host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: stadion-router, port: {number: 80}}
  {{- end }}
{{- end }}
