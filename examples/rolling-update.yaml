# Change the template and apply again: waiting servers are replaced a few at a time, and matches play on.
apiVersion: agones.dev/v1
kind: Fleet
metadata:
  name: rolling
spec:
  replicas: 4
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 25%
  # Allocated servers of an earlier template get this label, so that their games can wind down.
  allocationOverflow:
    labels:
      outdated: "true"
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
