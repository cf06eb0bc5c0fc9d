# A game that runs outside the cluster, such as on your laptop. It gets no pod, is Ready at once and can be allocated.
apiVersion: agones.dev/v1
kind: GameServer
metadata:
  name: laptop
  annotations:
    agones.dev/dev-address: 192.0.2.10
spec:
  ports:
    - name: web
      portPolicy: Static
      hostPort: 7654
      protocol: TCP
  # Required, but not used.
  template: {}
