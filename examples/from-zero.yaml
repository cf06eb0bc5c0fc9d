# No server runs until an allocation with stadion.dev/wait asks for one, and each match ends by itself.
apiVersion: agones.dev/v1
kind: Fleet
metadata:
  name: on-demand
  annotations:
    stadion.dev/keep-failed: "3"
spec:
  template:
    metadata:
      annotations:
        stadion.dev/join-timeout: 2m
        stadion.dev/idle-timeout: 1m
        stadion.dev/max-duration: 2h
    spec:
      ports: [{containerPort: 7654, protocol: TCP}]
      template:
        spec:
          containers: [{name: game, image: "stadion-game:example"}]
---
apiVersion: autoscaling.agones.dev/v1
kind: FleetAutoscaler
metadata:
  name: on-demand
spec:
  fleetName: on-demand
  policy:
    type: Buffer
    buffer: {bufferSize: 0, maxReplicas: 100}
