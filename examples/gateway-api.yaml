# An HTTPRoute for each server, in place of an Ingress.
apiVersion: agones.dev/v1
kind: Fleet
metadata:
  name: gated
spec:
  replicas: 1
  template:
    metadata:
      annotations:
        octops.io/gameserver-ingress-mode: domain
        octops.io/gameserver-ingress-domain: example.com
        octops.io/router-backend: gateway
        # The Gateway must allow routes from this namespace.
        octops.io/gateway-name: traefik
        octops.io/gateway-namespace: traefik
        octops.io/gateway-section-name: http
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
