# Generated from manifests/chart by `UPDATE_MANIFESTS=1 cargo test manifests`.
apiVersion: v1
kind: Namespace
metadata:
  name: stadion-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
# Source: stadion/crds/fleetautoscalers.yaml
# Generated from the Rust types by `UPDATE_MANIFESTS=1 cargo test manifests`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: fleetautoscalers.autoscaling.agones.dev
spec:
  group: autoscaling.agones.dev
  names:
    kind: FleetAutoscaler
    plural: fleetautoscalers
    shortNames:
    - fas
    singular: fleetautoscaler
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.fleetName
      name: Fleet
      type: string
    - jsonPath: .spec.policy.type
      name: Policy
      type: string
    - jsonPath: .status.desiredReplicas
      name: Desired
      type: integer
    - jsonPath: .status.ableToScale
      name: Able
      type: boolean
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: Sets the `replicas` of a Fleet.
        properties:
          spec:
            properties:
              fleetName:
                description: A Fleet in the same namespace.
                type: string
              policy:
                description: A `type`, and the field of that name in lower case.
                properties:
                  buffer:
                    description: Keeps spare servers beyond the Allocated ones.
                    properties:
                      bufferSize:
                        description: A number of servers, or a percentage of the Fleet.
                        x-kubernetes-int-or-string: true
                      maxReplicas:
                        format: int32
                        type: integer
                      minReplicas:
                        format: int32
                        type: integer
                    type: object
                  chain:
                    description: The first entry that is active and does not fail decides.
                    items:
                      description: A `type`, and the field of that name in lower case.
                      properties:
                        buffer:
                          description: Keeps spare servers beyond the Allocated ones.
                          properties:
                            bufferSize:
                              description: A number of servers, or a percentage of the Fleet.
                              x-kubernetes-int-or-string: true
                            maxReplicas:
                              format: int32
                              type: integer
                            minReplicas:
                              format: int32
                              type: integer
                          type: object
                        counter:
                          description: Keeps free capacity in a counter or list, summed over the Fleet.
                          properties:
                            bufferSize:
                              description: An amount of free capacity, or a percentage of all capacity.
                              x-kubernetes-int-or-string: true
                            key:
                              type: string
                            maxCapacity:
                              format: int64
                              type: integer
                            minCapacity:
                              format: int64
                              type: integer
                          type: object
                        id:
                          description: Names the entry in the status.
                          type: string
                        list:
                          description: Keeps free capacity in a counter or list, summed over the Fleet.
                          properties:
                            bufferSize:
                              description: An amount of free capacity, or a percentage of all capacity.
                              x-kubernetes-int-or-string: true
                            key:
                              type: string
                            maxCapacity:
                              format: int64
                              type: integer
                            minCapacity:
                              format: int64
                              type: integer
                          type: object
                        schedule:
                          description: Applies a policy at certain times.
                          properties:
                            activePeriod:
                              properties:
                                duration:
                                  description: Such as `2h45m`. Default unlimited.
                                  type: string
                                startCron:
                                  description: "Five fields: minute, hour, day, month, weekday."
                                  type: string
                                timezone:
                                  description: An IANA name. Default UTC.
                                  type: string
                              type: object
                            between:
                              description: RFC 3339 times, each optional.
                              properties:
                                end:
                                  type: string
                                start:
                                  type: string
                              type: object
                            policy:
                              description: A `type`, and the field of that name in lower case.
                              properties:
                                buffer:
                                  description: Keeps spare servers beyond the Allocated ones.
                                  properties:
                                    bufferSize:
                                      description: A number of servers, or a percentage of the Fleet.
                                      x-kubernetes-int-or-string: true
                                    maxReplicas:
                                      format: int32
                                      type: integer
                                    minReplicas:
                                      format: int32
                                      type: integer
                                  type: object
                                counter:
                                  description: Keeps free capacity in a counter or list, summed over the Fleet.
                                  properties:
                                    bufferSize:
                                      description: An amount of free capacity, or a percentage of all capacity.
                                      x-kubernetes-int-or-string: true
                                    key:
                                      type: string
                                    maxCapacity:
                                      format: int64
                                      type: integer
                                    minCapacity:
                                      format: int64
                                      type: integer
                                  type: object
                                list:
                                  description: Keeps free capacity in a counter or list, summed over the Fleet.
                                  properties:
                                    bufferSize:
                                      description: An amount of free capacity, or a percentage of all capacity.
                                      x-kubernetes-int-or-string: true
                                    key:
                                      type: string
                                    maxCapacity:
                                      format: int64
                                      type: integer
                                    minCapacity:
                                      format: int64
                                      type: integer
                                  type: object
                                type:
                                  default: Buffer
                                  enum:
                                  - Buffer
                                  - Counter
                                  - List
                                  - Webhook
                                  - Schedule
                                  - Chain
                                  - Wasm
                                  - ""
                                  type: string
                                wasm:
                                  description: "Not supported: use a webhook."
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                webhook:
                                  description: Asks an HTTP server, named by `url` or by `service`.
                                  properties:
                                    caBundle:
                                      description: >-
                                        The PEM certificates to trust, in place of the public authorities. With them a
                                        `service` is called over HTTPS.
                                      format: byte
                                      type: string
                                    service:
                                      properties:
                                        name:
                                          type: string
                                        namespace:
                                          description: Default `default`.
                                          type: string
                                        path:
                                          type: string
                                        port:
                                          description: Default 8000.
                                          format: int32
                                          maximum: 65535
                                          minimum: 0
                                          type: integer
                                      type: object
                                    url:
                                      type: string
                                  type: object
                              type: object
                          required:
                          - policy
                          type: object
                        type:
                          default: Buffer
                          enum:
                          - Buffer
                          - Counter
                          - List
                          - Webhook
                          - Schedule
                          - Chain
                          - Wasm
                          - ""
                          type: string
                        wasm:
                          description: "Not supported: use a webhook."
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        webhook:
                          description: Asks an HTTP server, named by `url` or by `service`.
                          properties:
                            caBundle:
                              description: >-
                                The PEM certificates to trust, in place of the public authorities. With them a
                                `service` is called over HTTPS.
                              format: byte
                              type: string
                            service:
                              properties:
                                name:
                                  type: string
                                namespace:
                                  description: Default `default`.
                                  type: string
                                path:
                                  type: string
                                port:
                                  description: Default 8000.
                                  format: int32
                                  maximum: 65535
                                  minimum: 0
                                  type: integer
                              type: object
                            url:
                              type: string
                          type: object
                      type: object
                    maxItems: 100
                    type: array
                  counter:
                    description: Keeps free capacity in a counter or list, summed over the Fleet.
                    properties:
                      bufferSize:
                        description: An amount of free capacity, or a percentage of all capacity.
                        x-kubernetes-int-or-string: true
                      key:
                        type: string
                      maxCapacity:
                        format: int64
                        type: integer
                      minCapacity:
                        format: int64
                        type: integer
                    type: object
                  list:
                    description: Keeps free capacity in a counter or list, summed over the Fleet.
                    properties:
                      bufferSize:
                        description: An amount of free capacity, or a percentage of all capacity.
                        x-kubernetes-int-or-string: true
                      key:
                        type: string
                      maxCapacity:
                        format: int64
                        type: integer
                      minCapacity:
                        format: int64
                        type: integer
                    type: object
                  schedule:
                    description: Applies a policy at certain times.
                    properties:
                      activePeriod:
                        properties:
                          duration:
                            description: Such as `2h45m`. Default unlimited.
                            type: string
                          startCron:
                            description: "Five fields: minute, hour, day, month, weekday."
                            type: string
                          timezone:
                            description: An IANA name. Default UTC.
                            type: string
                        type: object
                      between:
                        description: RFC 3339 times, each optional.
                        properties:
                          end:
                            type: string
                          start:
                            type: string
                        type: object
                      policy:
                        description: A `type`, and the field of that name in lower case.
                        properties:
                          buffer:
                            description: Keeps spare servers beyond the Allocated ones.
                            properties:
                              bufferSize:
                                description: A number of servers, or a percentage of the Fleet.
                                x-kubernetes-int-or-string: true
                              maxReplicas:
                                format: int32
                                type: integer
                              minReplicas:
                                format: int32
                                type: integer
                            type: object
                          counter:
                            description: Keeps free capacity in a counter or list, summed over the Fleet.
                            properties:
                              bufferSize:
                                description: An amount of free capacity, or a percentage of all capacity.
                                x-kubernetes-int-or-string: true
                              key:
                                type: string
                              maxCapacity:
                                format: int64
                                type: integer
                              minCapacity:
                                format: int64
                                type: integer
                            type: object
                          list:
                            description: Keeps free capacity in a counter or list, summed over the Fleet.
                            properties:
                              bufferSize:
                                description: An amount of free capacity, or a percentage of all capacity.
                                x-kubernetes-int-or-string: true
                              key:
                                type: string
                              maxCapacity:
                                format: int64
                                type: integer
                              minCapacity:
                                format: int64
                                type: integer
                            type: object
                          type:
                            default: Buffer
                            enum:
                            - Buffer
                            - Counter
                            - List
                            - Webhook
                            - Schedule
                            - Chain
                            - Wasm
                            - ""
                            type: string
                          wasm:
                            description: "Not supported: use a webhook."
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          webhook:
                            description: Asks an HTTP server, named by `url` or by `service`.
                            properties:
                              caBundle:
                                description: >-
                                  The PEM certificates to trust, in place of the public authorities. With them a
                                  `service` is called over HTTPS.
                                format: byte
                                type: string
                              service:
                                properties:
                                  name:
                                    type: string
                                  namespace:
                                    description: Default `default`.
                                    type: string
                                  path:
                                    type: string
                                  port:
                                    description: Default 8000.
                                    format: int32
                                    maximum: 65535
                                    minimum: 0
                                    type: integer
                                type: object
                              url:
                                type: string
                            type: object
                        type: object
                    required:
                    - policy
                    type: object
                  type:
                    default: Buffer
                    enum:
                    - Buffer
                    - Counter
                    - List
                    - Webhook
                    - Schedule
                    - Chain
                    - Wasm
                    - ""
                    type: string
                  wasm:
                    description: "Not supported: use a webhook."
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  webhook:
                    description: Asks an HTTP server, named by `url` or by `service`.
                    properties:
                      caBundle:
                        description: >-
                          The PEM certificates to trust, in place of the public authorities. With them a
                          `service` is called over HTTPS.
                        format: byte
                        type: string
                      service:
                        properties:
                          name:
                            type: string
                          namespace:
                            description: Default `default`.
                            type: string
                          path:
                            type: string
                          port:
                            description: Default 8000.
                            format: int32
                            maximum: 65535
                            minimum: 0
                            type: integer
                        type: object
                      url:
                        type: string
                    type: object
                type: object
              sync:
                description: How often the Fleet may shrink, and a webhook is asked.
                properties:
                  fixedInterval:
                    properties:
                      seconds:
                        description: Default 30.
                        format: int32
                        type: integer
                    type: object
                  type:
                    default: FixedInterval
                    enum:
                    - FixedInterval
                    - ""
                    type: string
                type: object
            required:
            - fleetName
            - policy
            type: object
          status:
            default:
              ableToScale: false
              currentReplicas: 0
              desiredReplicas: 0
              scalingLimited: false
            properties:
              ableToScale:
                default: false
                description: If false, the Ready condition says why.
                type: boolean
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
              currentReplicas:
                default: 0
                format: int32
                type: integer
              desiredReplicas:
                default: 0
                format: int32
                type: integer
              lastAppliedPolicy:
                description: The policy's type, or `Chain:<id>:<type>`.
                type: string
              lastScaleTime:
                description: >-
                  Time is a wrapper around time.Time which supports correct marshaling to YAML
                  and JSON.  Wrappers are provided for many of the factory methods that the time
                  package offers.
                format: date-time
                type: string
              observedGeneration:
                format: int64
                type: integer
              scalingLimited:
                default: false
                description: Whether the policy's minimum or maximum decided.
                type: boolean
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
# Source: stadion/crds/fleets.yaml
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
---
# Source: stadion/crds/gameserverallocationpolicies.yaml
# Generated from the Rust types by `UPDATE_MANIFESTS=1 cargo test manifests`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gameserverallocationpolicies.multicluster.agones.dev
spec:
  group: multicluster.agones.dev
  names:
    kind: GameServerAllocationPolicy
    plural: gameserverallocationpolicies
    shortNames:
    - gsap
    singular: gameserverallocationpolicy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.connectionInfo.clusterName
      name: Cluster
      type: string
    - jsonPath: .spec.priority
      name: Priority
      type: integer
    - jsonPath: .spec.weight
      name: Weight
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: >-
          One cluster that an allocation with `multiClusterSetting` may take a server
          from.
        properties:
          spec:
            properties:
              connectionInfo:
                properties:
                  allocationEndpoints:
                    description: >-
                      The cluster's allocator service, as HOST or HOST:PORT. With none it is this
                      cluster.
                    items:
                      type: string
                    maxItems: 16
                    type: array
                  clusterName:
                    description: Each name is tried once.
                    type: string
                  namespace:
                    description: Where the servers are, in that cluster.
                    type: string
                  secretName:
                    description: >-
                      A Secret in the policy's namespace, with the client's tls.crt and tls.key, and
                      perhaps a ca.crt.
                    type: string
                  serverCa:
                    description: >-
                      PEM certificates to trust beside ca.crt. With neither, the public authorities
                      are trusted.
                    format: byte
                    type: string
                required:
                - namespace
                type: object
              priority:
                description: Lower ones are tried first.
                format: int32
                minimum: 0
                type: integer
              weight:
                description: >-
                  Its share of the first tries among those of its priority. With 0 it is never
                  tried.
                format: int64
                minimum: 0
                type: integer
            required:
            - priority
            - weight
            - connectionInfo
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
---
# Source: stadion/crds/gameserverfailures.yaml
# Generated from the Rust types by `UPDATE_MANIFESTS=1 cargo test manifests`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gameserverfailures.stadion.dev
spec:
  group: stadion.dev
  names:
    kind: GameServerFailure
    plural: gameserverfailures
    shortNames:
    - gsf
    singular: gameserverfailure
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.labels.agones\.dev/gameserver
      name: Server
      type: string
    - jsonPath: .cause
      name: Cause
      type: string
    - jsonPath: .exitCode
      name: Exit
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: >-
          What was known of a GameServer when it failed. Its labels name the server and
          its Fleet.
        properties:
          cause:
            default: Other
            enum:
            - Other
            - Crashed
            - OutOfMemory
            - MissedPings
            - EndedBeforeReady
            - Evicted
            - PodDeleted
            - NodeLost
            - Refused
            - ""
            type: string
          exitCode:
            description: Set if the game's process had ended.
            format: int32
            type: integer
          log:
            description: The last lines that the game wrote.
            type: string
          logProblem:
            description: Why the log could not be read.
            type: string
          message:
            default: ""
            type: string
          nodeName:
            type: string
          sessionId:
            type: string
          signal:
            description: The signal that the exit code stands for, if it does.
            format: int32
            type: integer
          wasInMatch:
            type: boolean
        type: object
    served: true
    storage: true
