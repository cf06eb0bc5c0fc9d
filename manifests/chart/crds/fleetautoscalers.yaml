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
