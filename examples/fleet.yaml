# Servers of the example game, each at its own host name: <server>.localhost. `cargo demo` builds the image.
apiVersion: agones.dev/v1
kind: Fleet
metadata:
  name: arena
spec:
  # No `replicas`: the autoscaler below sets it.
  template:
    metadata:
      annotations:
        octops.io/gameserver-ingress-mode: domain
        # Use a domain of yours whose wildcard record points at the ingress controller.
        octops.io/gameserver-ingress-domain: localhost
        octops.io/ingress-class-name: traefik
    spec:
      ports:
        - name: web
          containerPort: 7654
          protocol: TCP
          portPolicy: None
      template:
        spec:
          containers:
            - name: game
              image: stadion-game:example
---
apiVersion: autoscaling.agones.dev/v1
kind: FleetAutoscaler
metadata:
  name: arena
spec:
  fleetName: arena
  policy:
    # Three servers wait for a match, however many are Allocated.
    type: Buffer
    buffer:
      bufferSize: 3
      maxReplicas: 10
