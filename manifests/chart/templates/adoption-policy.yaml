{{- if not .Values.companion }}
# An adopted pod gets a GameServer and a route, so asking for that takes the right to create a GameServer.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: stadion-adoption
  labels:
    {{- include "stadion.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: ["", apps, batch]
        apiVersions: ["*"]
        resources: [pods, replicationcontrollers, replicasets, deployments, statefulsets, daemonsets, jobs, cronjobs]
        operations: [CREATE, UPDATE]
  matchConditions:
    - name: asks-for-adoption
      expression: >-
        [dyn(object)].exists(it, 'stadion.dev/adopt' in
          it.spec.?jobTemplate.orValue(it).spec.?template.orValue(it).?metadata.?labels.orValue({}))
    # Kubernetes' own controllers copy templates that have passed this policy.
    - name: not-kubernetes-itself
      expression: >-
        request.userInfo.username != 'system:kube-controller-manager' &&
        !request.userInfo.username.startsWith('system:serviceaccount:kube-system:')
  variables:
    # Of the pod or its template, now and before: what a GameServer would take from it.
    - name: requests
      expression: >-
        [dyn(object), dyn(oldObject)].filter(it, it != null)
          .map(it, it.spec.?jobTemplate.orValue(it).spec.?template.orValue(it).?metadata.orValue({}))
          .map(metadata, ['labels', 'annotations'].map(field, metadata[?field].orValue({}).transformMap(key, value,
            key.startsWith('octops') || key in ['stadion.dev/adopt', 'stadion.dev/build-id', 'stadion.dev/router', 'stadion.dev/url-template'], value)))
  validations:
    - message: the label stadion.dev/adopt and the route annotations beside it need the right to create GameServers here
      reason: Forbidden
      expression: >-
        size(variables.requests) == 2 && variables.requests[0] == variables.requests[1] ||
        authorizer.group('agones.dev').resource('gameservers').namespace(request.namespace).check('create').allowed()
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: stadion-adoption
  labels:
    {{- include "stadion.labels" . | nindent 4 }}
spec:
  policyName: stadion-adoption
  validationActions: [Deny]
  {{- with .Values.namespaces }}
  matchResources:
    namespaceSelector:
      {{- include "stadion.namespaceSelector" . | nindent 6 }}
  {{- end }}
{{- end }}
