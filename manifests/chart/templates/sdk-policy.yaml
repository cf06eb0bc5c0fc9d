{{- if not .Values.companion }}
# RBAC cannot tie a token to one object, so this does.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: stadion-sdk
  labels:
    {{- include "stadion.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [agones.dev]
        apiVersions: ["*"]
        resources: [gameservers, gameservers/*]
        operations: [CREATE, UPDATE, DELETE]
  matchConditions:
    - name: a-sidecar
      expression: >-
        request.userInfo.username.matches(r'^system:serviceaccount:[^:]+:({{ append .Values.sdkAccounts (.Values.sidecar.serviceAccount | default "stadion-sdk") | uniq | join "|" | replace "." "[.]" }})$')
  variables:
    - name: isAnEdit
      expression: request.operation == 'UPDATE' && request.kind.kind == 'GameServer'
    - name: was
      expression: dyn(oldObject)
    - name: now
      expression: dyn(object)
  validations:
    - message: a game pod's token may only edit the GameServer of its own pod
      reason: Forbidden
      expression: >-
        variables.isAnEdit &&
        request.userInfo.username.startsWith('system:serviceaccount:' + request.namespace + ':') &&
        request.userInfo.?extra[?'authentication.kubernetes.io/pod-name'].orValue([]) == [request.name]
    - message: a game pod's token may not change the spec, owners or finalizers
      reason: Forbidden
      expression: >-
        !variables.isAnEdit || variables.now.spec == variables.was.spec &&
        ['ownerReferences', 'finalizers'].all(field, variables.now.metadata[?field] == variables.was.metadata[?field])
    - message: a game pod's token may change only labels and annotations that begin with agones.dev/sdk-
      reason: Forbidden
      expression: >-
        !variables.isAnEdit || ['labels', 'annotations'].all(field,
          variables.now.metadata[?field] == variables.was.metadata[?field] ||
          [variables.now, variables.was].all(side, side.metadata[?field].orValue({}).all(key,
            key.startsWith('agones.dev/sdk-') ||
            (field == 'annotations' && key in ['agones.dev/last-allocated', 'stadion.dev/connections']) ||
            variables.now.metadata[?field][?key] == variables.was.metadata[?field][?key])))
    - message: a game pod's token may change only the status's state, reservedUntil, counters, lists and players
      reason: Forbidden
      expression: >-
        !variables.isAnEdit || [variables.now, variables.was].all(side, side.?status.orValue({}).all(key,
          key in ['state', 'reservedUntil', 'counters', 'lists', 'players'] ||
          variables.now.?status[?key] == variables.was.?status[?key]))
    - message: a game pod's token may set only the states that the SDK offers, and not revive a server that has ended
      reason: Forbidden
      expression: >-
        !variables.isAnEdit || variables.now.?status.?state == variables.was.?status.?state ||
        variables.now.?status.?state.orValue('') in ['Unhealthy', 'Shutdown'] && variables.was.?status.?state.orValue('') != 'Shutdown' ||
        variables.now.?status.?state.orValue('') in ['RequestReady', 'Ready', 'Reserved', 'Allocated'] &&
        !(variables.was.?status.?state.orValue('') in ['Shutdown', 'Unhealthy', 'Error'])
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: stadion-sdk
  labels:
    {{- include "stadion.labels" . | nindent 4 }}
spec:
  policyName: stadion-sdk
  validationActions: [Deny]
  {{- with .Values.namespaces }}
  matchResources:
    namespaceSelector:
      {{- include "stadion.namespaceSelector" . | nindent 6 }}
  {{- end }}
{{- end }}
