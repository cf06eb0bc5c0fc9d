# The image of the controller and of every game's sidecar.
image:
  repository: stadion
  # The chart's appVersion if empty.
  tag: ""
  pullPolicy: IfNotPresent

replicas: 1

# Further flags for `stadion controller`.
extraArgs: []

resources:
  requests:
    cpu: 100m
    memory: 64Mi
