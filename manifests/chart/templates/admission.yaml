{{- if not .Values.companion }}
apiVersion: v1
kind: Service
metadata:
  name: stadion
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "stadion.labels" . | nindent 4 }}
spec:
  selector:
    app.kubernetes.io/name: stadion
  ports:
    - name: webhooks
      port: 443
      targetPort: allocation-api
    - name: allocation-api
      port: 9444
      targetPort: allocation-api
    - name: rooms
      port: 9445
      targetPort: rooms
{{- range $kind, $path := dict "Mutating" "mutate" "Validating" "validate" }}
---
# Stadion fills in each caBundle. While it is down these are skipped, and the controller then reports what is wrong.
apiVersion: admissionregistration.k8s.io/v1
kind: {{ $kind }}WebhookConfiguration
metadata:
  name: stadion
  labels:
    {{- include "stadion.labels" $ | nindent 4 }}
webhooks:
  - name: {{ $path }}.stadion.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 5
    clientConfig:
      service:
        name: stadion
        namespace: {{ $.Release.Namespace }}
        path: /{{ $path }}
    rules:
      - apiGroups: [agones.dev, autoscaling.agones.dev, multicluster.agones.dev]
        apiVersions: [v1]
        resources: [gameservers, gameserversets, fleets, fleetautoscalers, gameserverallocationpolicies]
        operations: [CREATE, UPDATE]
    {{- with $.Values.namespaces }}
    namespaceSelector:
      {{- include "stadion.namespaceSelector" . | nindent 6 }}
    {{- end }}
    matchConditions:
      - name: not-stadion
        expression: request.userInfo.username != 'system:serviceaccount:{{ $.Release.Namespace }}:stadion'
      {{- if eq $kind "Mutating" }}
      # Applying its manifest again would take a server's ports, and replacing it would take its state.
      - name: not-a-running-server-unless-its-manifest-is-written-over-it
        expression: >-
          request.operation == 'CREATE' || request.kind.kind != 'GameServer' ||
          (object.?status.?state.orValue('') == '' || object.spec != oldObject.spec) &&
          !{{ toJson $.Values.sdkAccounts }}.exists(account, request.userInfo.username.endsWith(':' + account))
      {{- else }}
      # No sidecar's write changes these keys.
      - name: not-a-running-server-unless-its-route-or-controls-change
        expression: >-
          request.operation == 'CREATE' || request.kind.kind != 'GameServer' ||
          ['labels', 'annotations'].exists(m, m in object.metadata && object.metadata[m].exists(key,
            (key.startsWith('octops') || key.startsWith('stadion.dev/')) &&
            !(m in oldObject.metadata && key in oldObject.metadata[m] && oldObject.metadata[m][key] == object.metadata[m][key])))
      {{- end }}
{{- end }}
{{- end }}
