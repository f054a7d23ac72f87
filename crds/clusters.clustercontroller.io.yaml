# Generated from src/api by `npm run generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusters.clustercontroller.io
  labels:
    app.kubernetes.io/managed-by: clustercontroller
  annotations:
    clustercontroller.io/schema-revision: "1"
spec:
  group: clustercontroller.io
  scope: Cluster
  names:
    kind: Cluster
    listKind: ClusterList
    plural: clusters
    singular: cluster
    shortNames:
      - ccl
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Phase
          type: string
          jsonPath: .status.phase
        - name: Path
          type: string
          jsonPath: .status.path
        - name: Parent
          type: string
          jsonPath: .status.parent
        - name: Version
          type: string
          jsonPath: .status.version
        - name: Listen
          type: string
          jsonPath: .status.listen
          priority: 1
        - name: Message
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].message
          priority: 1
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          description: A member of the fleet. The daemon keeps one for each cluster in its home subtree, itself included.
          type: object
          properties:
            apiVersion:
              type: string
            kind:
              type: string
            metadata:
              type: object
            spec:
              description: What the administrator decides about the cluster.
              type: object
              properties:
                parent:
                  description: The home parent. Edit it to move this cluster and its subtree. The root has none.
                  type: string
                  maxLength: 63
                  pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                revoked:
                  description: Set it to expel the cluster for good. Only a token made with --replace gives the name to a new key.
                  type: boolean
            status:
              description: What the root knows about the cluster.
              type: object
              properties:
                phase:
                  description: Whether the root has a route to the cluster.
                  type: string
                  enum:
                    - Online
                    - Offline
                    - Revoked
                parent:
                  description: The parent it is attached to now. Adopted, if that is not its home parent.
                  type: string
                path:
                  description: Its home path, such as root/eu/paris. It obeys the clusters on this path.
                  type: string
                listen:
                  description: The address at which it accepts children, if it does.
                  type: string
                version:
                  description: The version of its daemon.
                  type: string
                conditions:
                  description: Ready says since when and why it is offline. ClockSkew, DuplicateIdentity and MoveRefused appear while they
                    hold.
                  type: array
                  items:
                    type: object
                    properties:
                      type:
                        description: What the condition is about.
                        type: string
                      status:
                        description: Whether it holds.
                        type: string
                        enum:
                          - "True"
                          - "False"
                          - Unknown
                      reason:
                        description: Why, in one word that a program can test.
                        type: string
                      message:
                        description: Why, for a person.
                        type: string
                      lastTransitionTime:
                        description: When the status last changed.
                        type: string
                        format: date-time
                      observedGeneration:
                        description: The generation that this was judged from.
                        type: integer
                    required:
                      - type
                      - status
                      - reason
                      - message
                      - lastTransitionTime
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys:
                    - type
