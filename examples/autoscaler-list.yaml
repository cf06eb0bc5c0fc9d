# Keeps places for twenty more players across the Fleet, which takes two empty servers.
apiVersion: agones.dev/v1
kind: Fleet
metadata:
  name: players
spec:
  template:
    spec:
      lists:
        players:
          capacity: 16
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
  name: players
spec:
  fleetName: players
  policy:
    type: List
    list:
      key: players
      bufferSize: 20
      maxCapacity: 1600