---
# Source: stadion/crds/gameservers.yaml
# Generated from the Rust types by `UPDATE_MANIFESTS=1 cargo test manifests`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gameservers.agones.dev
spec:
  group: agones.dev
  names:
    kind: GameServer
    plural: gameservers
    shortNames:
    - gs
    singular: gameserver
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.state
      name: State
      type: string
    - jsonPath: .status.address
      name: Address
      type: string
    - jsonPath: .status.ports[0].port
      name: Port
      type: string
    - jsonPath: .status.nodeName
      name: Node
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .metadata.annotations.stadion\.dev/url
      name: URL
      priority: 1
      type: string
    - jsonPath: .metadata.labels.stadion\.dev/routable
      name: Routable
      priority: 1
      type: string
    - jsonPath: .metadata.annotations.stadion\.dev/connections
      name: Connections
      priority: 1
      type: string
    - jsonPath: .metadata.labels.stadion\.dev/ops-state
      name: Ops-State
      priority: 1
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: One dedicated game server.
        properties:
          spec:
            properties:
              container:
                description: The container that runs the game. Required if the pod has several.
                type: string
              counters:
                additionalProperties:
                  properties:
                    capacity:
                      default: 1000
                      format: int64
                      minimum: 0
                      type: integer
                    count:
                      default: 0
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
                    default: Never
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
                default: 1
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
                      default: 1000
                      format: int64
                      maximum: 1000
                      minimum: 0
                      type: integer
                    values:
                      default: []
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
                      default: Dynamic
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
                      default: UDP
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
                default: Packed
                description: Packed fills nodes one by one; Distributed leaves placement to the scheduler.
                enum:
                - Packed
                - Distributed
                - ""
                type: string
              sdkServer:
                default:
                  logLevel: Info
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
                    default: Info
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
          status:
            default:
              immutableReplicas: 1
            properties:
              address:
                description: The address of the node.
                type: string
              addresses:
                description: Every address of the node, then those of the pod.
                items:
                  properties:
                    address:
                      type: string
                    type:
                      type: string
                  type: object
                nullable: true
                type: array
              counters:
                additionalProperties:
                  properties:
                    capacity:
                      default: 1000
                      format: int64
                      minimum: 0
                      type: integer
                    count:
                      default: 0
                      format: int64
                      minimum: 0
                      type: integer
                  type: object
                type: object
              eviction:
                description: Whether a node drain or the cluster autoscaler may evict the pod.
                properties:
                  safe:
                    default: Never
                    enum:
                    - Never
                    - OnUpgrade
                    - Always
                    - ""
                    type: string
                type: object
              immutableReplicas:
                default: 1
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
                      default: 1000
                      format: int64
                      maximum: 1000
                      minimum: 0
                      type: integer
                    values:
                      default: []
                      items:
                        type: string
                      maxItems: 1000
                      type: array
                  type: object
                type: object
              nodeName:
                type: string
              players:
                nullable: true
                properties:
                  capacity:
                    default: 0
                    format: int64
                    type: integer
                  count:
                    default: 0
                    format: int64
                    type: integer
                  ids:
                    default: []
                    items:
                      type: string
                    type: array
                type: object
              ports:
                items:
                  properties:
                    name:
                      type: string
                    port:
                      default: 0
                      format: int32
                      maximum: 65535
                      minimum: 0
                      type: integer
                  type: object
                nullable: true
                type: array
              reservedUntil:
                description: >-
                  Time is a wrapper around time.Time which supports correct marshaling to YAML
                  and JSON.  Wrappers are provided for many of the factory methods that the time
                  package offers.
                format: date-time
                nullable: true
                type: string
              state:
                enum:
                - New
                - PortAllocation
                - Creating
                - Starting
                - Scheduled
                - RequestReady
                - Ready
                - Reserved
                - Allocated
                - Unhealthy
                - Error
                - Shutdown
                - ""
                type: string
            type: object
        required:
        - spec
        type: object
    selectableFields:
    - jsonPath: .status.state
    - jsonPath: .status.nodeName
    served: true
    storage: true
    subresources:
      scale:
        specReplicasPath: .spec.immutableReplicas
        statusReplicasPath: .status.immutableReplicas
