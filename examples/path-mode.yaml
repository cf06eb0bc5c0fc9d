# All servers share one host name: example.com/<server>
apiVersion: agones.dev/v1
kind: Fleet
metadata:
  name: paths
spec:
  replicas: 1
  template:
    metadata:
      annotations:
        octops.io/gameserver-ingress-mode: path
        octops.io/gameserver-ingress-fqdn: example.com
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
