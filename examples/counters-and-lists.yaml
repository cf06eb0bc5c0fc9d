# Each server counts its rooms and lists its players. The Fleet's status has the totals.
apiVersion: agones.dev/v1
kind: Fleet
metadata:
  name: lobbies
spec:
  replicas: 2
  # Among servers on one node, a scale-down takes those with the most free rooms first.
  priorities:
    - type: Counter
      key: rooms
      order: Descending
  template:
    spec:
      counters:
        rooms:
          capacity: 4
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