---
# Source: stadion/crds/gameserversets.yaml
# Generated from the Rust types by `UPDATE_MANIFESTS=1 cargo test manifests`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gameserversets.agones.dev
spec:
  group: agones.dev
  names:
    kind: GameServerSet
    plural: gameserversets
    shortNames:
    - gss
    - gsset
    singular: gameserverset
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
        description: A number of identical game servers.
        properties:
          spec:
            properties:
              allocationOverflow:
                description: Marks for the Allocated servers in excess of `replicas`.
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
              readyReplicas: 0
              replicas: 0
              reservedReplicas: 0
              routableReplicas: 0
              shutdownReplicas: 0
            description: What a set and a fleet both report about their servers.
            properties:
              allocatedReplicas:
                default: 0
                format: int32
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
              shutdownReplicas:
                default: 0
                description: Servers that are being deleted. They count nowhere else.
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
---
# Source: stadion/templates/priority-class.yaml
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: stadion
  labels:
    app.kubernetes.io/name: stadion
value: 1000000
# The pod that made way could be a match.
preemptionPolicy: Never
description: Stadion's own pods are scheduled first and evicted last.
---
# Source: stadion/templates/deployment.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: stadion
  namespace: stadion-system
  labels:
    app.kubernetes.io/name: stadion
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: stadion
---
# Source: stadion/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: stadion
  namespace: stadion-system
  labels:
    app.kubernetes.io/name: stadion
