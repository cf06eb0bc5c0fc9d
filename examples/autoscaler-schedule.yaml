# Scales the Fleet on Friday evenings, and leaves it as it is at other times.
apiVersion: agones.dev/v1
kind: Fleet
metadata:
  name: fridays
spec:
  replicas: 1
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
  name: fridays
spec:
  fleetName: fridays
  policy:
    type: Schedule
    schedule:
      activePeriod:
        timezone: Europe/Paris
        startCron: "0 18 * * FRI"
        duration: 6h
      policy:
        type: Buffer
        buffer:
          bufferSize: 4
          maxReplicas: 100
