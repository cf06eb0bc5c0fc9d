# The image of the controller and of every game's sidecar.
image:
  repository: stadion
  # The chart's appVersion if empty.
  tag: ""
  pullPolicy: IfNotPresent

# Manage only routes, beside a running Agones. Install with --skip-crds.
companion: false

replicas: 1

# Further flags for `stadion controller`.
extraArgs: []

resources:
  requests:
    cpu: 100m
    memory: 64Mi