---
# Source: stadion/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: stadion
  labels:
    app.kubernetes.io/name: stadion
rules:
  - apiGroups: [networking.k8s.io]
    resources: [ingressclasses]
    verbs: [list, watch]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [gateways]
    verbs: [list, watch]
  # To leave alone the hosts that others serve, and to find each proxy and its replicas
  - apiGroups: [networking.k8s.io]
    resources: [ingresses]
    verbs: [list, watch]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [httproutes]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [services]
    verbs: [list, watch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list]
  # To tell whose Middleware a name such as red-team-keys is
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch]
  # To notice when these are installed
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames:
      - certificates.cert-manager.io
      - gameserverallocationpolicies.multicluster.agones.dev
      - gameserverfailures.stadion.dev
      - gateways.gateway.networking.k8s.io
      - httproutes.gateway.networking.k8s.io
      - middlewares.traefik.io
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch]
  # To stop while Agones is running
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [agones-controller]
    verbs: [list, watch]
  # To publish the certificate authority
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [stadion]
    verbs: [list, watch, update]
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    resourceNames: [v1.allocation.agones.dev]
    verbs: [list, watch, update]
  - apiGroups: [agones.dev]
    resources: [gameservers]
    verbs: [list, watch, patch]
  - apiGroups: [agones.dev]
    resources: [gameservers/finalizers]
    verbs: [update]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  # Routes
  - apiGroups: [""]
    resources: [services]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [networking.k8s.io]
    resources: [ingresses]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [httproutes]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [traefik.io]
    resources: [middlewares]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [cert-manager.io]
    resources: [certificates]
    verbs: [list, watch]
  # Servers and their pods
  - apiGroups: [agones.dev]
    resources: [gameservers]
    verbs: [get, create, delete]
  - apiGroups: [agones.dev]
    resources: [gameserversets]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [agones.dev]
    resources: [fleets]
    verbs: [get, list, watch, patch]
  - apiGroups: [agones.dev]
    resources: [gameserversets/status, fleets/status]
    verbs: [patch]
  - apiGroups: [agones.dev]
    resources: [gameserversets/finalizers, fleets/finalizers]
    verbs: [update]
  - apiGroups: [autoscaling.agones.dev]
    resources: [fleetautoscalers]
    verbs: [list, watch]
  - apiGroups: [autoscaling.agones.dev]
    resources: [fleetautoscalers/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, create, patch, delete]
  # Other regions, and the client certificate that each policy names
  - apiGroups: [multicluster.agones.dev]
    resources: [gameserverallocationpolicies]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get]
  # The evidence of failures
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [stadion.dev]
    resources: [gameserverfailures]
    verbs: [get, list, watch, create, delete]
  # To know whether an adopted pod will come back
  - apiGroups: [apps]
    resources: [statefulsets]
    verbs: [get, list, watch]
  # What a namespace needs before servers can run in it
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [get, list, watch, create]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, list, watch, create]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [rolebindings]
    verbs: [get, list, watch, create]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [stadion-sdk]
    verbs: [bind]
  # Admission. PodTemplates are only ever created as dry runs.
  - apiGroups: [""]
    resources: [podtemplates]
    verbs: [create]
