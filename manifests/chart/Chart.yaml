apiVersion: v2
name: stadion
description: Runs dedicated game servers on Kubernetes and gives each its own URL
type: application
version: 0.1.0
appVersion: 0.1.0
