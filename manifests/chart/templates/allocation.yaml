{{- if not .Values.companion }}
# Stadion fills in the caBundle.
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata:
  name: v1.allocation.agones.dev
  labels:
    {{- include "stadion.labels" . | nindent 4 }}
spec:
  group: allocation.agones.dev
  version: v1
  groupPriorityMinimum: 1000
  versionPriority: 15
  service:
    name: stadion
    namespace: {{ .Release.Namespace }}
    port: 9444
---
# To read the certificate authority by which the API server is recognised.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: stadion-authentication-reader
  namespace: kube-system
  labels:
    {{- include "stadion.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: extension-apiserver-authentication-reader
subjects:
  - kind: ServiceAccount
    name: stadion
    namespace: {{ .Release.Namespace }}
---
apiVersion: v1
kind: Service
metadata:
  name: stadion-allocator
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "stadion.labels" . | nindent 4 }}
  {{- with .Values.allocator.serviceAnnotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.allocator.serviceType }}
  selector:
    app.kubernetes.io/name: stadion
  ports:
    - name: allocator
      port: 443
      targetPort: allocator
{{- end }}