---
# Source: stadion/templates/rbac.yaml
# For sidecars. The controller binds it in each namespace that has servers.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: stadion-sdk
  labels:
    app.kubernetes.io/name: stadion
rules:
  - apiGroups: [agones.dev]
    resources: [gameservers]
    verbs: [get, list, watch, patch]
---
# Source: stadion/templates/rbac.yaml
# A failure holds part of a log, so it is for the roles that can read logs.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: stadion-failures
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
    app.kubernetes.io/name: stadion
rules:
  - apiGroups: [stadion.dev]
    resources: [gameserverfailures]
    verbs: [get, list, watch]
---
# Source: stadion/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: stadion
  labels:
    app.kubernetes.io/name: stadion
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: stadion
subjects:
  - kind: ServiceAccount
    name: stadion
    namespace: stadion-system
---
# Source: stadion/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: stadion
  namespace: stadion-system
  labels:
    app.kubernetes.io/name: stadion
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, update]
  # To know whether the router has a ready replica
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [watch]
  # Each session has one.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [patch, delete]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [stadion-tls, stadion-tickets, allocator-tls, allocator-client-ca]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [stadion-tls, stadion-tickets]
    verbs: [update]
---
# Source: stadion/templates/allocation.yaml
# To read the certificate authority by which the API server is recognised.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: stadion-authentication-reader
  namespace: kube-system
  labels:
    app.kubernetes.io/name: stadion
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: extension-apiserver-authentication-reader
subjects:
  - kind: ServiceAccount
    name: stadion
    namespace: stadion-system
