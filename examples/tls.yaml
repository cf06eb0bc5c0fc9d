# https://<server>.example.com, with one wildcard certificate for all servers.
apiVersion: agones.dev/v1
kind: Fleet
metadata:
  name: secure
spec:
  replicas: 1
  template:
    metadata:
      annotations:
        octops.io/gameserver-ingress-mode: domain
        octops.io/gameserver-ingress-domain: example.com
        octops.io/ingress-class-name: traefik
        octops.io/terminate-tls: "true"
        # A TLS Secret for *.example.com in this namespace.
        octops.io/tls-secret-name: wildcard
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
