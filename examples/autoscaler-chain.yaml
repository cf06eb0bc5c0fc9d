# The first entry that is active and does not fail decides.
apiVersion: agones.dev/v1
kind: Fleet
metadata:
  name: chained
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
  name: chained
spec:
  fleetName: chained
  policy:
    type: Chain
    chain:
      - id: friday-evening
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
      - id: forecast
        type: Webhook
        webhook:
          url: http://scaler.default.svc:8000/scale
      - id: fallback
        type: Buffer
        buffer:
          bufferSize: 1
          maxReplicas: 100
