apiVersion: apps/v1
kind: Deployment
metadata:
  name: stadion
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "stadion.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      {{- include "stadion.labels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "stadion.labels" . | nindent 8 }}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8080"
    spec:
      serviceAccountName: stadion
      {{- include "stadion.placement" . }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "stadion.labels" . | nindent 14 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: controller
          image: {{ include "stadion.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - controller
            {{- if .Values.companion }}
            - --companion
            {{- else }}
            - {{ printf "--sidecar-image=%s" (include "stadion.image" .) | quote }}
            - --webhook-addrs=:9443
            - --allocation-api-addrs=:9444
            - --allocator-addrs=:8443
            {{- if .Values.allocator.disableMTLS }}
            - --disable-mtls
            {{- end }}
            {{- if .Values.allocator.disableTLS }}
            - --disable-tls
            {{- end }}
            {{- end }}
            {{- with .Values.namespaces }}
            - --namespaces={{ join "," . }}
            {{- end }}
            - --health-probe-addrs=:8081
            - --metrics-addrs=:8080
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
          ports:
            - name: metrics
              containerPort: 8080
            - name: health
              containerPort: 8081
            {{- if not .Values.companion }}
            - name: webhooks
              containerPort: 9443
            - name: allocation-api
              containerPort: 9444
            - name: allocator
              containerPort: 8443
          # Calls keep coming until every proxy has heard that the pod is ending.
          lifecycle:
            preStop:
              sleep:
                seconds: 5
            {{- end }}
          readinessProbe:
            httpGet:
              path: /readyz
              port: health
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet:
              path: /healthz
              port: health
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: stadion
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "stadion.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "stadion.labels" . | nindent 6 }}
