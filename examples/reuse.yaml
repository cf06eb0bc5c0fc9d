# Each pod has up to 100 matches, each in a fresh process of the game.
apiVersion: agones.dev/v1
kind: Fleet
metadata:
  name: duels
spec:
  replicas: 2
  template:
    metadata:
      annotations:
        stadion.dev/reuse: "100"
    spec:
      ports: [{containerPort: 7654, protocol: TCP}]
      template:
        spec:
          containers: [{name: game, image: "stadion-game:example", command: [/game]}]
