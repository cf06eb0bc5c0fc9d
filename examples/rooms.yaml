# Whoever opens http://party.routed.localhost/rooms/<any name>/ gets a server, and shares it with all who have that link.
# Apply manifests/router.yaml and examples/router.yaml first.
apiVersion: agones.dev/v1
kind: Fleet
metadata:
  name: party
spec:
  template:
    metadata:
      annotations:
        stadion.dev/rooms: open
        stadion.dev/router: "true"
        octops.io/gameserver-ingress-mode: domain
        octops.io/gameserver-ingress-domain: routed.localhost
    spec:
      ports: [{containerPort: 7654, protocol: TCP, portPolicy: None}]
      template:
        spec:
          containers: [{name: game, image: "stadion-game:example"}]
---
apiVersion: autoscaling.agones.dev/v1
kind: FleetAutoscaler
metadata:
  name: party
spec:
  fleetName: party
  policy:
    type: Buffer
    buffer: {bufferSize: 1, maxReplicas: 10}
