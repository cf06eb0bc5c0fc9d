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
