# One server on its own, at solo.example.com. Nothing replaces it when it ends.
apiVersion: agones.dev/v1
kind: GameServer
metadata:
  name: solo
  annotations:
    octops.io/gameserver-ingress-mode: domain
    octops.io/gameserver-ingress-domain: example.com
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
          image: stadion-game:example