---
# Source: stadion/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: stadion
  namespace: stadion-system
  labels:
    app.kubernetes.io/name: stadion
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: stadion
subjects:
  - kind: ServiceAccount
    name: stadion
    namespace: stadion-system
---
# Source: stadion/templates/admission.yaml
apiVersion: v1
kind: Service
metadata:
  name: stadion
  namespace: stadion-system
  labels:
    app.kubernetes.io/name: stadion
spec:
  selector:
    app.kubernetes.io/name: stadion
  ports:
    - name: webhooks
      port: 443
      targetPort: allocation-api
    - name: allocation-api
      port: 9444
      targetPort: allocation-api
    - name: rooms
      port: 9445
      targetPort: rooms
---
# Source: stadion/templates/allocation.yaml
apiVersion: v1
kind: Service
metadata:
  name: stadion-allocator
  namespace: stadion-system
  labels:
    app.kubernetes.io/name: stadion
spec:
  type: ClusterIP
  selector:
    app.kubernetes.io/name: stadion
  ports:
    - name: allocator
      port: 443
      targetPort: allocator
---
# Source: stadion/templates/deployment.yaml
apiVersion: v1
kind: Service
metadata:
  name: stadion-metrics
  namespace: stadion-system
  labels:
    app.kubernetes.io/component: metrics
    app.kubernetes.io/name: stadion
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: stadion
  ports:
    - name: metrics
      port: 8080
      targetPort: metrics
---
# Source: stadion/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: stadion
  namespace: stadion-system
  labels:
    app.kubernetes.io/name: stadion
