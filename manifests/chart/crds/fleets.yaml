# Generated from the Rust types by `UPDATE_MANIFESTS=1 cargo test manifests`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: fleets.agones.dev
spec:
  group: agones.dev
  names:
    kind: Fleet
    plural: fleets
    shortNames:
    - flt
    singular: fleet
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.scheduling
      name: Scheduling
      type: string
    - jsonPath: .spec.replicas
      name: Desired
      type: integer
    - jsonPath: .status.replicas
      name: Current
      type: integer
    - jsonPath: .status.allocatedReplicas
      name: Allocated
      type: integer
    - jsonPath: .status.readyReplicas
      name: Ready
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.routableReplicas
      name: Routable
      priority: 1
      type: integer
    name: v1
    schema:
      openAPIV3Schema:
        description: A number of identical game servers, replaced when their template changes.
        properties:
          spec:
            properties:
              allocationOverflow:
                description: >-
                  Marks for the Allocated servers in excess of `replicas`, or made from an
                  earlier template.
                properties:
                  annotations:
                    additionalProperties:
                      type: string
                    type: object
                  labels:
                    additionalProperties:
                      type: string
                    type: object
                type: object
              priorities:
                description: >-
                  Which servers go first in a scale-down, by the free capacity of a counter or
                  list.
                items:
                  properties:
                    key:
                      type: string
                    order:
                      default: Ascending
                      description: Ascending puts the least free capacity first.
                      enum:
                      - Ascending
                      - Descending
                      - ""
                      type: string
                    type:
                      enum:
                      - Counter
                      - List
                      - ""
                      type: string
                  required:
                  - type
                  - key
                  type: object
                type: array
              replicas:
                default: 0
                description: How many servers to keep, Allocated and Reserved ones included.
                format: int32
                maximum: 100000
                minimum: 0
                type: integer
              scheduling:
                default: Packed
                description: >-
                  Packed fills nodes one by one and empties the least used first; Distributed
                  removes the oldest server first.
                enum:
                - Packed
                - Distributed
                - ""
                type: string
              strategy:
                description: >-
                  How servers are replaced when the template changes. Allocated and Reserved ones
                  never are.
                properties:
                  rollingUpdate:
                    properties:
                      maxSurge:
                        description: "How far the Fleet may grow beyond `replicas`: a number, or a percentage of `replicas`. Default 25%."
                        x-kubernetes-int-or-string: true
                      maxUnavailable:
                        description: |-
                          How many of the servers that should be waiting for a match may be missing: a number, or a percentage of
                          them. Default 25%.
                        x-kubernetes-int-or-string: true
                    type: object
                  type:
                    enum:
                    - RollingUpdate
                    - Recreate
                    - ""
                    type: string
                type: object
              template:
                properties:
                  metadata:
                    description: Labels and annotations for each copy.
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        type: object
                      labels:
                        additionalProperties:
                          type: string
                        type: object
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  spec:
                    properties:
                      container:
                        description: The container that runs the game. Required if the pod has several.
                        type: string
                      counters:
                        additionalProperties:
                          properties:
                            capacity:
                              format: int64
                              minimum: 0
                              type: integer
                            count:
                              format: int64
                              minimum: 0
                              type: integer
                          type: object
                        description: Initial counters, by name.
                        maxProperties: 1000
                        type: object
                      eviction:
                        description: Whether a node drain or the cluster autoscaler may evict the pod.
                        properties:
                          safe:
                            enum:
                            - Never
                            - OnUpgrade
                            - Always
                            - ""
                            type: string
                        type: object
                      health:
                        description: >-
                          The game must ping the SDK every period; too many missed pings in a row make it
                          Unhealthy.
                        properties:
                          disabled:
                            type: boolean
                          failureThreshold:
                            description: Default 3.
                            format: int32
                            minimum: 1
                            type: integer
                          initialDelaySeconds:
                            description: Seconds from the start of the game's container to the first check. Default 5.
                            format: int32
                            minimum: 0
                            type: integer
                          periodSeconds:
                            description: Default 5.
                            format: int32
                            minimum: 0
                            type: integer
                        type: object
                      immutableReplicas:
                        description: >-
                          Always 1. It backs the scale subresource, through which a disruption budget
                          counts the pod.
                        format: int32
                        maximum: 1
                        minimum: 1
                        type: integer
                      lists:
                        additionalProperties:
                          properties:
                            capacity:
                              format: int64
                              maximum: 1000
                              minimum: 0
                              type: integer
                            values:
                              items:
                                type: string
                              maxItems: 1000
                              type: array
                          type: object
                        description: Initial lists, by name.
                        maxProperties: 1000
                        type: object
                      players:
                        description: "Not supported: use a list."
                        properties:
                          initialCapacity:
                            format: int64
                            minimum: 0
                            type: integer
                        type: object
                      ports:
                        description: The ports that players connect to.
                        items:
                          properties:
                            container:
                              description: The container that listens, if not the game's.
                              type: string
                            containerPort:
                              format: int32
                              maximum: 65535
                              minimum: 0
                              type: integer
                            hostPort:
                              format: int32
                              maximum: 65535
                              minimum: 0
                              type: integer
                            name:
                              type: string
                            portPolicy:
                              description: |-
                                Dynamic: any free host port. Static: `hostPort`. Passthrough: any free port, the same in the container.
                                None: no host port.
                              enum:
                              - Dynamic
                              - Static
                              - Passthrough
                              - None
                              - ""
                              type: string
                            protocol:
                              enum:
                              - UDP
                              - TCP
                              - TCPUDP
                              - ""
                              type: string
                            range:
                              description: The named range that a Dynamic or Passthrough port is taken from.
                              type: string
                          type: object
                        maxItems: 500
                        type: array
                      scheduling:
                        description: Packed fills nodes one by one; Distributed leaves placement to the scheduler.
                        enum:
                        - Packed
                        - Distributed
                        - ""
                        type: string
                      sdkServer:
                        description: The sidecar that the game's SDK talks to.
                        properties:
                          grpcPort:
                            description: Default 9357.
                            format: int32
                            maximum: 65535
                            minimum: 0
                            type: integer
                          httpPort:
                            description: Default 9358.
                            format: int32
                            maximum: 65535
                            minimum: 0
                            type: integer
                          logLevel:
                            enum:
                            - Info
                            - Error
                            - Debug
                            - Trace
                            - ""
                            type: string
                        type: object
                      template:
                        description: The pod that runs this server.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    required:
                    - template
                    type: object
                required:
                - spec
                type: object
            required:
            - template
            type: object
          status:
            default:
              allocatedReplicas: 0
              allocations: 0
              readyReplicas: 0
              replicas: 0
              reservedReplicas: 0
              routableReplicas: 0
              updatedReplicas: 0
            description: What a set and a fleet both report about their servers.
            properties:
              allocatedReplicas:
                default: 0
                format: int32
                type: integer
              allocations:
                default: 0
                description: How many allocations the Fleet has served.
                format: int64
                type: integer
              conditions:
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              counters:
                additionalProperties:
                  description: One counter or list, summed over servers.
                  properties:
                    allocatedCapacity:
                      default: 0
                      format: int64
                      type: integer
                    allocatedCount:
                      default: 0
                      format: int64
                      type: integer
                    capacity:
                      default: 0
                      format: int64
                      type: integer
                    count:
                      default: 0
                      format: int64
                      type: integer
                  type: object
                type: object
              labelSelector:
                description: Selects the member GameServers.
                type: string
              lastAllocationTime:
                description: When the latest of them was made.
                type: string
              lists:
                additionalProperties:
                  description: One counter or list, summed over servers.
                  properties:
                    allocatedCapacity:
                      default: 0
                      format: int64
                      type: integer
                    allocatedCount:
                      default: 0
                      format: int64
                      type: integer
                    capacity:
                      default: 0
                      format: int64
                      type: integer
                    count:
                      default: 0
                      format: int64
                      type: integer
                  type: object
                type: object
              maintainingReplicas:
                description: >-
                  Servers under maintenance that are neither Allocated nor Reserved. They count
                  in `replicas` only.
                format: int32
                type: integer
              observedGeneration:
                format: int64
                type: integer
              players:
                properties:
                  capacity:
                    default: 0
                    format: int64
                    type: integer
                  count:
                    default: 0
                    format: int64
                    type: integer
                type: object
              readyReplicas:
                default: 0
                format: int32
                type: integer
              replicas:
                default: 0
                format: int32
                type: integer
              reservedReplicas:
                default: 0
                format: int32
                type: integer
              routableReplicas:
                default: 0
                description: "Ready servers that an allocation can pick: those with a working route, or that ask for none."
                format: int32
                type: integer
              updatedReplicas:
                default: 0
                description: Servers made from the present template.
                format: int32
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      scale:
        labelSelectorPath: .status.labelSelector
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
      status: {}
