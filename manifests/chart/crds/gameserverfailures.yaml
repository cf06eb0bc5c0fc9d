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