spec:
  replicas: 2
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: stadion
  template:
    metadata:
      labels:
        app.kubernetes.io/name: stadion
      annotations:
        prometheus.io/port: "8080"
        prometheus.io/scrape: "true"
    spec:
      serviceAccountName: stadion
      affinity: {"nodeAffinity":{"preferredDuringSchedulingIgnoredDuringExecution":[{"preference":{"matchExpressions":[{"key":"agones.dev/agones-system","operator":"Exists"}]},"weight":1}]}}
      tolerations: [{"key":"agones.dev/agones-system","operator":"Exists"}]
      securityContext:
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      priorityClassName: stadion
      topologySpreadConstraints:
        - {"labelSelector":{"matchLabels":{"app.kubernetes.io/name":"stadion"}},"matchLabelKeys":["pod-template-hash"],"maxSkew":1,"topologyKey":"kubernetes.io/hostname","whenUnsatisfiable":"ScheduleAnyway"}
      containers:
        - name: controller
          image: "stadion:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - controller
            - "--sidecar-image=stadion:0.1.0"
            - --webhook-addrs=:10250
            - --allocation-api-addrs=:10250
            - --rooms-addrs=:9445
            - --allocator-addrs=:8443
            - --health-probe-addrs=:8081
            - --metrics-addrs=:8080
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
          ports:
            - name: metrics
              containerPort: 8080
            - name: health
              containerPort: 8081
            - name: allocation-api
              containerPort: 10250
            - name: rooms
              containerPort: 9445
            - name: allocator
              containerPort: 8443
          # Calls keep coming until every proxy has heard that the pod is ending.
          lifecycle:
            preStop:
              sleep:
                seconds: 5
          readinessProbe:
            httpGet:
              path: /readyz
              port: health
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet:
              path: /healthz
              port: health
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            limits:
              memory: 2Gi
            requests:
              cpu: 100m
              memory: 64Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
---
# Source: stadion/templates/allocation.yaml
# Stadion fills in the caBundle.
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata:
  name: v1.allocation.agones.dev
  labels:
    app.kubernetes.io/name: stadion
spec:
  group: allocation.agones.dev
  version: v1
  groupPriorityMinimum: 1000
  versionPriority: 15
  service:
    name: stadion
    namespace: stadion-system
    port: 9444
---
# Source: stadion/templates/admission.yaml
# Stadion fills in each caBundle. While it is down these are skipped, and the controller then reports what is wrong.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: stadion
  labels:
    app.kubernetes.io/name: stadion
webhooks:
  - name: mutate.stadion.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 5
    clientConfig:
      service:
        name: stadion
        namespace: stadion-system
        path: /mutate
    rules:
      - apiGroups: [agones.dev, autoscaling.agones.dev, multicluster.agones.dev]
        apiVersions: [v1]
        resources: [gameservers, gameserversets, fleets, fleetautoscalers, gameserverallocationpolicies]
        operations: [CREATE, UPDATE]
    matchConditions:
      - name: not-stadion
        expression: request.userInfo.username != 'system:serviceaccount:stadion-system:stadion'
      # Applying its manifest again would take a server's ports, and replacing it would take its state.
      - name: not-a-running-server-unless-its-manifest-is-written-over-it
        expression: >-
          request.operation == 'CREATE' || request.kind.kind != 'GameServer' ||
          (object.?status.?state.orValue('') == '' || object.spec != oldObject.spec) &&
          !["stadion-sdk","agones-sdk"].exists(account, request.userInfo.username.endsWith(':' + account))
---
# Source: stadion/templates/admission.yaml
# Stadion fills in each caBundle. While it is down these are skipped, and the controller then reports what is wrong.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: stadion
  labels:
    app.kubernetes.io/name: stadion
webhooks:
  - name: validate.stadion.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 5
    clientConfig:
      service:
        name: stadion
        namespace: stadion-system
        path: /validate
    rules:
      - apiGroups: [agones.dev, autoscaling.agones.dev, multicluster.agones.dev]
        apiVersions: [v1]
        resources: [gameservers, gameserversets, fleets, fleetautoscalers, gameserverallocationpolicies]
        operations: [CREATE, UPDATE]
    matchConditions:
      - name: not-stadion
        expression: request.userInfo.username != 'system:serviceaccount:stadion-system:stadion'
      # No sidecar's write changes these keys.
      - name: not-a-running-server-unless-its-route-or-controls-change
        expression: >-
          request.operation == 'CREATE' || request.kind.kind != 'GameServer' ||
          ['labels', 'annotations'].exists(m, m in object.metadata && object.metadata[m].exists(key,
            (key.startsWith('octops') || key.startsWith('stadion.dev/')) &&
            !(m in oldObject.metadata && key in oldObject.metadata[m] && oldObject.metadata[m][key] == object.metadata[m][key])))
