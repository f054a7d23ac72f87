# Generated from src/api by `npm run generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: advertisements.rear.fluidos.eu
  labels:
    app.kubernetes.io/managed-by: clustercontroller
  annotations:
    clustercontroller.io/schema-revision: "2"
spec:
  group: rear.fluidos.eu
  scope: Cluster
  names:
    kind: Advertisement
    listKind: AdvertisementList
    plural: advertisements
    singular: advertisement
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
        - name: Free CPU
          type: string
          jsonPath: .spec.resources.available.cpu
        - name: Free Memory
          type: string
          jsonPath: .spec.resources.available.memory
        - name: Published
          type: boolean
          jsonPath: .status.published
        - name: Offered CPU
          type: string
          jsonPath: .spec.offer.resources.cpu
        - name: Updated
          type: date
          jsonPath: .status.lastUpdateTime
        - name: Cluster ID
          type: string
          jsonPath: .spec.clusterID
          priority: 1
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          description: A cluster's resources. The daemon keeps cluster-advertisement, and fills in any other that you create
            without an offer.
          type: object
          properties:
            apiVersion:
              type: string
            kind:
              type: string
            metadata:
              type: object
            spec:
              description: What the cluster has, and what it costs.
              type: object
              properties:
                clusterID:
                  description: The UID of the cluster's kube-system namespace.
                  type: string
                  maxLength: 64
                resources:
                  description: The cluster's resources. The daemon fills them in.
                  type: object
                  properties:
                    capacity:
                      description: The hardware of the ready nodes. gpu is nvidia.com/gpu.
                      type: object
                      additionalProperties:
                        anyOf:
                          - type: integer
                          - type: string
                        x-kubernetes-int-or-string: true
                        pattern: ^[+-]?(\d+(\.\d*)?|\.\d+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?\d{1,2})?$
                    allocatable:
                      description: What of that is for pods.
                      type: object
                      additionalProperties:
                        anyOf:
                          - type: integer
                          - type: string
                        x-kubernetes-int-or-string: true
                        pattern: ^[+-]?(\d+(\.\d*)?|\.\d+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?\d{1,2})?$
                    allocated:
                      description: What the unfinished pods on those nodes request.
                      type: object
                      additionalProperties:
                        anyOf:
                          - type: integer
                          - type: string
                        x-kubernetes-int-or-string: true
                        pattern: ^[+-]?(\d+(\.\d*)?|\.\d+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?\d{1,2})?$
                    available:
                      description: What is left on the nodes that are neither cordoned nor tainted.
                      type: object
                      additionalProperties:
                        anyOf:
                          - type: integer
                          - type: string
                        x-kubernetes-int-or-string: true
                        pattern: ^[+-]?(\d+(\.\d*)?|\.\d+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?\d{1,2})?$
                    lent:
                      description: What each peer's pods request on those nodes, under keys such as austin/cpu.
                      type: object
                      additionalProperties:
                        anyOf:
                          - type: integer
                          - type: string
                        x-kubernetes-int-or-string: true
                        pattern: ^[+-]?(\d+(\.\d*)?|\.\d+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?\d{1,2})?$
                    used:
                      description: What the nodes really use. Only where metrics.k8s.io is served.
                      type: object
                      additionalProperties:
                        anyOf:
                          - type: integer
                          - type: string
                        x-kubernetes-int-or-string: true
                        pattern: ^[+-]?(\d+(\.\d*)?|\.\d+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?\d{1,2})?$
                cost:
                  description: Your prices. The daemon leaves them as they are.
                  type: object
                  properties:
                    cpuCost:
                      description: For one core for an hour, such as "0.03".
                      type: string
                      maxLength: 32
                      pattern: ^\d+(\.\d+)?$
                    memoryCost:
                      description: For one GiB for an hour.
                      type: string
                      maxLength: 32
                      pattern: ^\d+(\.\d+)?$
                    gpuCost:
                      description: For one GPU for an hour.
                      type: string
                      maxLength: 32
                      pattern: ^\d+(\.\d+)?$
                    storageCost:
                      description: For one GiB of storage for an hour.
                      type: string
                      maxLength: 32
                      pattern: ^\d+(\.\d+)?$
                    currency:
                      description: Such as EUR.
                      type: string
                      maxLength: 16
                      pattern: ^[A-Za-z]*$
                offer:
                  description: Set only on one that another cluster sent, which is named after that cluster.
                  type: object
                  properties:
                    resources:
                      description: How much this cluster's pods may request there.
                      type: object
                      additionalProperties:
                        anyOf:
                          - type: integer
                          - type: string
                        x-kubernetes-int-or-string: true
                        pattern: ^[+-]?(\d+(\.\d*)?|\.\d+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?\d{1,2})?$
                    namespaces:
                      description: Where they may run.
                      minItems: 1
                      maxItems: 1024
                      type: array
                      items:
                        type: string
                        maxLength: 63
                        pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                    podCIDR:
                      description: The sender's pod range.
                      type: string
                      maxLength: 49
                      pattern: ^[0-9a-fA-F:.]+\/\d{1,3}$
                    ttlSeconds:
                      description: It expires this long after it was last refreshed, by this cluster's clock.
                      type: integer
                      minimum: 1
                      maximum: 2592000
                    closing:
                      description: It takes no new pods, and will be withdrawn.
                      type: boolean
                    returnServer:
                      description: The sender's API, if it is not reached through the tree.
                      type: string
                      maxLength: 512
                    credential:
                      description: A kubeconfig for that, which only this cluster's daemon can read.
                      type: string
                      maxLength: 131072
                  required:
                    - resources
                    - namespaces
                    - ttlSeconds
                timestamp:
                  description: When the figures were taken.
                  type: string
                  format: date-time
            status:
              description: Whether the figures are current.
              type: object
              properties:
                phase:
                  description: Active for this cluster's own. The others are the policy's answer to an offer.
                  type: string
                  enum:
                    - Active
                    - Pending
                    - Accepted
                    - Refused
                    - Expired
                virtualNode:
                  description: The node that stands for an accepted offer.
                  type: string
                podCIDR:
                  description: The sender's pod range, as it was accepted.
                  type: string
                  maxLength: 49
                  pattern: ^[0-9a-fA-F:.]+\/\d{1,3}$
                remappedPodCIDR:
                  description: The range in which the sender's pods appear here, if its own is taken.
                  type: string
                  maxLength: 49
                  pattern: ^[0-9a-fA-F:.]+\/\d{1,3}$
                path:
                  description: The sender's proven home path, if the offer came through the tree.
                  type: string
                user:
                  description: Whom the sender must let in, where this cluster reaches it through the tree.
                  type: string
                  maxLength: 256
                sealingKey:
                  description: The public key to which the sender encrypts its credential.
                  type: string
                  maxLength: 64
                observedGeneration:
                  description: The generation of the offer that was last judged.
                  type: integer
                published:
                  description: True once the root has these figures.
                  type: boolean
                message:
                  description: What last happened.
                  type: string
                lastUpdateTime:
                  description: When the daemon last refreshed it.
                  type: string
                  format: date-time
                conditions:
                  description: MetricsAvailable says why there is no used figure, if there is none.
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
