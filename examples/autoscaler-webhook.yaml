# Asks a server of yours every 30 seconds. docs/autoscaling.md has the request and the reply.
apiVersion: agones.dev/v1
kind: Fleet
metadata:
  name: asked
spec:
  template:
    spec:
      ports:
        - name: web
          containerPort: 7654
          protocol: TCP
      template:
        spec:
          containers:
            - name: game
              image: stadion-game:example
---
apiVersion: autoscaling.agones.dev/v1
kind: FleetAutoscaler
metadata:
  name: asked
spec:
  fleetName: asked
  policy:
    type: Webhook
    webhook:
      url: http://scaler.default.svc:8000/scale