---
# Source: stadion/templates/adoption-policy.yaml
# An adopted pod gets a GameServer and a route, so asking for that takes the right to create a GameServer.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: stadion-adoption
  labels:
    app.kubernetes.io/name: stadion
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: ["", apps, batch]
        apiVersions: ["*"]
        resources: [pods, replicationcontrollers, replicasets, deployments, statefulsets, daemonsets, jobs, cronjobs]
        operations: [CREATE, UPDATE]
  matchConditions:
    - name: asks-for-adoption
      expression: >-
        [dyn(object)].exists(it, 'stadion.dev/adopt' in
          it.spec.?jobTemplate.orValue(it).spec.?template.orValue(it).?metadata.?labels.orValue({}))
    # Kubernetes' own controllers copy templates that have passed this policy.
    - name: not-kubernetes-itself
      expression: >-
        request.userInfo.username != 'system:kube-controller-manager' &&
        !request.userInfo.username.startsWith('system:serviceaccount:kube-system:')
  variables:
    # Of the pod or its template, now and before: what a GameServer would take from it.
    - name: requests
      expression: >-
        [dyn(object), dyn(oldObject)].filter(it, it != null)
          .map(it, it.spec.?jobTemplate.orValue(it).spec.?template.orValue(it).?metadata.orValue({}))
          .map(metadata, ['labels', 'annotations'].map(field, metadata[?field].orValue({}).transformMap(key, value,
            key.startsWith('octops') || key in ['stadion.dev/adopt', 'stadion.dev/build-id', 'stadion.dev/router', 'stadion.dev/url-template'], value)))
  validations:
    - message: the label stadion.dev/adopt and the route annotations beside it need the right to create GameServers here
      reason: Forbidden
      expression: >-
        size(variables.requests) == 2 && variables.requests[0] == variables.requests[1] ||
        authorizer.group('agones.dev').resource('gameservers').namespace(request.namespace).check('create').allowed()
---
# Source: stadion/templates/sdk-policy.yaml
# RBAC cannot tie a token to one object, so this does.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: stadion-sdk
  labels:
    app.kubernetes.io/name: stadion
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [agones.dev]
        apiVersions: ["*"]
        resources: [gameservers, gameservers/*]
        operations: [CREATE, UPDATE, DELETE]
  matchConditions:
    - name: a-sidecar
      expression: >-
        request.userInfo.username.matches(r'^system:serviceaccount:[^:]+:(stadion-sdk|agones-sdk)$')
  variables:
    - name: isAnEdit
      expression: request.operation == 'UPDATE' && request.kind.kind == 'GameServer'
    - name: was
      expression: dyn(oldObject)
    - name: now
      expression: dyn(object)
  validations:
    - message: a game pod's token may only edit the GameServer of its own pod
      reason: Forbidden
      expression: >-
        variables.isAnEdit &&
        request.userInfo.username.startsWith('system:serviceaccount:' + request.namespace + ':') &&
        request.userInfo.?extra[?'authentication.kubernetes.io/pod-name'].orValue([]) == [request.name]
    - message: a game pod's token may not change the spec, owners or finalizers
      reason: Forbidden
      expression: >-
        !variables.isAnEdit || variables.now.spec == variables.was.spec &&
        ['ownerReferences', 'finalizers'].all(field, variables.now.metadata[?field] == variables.was.metadata[?field])
    - message: a game pod's token may change only labels and annotations that begin with agones.dev/sdk-
      reason: Forbidden
      expression: >-
        !variables.isAnEdit || ['labels', 'annotations'].all(field,
          variables.now.metadata[?field] == variables.was.metadata[?field] ||
          [variables.now, variables.was].all(side, side.metadata[?field].orValue({}).all(key,
            key.startsWith('agones.dev/sdk-') ||
            (field == 'annotations' && key in ['agones.dev/last-allocated', 'stadion.dev/connections']) ||
            variables.now.metadata[?field][?key] == variables.was.metadata[?field][?key])))
    - message: a game pod's token may change only the status's state, reservedUntil, counters, lists and players
      reason: Forbidden
      expression: >-
        !variables.isAnEdit || [variables.now, variables.was].all(side, side.?status.orValue({}).all(key,
          key in ['state', 'reservedUntil', 'counters', 'lists', 'players'] ||
          variables.now.?status[?key] == variables.was.?status[?key]))
    - message: a game pod's token may set only the states that the SDK offers, and not revive a server that has ended
      reason: Forbidden
      expression: >-
        !variables.isAnEdit || variables.now.?status.?state == variables.was.?status.?state ||
        variables.now.?status.?state.orValue('') in ['Unhealthy', 'Shutdown'] && variables.was.?status.?state.orValue('') != 'Shutdown' ||
        variables.now.?status.?state.orValue('') in ['RequestReady', 'Ready', 'Reserved', 'Allocated'] &&
        !(variables.was.?status.?state.orValue('') in ['Shutdown', 'Unhealthy', 'Error'])
---
# Source: stadion/templates/adoption-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: stadion-adoption
  labels:
    app.kubernetes.io/name: stadion
spec:
  policyName: stadion-adoption
  validationActions: [Deny]
---
# Source: stadion/templates/sdk-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: stadion-sdk
  labels:
    app.kubernetes.io/name: stadion
spec:
  policyName: stadion-sdk
  validationActions: [Deny]
