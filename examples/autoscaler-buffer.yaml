# Keeps a fifth of the Fleet spare.
apiVersion: agones.dev/v1
kind: Fleet
metadata:
  name: buffered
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
  name: buffered
spec:
  fleetName: buffered
  policy:
    type: Buffer
    buffer:
      bufferSize: 20%
      minReplicas: 2
      maxReplicas: 100
  # The Fleet grows at once, and shrinks this often.
  sync:
    type: FixedInterval
    fixedInterval:
      seconds: 60
