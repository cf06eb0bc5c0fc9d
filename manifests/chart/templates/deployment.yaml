{{- /* On a node's own network, the kubelet has 10250. */}}
{{- $port := .Values.apiServerPort | default (ternary 9443 10250 .Values.hostNetwork) | int }}
{{- include "stadion.deployment" (dict "root" . "name" "stadion" "replicas" .Values.replicas) }}
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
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
            {{- with .Values.sidecar }}
            {{- range $bound, $amounts := .resources }}
            {{- range $resource, $amount := $amounts }}
            - --sidecar-{{ $resource }}-{{ trimSuffix "s" $bound }}={{ $amount }}
            {{- end }}
            {{- end }}
            {{- range .pullSecrets }}
            - --sidecar-pull-secret={{ . }}
            {{- end }}
            {{- with .serviceAccount }}
            - --sidecar-account={{ . }}
            {{- end }}
            {{- end }}
            {{- if include "stadion.isOpenShift" . }}
            - --sidecar-any-user
            {{- end }}
            {{- range $name, $range := .Values.portRanges }}
            - --port-range={{ $name }}={{ $range }}
            {{- end }}
            - --webhook-addrs=:{{ $port }}
            - --allocation-api-addrs=:{{ $port }}
            - --rooms-addrs=:9445
            - --allocator-addrs=:8443
            {{- with .Values.allocator.unallocatedStatusCode }}
            - --http-unallocated-status-code={{ . }}
            {{- end }}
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
            {{- with .Values.allowedDomains }}
            - {{ printf "--allowed-domains=%s" (join "," .) | quote }}
            {{- end }}
            {{- range $name, $urls := .Values.proxies }}
            {{- range $urls }}
            - {{ printf "--probe-proxy=%s=%s" $name . | quote }}
            {{- end }}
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
            {{- range .Values.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - name: metrics
              containerPort: 8080
            - name: health
              containerPort: 8081
            {{- if not .Values.companion }}
            - name: allocation-api
              containerPort: {{ $port }}
            - name: rooms
              containerPort: 9445
            - name: allocator
              containerPort: 8443
          # Calls keep coming until every proxy has heard that the pod is ending.
          lifecycle:
            preStop:
              sleep:
                seconds: 5
            {{- end }}
          {{- include "stadion.probesAndBudget" (dict "root" . "name" "stadion" "resources" .Values.resources "port" "health") }}
