# Keeps ten rooms free across the Fleet, which takes three empty servers.
apiVersion: agones.dev/v1
kind: Fleet
metadata:
  name: rooms
spec:
  template:
    spec:
      counters:
        rooms:
          capacity: 4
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
  name: rooms
spec:
  fleetName: rooms
  policy:
    type: Counter
    counter:
      key: rooms
      bufferSize: 10
      maxCapacity: 400
