# Takes one server of the fleet `arena`. Use `kubectl create`, not `apply`: an allocation is not stored.
#
#   kubectl create -f examples/allocation.yaml -o jsonpath='{.status.metadata.annotations.stadion\.dev/url}'
apiVersion: allocation.agones.dev/v1
kind: GameServerAllocation
spec:
  selectors:
    - matchLabels:
        agones.dev/fleet: arena
  metadata:
    annotations:
      # Optional. Every request with this id gets the same server, so a retry is safe. Use a new id for each match.
      stadion.dev/session-id: first-match
