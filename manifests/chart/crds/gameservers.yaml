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
