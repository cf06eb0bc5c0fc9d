# Prometheus alerting rules. The chart's metrics.alerts makes a PrometheusRule of them.
groups:
  - name: stadion
    rules:
      - alert: StadionHasNoLeader
        expr: absent(stadion_leader == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No Stadion replica is reconciling. Matches go on, but nothing is scaled, replaced or repaired.
      - alert: StadionFleetHasNoServerToGive
        expr: |
          agones_fleets_replicas_count{type="routable"} == 0
          and ignoring (type) agones_fleets_replicas_count{type="desired"} > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Fleet {{ $labels.namespace }}/{{ $labels.name }} has no Ready, routable server."
      - alert: StadionFleetIsFull
        expr: |
          agones_fleet_autoscalers_limited == 1
          and on (namespace, fleet_name) label_replace(
            agones_fleets_replicas_count{type="allocated"} >= ignoring (type) (agones_fleets_replicas_count{type="desired"} > 0),
            "fleet_name", "$1", "name", "(.*)")
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Every server that Fleet {{ $labels.namespace }}/{{ $labels.fleet_name }} may have is Allocated. Raise its autoscaler's maximum."
      - alert: StadionAllocationsRefused
        expr: |
          sum by (fleet_name, status) (
            agones_gameserver_allocations_duration_seconds_count{status!="Allocated"}
              unless agones_gameserver_allocations_duration_seconds_count offset 5m
            or increase(agones_gameserver_allocations_duration_seconds_count{status!="Allocated"}[5m])
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: "Allocations from Fleet {{ $labels.fleet_name }} are being refused ({{ $labels.status }})."
      - alert: StadionRoutesBroken
        expr: sum by (namespace, fleet_name, problem) (stadion_routes{problem!~"none|pending|disabled"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Routes of {{ $labels.namespace }}/{{ $labels.fleet_name }} have a problem ({{ $labels.problem }}). Run stadion status."
      - alert: StadionServersFailing
        expr: sum by (namespace, fleet_name) (increase(agones_gameservers_total{type=~"Unhealthy|Error"}[15m])) > 5
        labels: {severity: warning}
        annotations:
          summary: "Servers of {{ $labels.namespace }}/{{ $labels.fleet_name }} keep failing."
      - alert: StadionAutoscalerCannotScale
        expr: agones_fleet_autoscalers_able_to_scale == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Autoscaler {{ $labels.namespace }}/{{ $labels.name }} cannot scale. Its status says why."
      - alert: StadionApiRequestsFailing
        expr: |
          sum(rate(agones_k8s_client_http_request_total{status_code=~"429|5..|<error>"}[5m]))
          / sum(rate(agones_k8s_client_http_request_total[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: More than a tenth of Stadion's requests to the API server fail.
      - alert: StadionQueueBackedUp
        expr: min_over_time(agones_k8s_client_workqueue_depth[15m]) > 200
        labels: {severity: warning}
        annotations:
          summary: "Stadion's queue of {{ $labels.queue_name }} has not drained for 15 minutes."
