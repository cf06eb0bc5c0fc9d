{{- include "stadion.deployment" (dict "root" . "name" "stadion" "replicas" .Values.replicas) }}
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
            - --rooms-addrs=:9445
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
