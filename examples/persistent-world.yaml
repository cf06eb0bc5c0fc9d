# Two worlds that keep their name and URL when their pod is replaced: world-0.localhost and world-1.localhost
# The StatefulSet runs the pods, and the game needs no SDK. Add volumeClaimTemplates for storage.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: world
spec:
  replicas: 2
  selector:
    matchLabels:
      app: world
  template:
    metadata:
      labels:
        app: world
        stadion.dev/adopt: "true"
      annotations:
        octops.io/gameserver-ingress-mode: domain
        octops.io/gameserver-ingress-domain: localhost
        octops.io/ingress-class-name: traefik
    spec:
      containers:
        - name: game
          image: stadion-game:example
          ports:
            - name: web
              containerPort: 7654
          readinessProbe:
            tcpSocket:
              port: web
            periodSeconds: 2
