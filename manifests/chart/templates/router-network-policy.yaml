{{- range .Values.router.networkPolicy.namespaces }}
---
# Only the router checks tickets, so nothing else in the cluster may reach a game that needs them.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: stadion-tickets
  namespace: {{ quote . }}
  labels:
    {{- include "stadion.labels" $ | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      stadion.dev/tickets: "true"
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: {{ $.Release.Namespace }}
          podSelector:
            matchExpressions:
              # The controller dials an adopted pod, to see that it listens.
              - {key: app.kubernetes.io/name, operator: In, values: [stadion-router, stadion]}
    {{- range $.Values.router.networkPolicy.extraIngress }}
    - {{ toJson . }}
    {{- end }}
{{- end }}
