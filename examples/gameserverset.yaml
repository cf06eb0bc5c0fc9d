# Three servers of the example game, each at its own host name: <server>.localhost
apiVersion: agones.dev/v1
kind: GameServerSet
metadata:
  name: arena
spec:
  replicas: 3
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
              # `cargo demo` builds this image from examples/game.
              image: stadion-game:example
