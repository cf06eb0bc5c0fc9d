# Servers with no Service or Ingress of their own, at <server>.routed.localhost. Apply manifests/router.yaml first.
apiVersion: agones.dev/v1
kind: Fleet
metadata:
  name: routed
spec:
  replicas: 2
  template:
    metadata:
      annotations:
        stadion.dev/router: "true"
        octops.io/gameserver-ingress-mode: domain
        octops.io/gameserver-ingress-domain: routed.localhost
    spec:
      ports: [{containerPort: 7654, protocol: TCP, portPolicy: None}]
      template:
        spec:
          containers: [{name: game, image: "stadion-game:example"}]
---
# The domain's one route. The chart's router.domains makes these.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: routed
  namespace: stadion-system
spec:
  ingressClassName: traefik
  rules:
    - host: "*.routed.localhost"
      http:
        paths:
          - {path: /, pathType: Prefix, backend: {service: {name: stadion-router, port: {number: 80}}}}
