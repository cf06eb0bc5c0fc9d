{{- if and .Values.createPriorityClass (not .Values.priorityClassName) }}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: stadion
  labels:
    {{- include "stadion.labels" . | nindent 4 }}
value: 1000000
# The pod that made way could be a match.
preemptionPolicy: Never
description: Stadion's own pods are scheduled first and evicted last.
{{- end }}
