# Generated from src/api by `npm run generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: peerings.clustercontroller.io
  labels:
    app.kubernetes.io/managed-by: clustercontroller
  annotations:
    clustercontroller.io/schema-revision: "2"
spec:
  group: clustercontroller.io
  scope: Cluster
  names:
    kind: Peering
    listKind: PeeringList
    plural: peerings
    singular: peering
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Consumer
          type: string
          jsonPath: .spec.cluster
        - name: Phase
          type: string
          jsonPath: .status.phase
        - name: CPU
          type: string
          jsonPath: .status.offered.cpu
        - name: Memory
          type: string
          jsonPath: .status.offered.memory
        - name: Remapped
          type: string
          jsonPath: .status.remappedPodCIDR
        - name: Message
          type: string
          jsonPath: .status.message
          priority: 1
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          description: Offers this cluster's resources to another, and lets its pods in.
          type: object
          required:
            - spec
          properties:
            apiVersion:
              type: string
            kind:
              type: string
            metadata:
              type: object
            spec:
              description: What to offer, and to whom.
              type: object
              properties:
                cluster:
                  description: The consumer, as a cluster of this fleet.
                  type: string
                  maxLength: 63
                  pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                kubeconfigSecret:
                  description: A Secret with a kubeconfig for the consumer.
                  type: object
                  properties:
                    namespace:
                      description: Its namespace.
                      type: string
                      maxLength: 63
                    name:
                      description: Its name.
                      type: string
                      maxLength: 253
                    key:
                      description: The key that holds the kubeconfig. The default is config.
                      type: string
                      maxLength: 253
                    context:
                      description: The context to use.
                      type: string
                  required:
                    - namespace
                    - name
                kubeconfigConfigMap:
                  description: A ConfigMap with a kubeconfig for the consumer.
                  type: object
                  properties:
                    namespace:
                      description: Its namespace.
                      type: string
                      maxLength: 63
                    name:
                      description: Its name.
                      type: string
                      maxLength: 253
                    key:
                      description: The key that holds the kubeconfig. The default is config.
                      type: string
                      maxLength: 253
                    context:
                      description: The context to use.
                      type: string
                  required:
                    - namespace
                    - name
                sharePercent:
                  description: The share of this cluster's free resources to offer.
                  type: integer
                  minimum: 1
                  maximum: 100
                resources:
                  description: A fixed amount to offer, as far as it is free.
                  type: object
                  additionalProperties:
                    anyOf:
                      - type: integer
                      - type: string
                    x-kubernetes-int-or-string: true
                    pattern: ^[+-]?(\d+(\.\d*)?|\.\d+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?\d{1,2})?$
                namespaces:
                  description: Where the consumer's pods may run.
                  minItems: 1
                  maxItems: 256
                  type: array
                  items:
                    type: string
                    maxLength: 63
                    pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                podCIDR:
                  description: This cluster's pod range. By default, the smallest that covers its nodes'.
                  type: string
                  maxLength: 49
                  pattern: ^[0-9a-fA-F:.]+\/\d{1,3}$
                expiresAt:
                  description: From then on no new pod is taken, even if the consumer cannot be told.
                  type: string
                  format: date-time
                graceSeconds:
                  description: How long after expiresAt the running pods are evicted. The default is 0.
                  type: integer
                  minimum: 0
                  maximum: 604800
                drainSeconds:
                  description: How long the consumer has to evict its pods, before they are ended here. The default is 360.
                  type: integer
                  minimum: 0
                  maximum: 86400
                ttlSeconds:
                  description: How long the consumer keeps an offer that is not refreshed. The default is 3600.
                  type: integer
                  minimum: 1
                  maximum: 2592000
                returnServer:
                  description: "With a kubeconfig: the URL at which the consumer reaches this cluster's API."
                  type: string
                  maxLength: 512
                  pattern: ^https:\/\/[!-~]+$
                returnCA:
                  description: The CA of returnServer, in PEM. By default, the one that this daemon trusts for its API.
                  type: string
                  maxLength: 65536
              required:
                - namespaces
              x-kubernetes-validations:
                - rule: "[has(self.cluster), has(self.kubeconfigSecret), has(self.kubeconfigConfigMap)].exists_one(way, way)"
                  message: set exactly one of cluster, kubeconfigSecret and kubeconfigConfigMap
                - rule: has(self.sharePercent) != has(self.resources)
                  message: set either sharePercent or resources
                - rule: "!(has(self.cluster) && has(self.returnServer))"
                  message: returnServer is only for a peering by kubeconfig
                - rule: (has(self.cluster) && has(oldSelf.cluster) && self.cluster == oldSelf.cluster) || (has(self.kubeconfigSecret) &&
                    has(oldSelf.kubeconfigSecret) && self.kubeconfigSecret == oldSelf.kubeconfigSecret) ||
                    (has(self.kubeconfigConfigMap) && has(oldSelf.kubeconfigConfigMap) && self.kubeconfigConfigMap ==
                    oldSelf.kubeconfigConfigMap)
                  message: the consumer cannot be changed; create another Peering
            status:
              description: What the consumer made of the offer.
              type: object
              properties:
                phase:
                  description: The consumer's answer. Draining once it has ended and its pods are leaving.
                  type: string
                  enum:
                    - Pending
                    - Accepted
                    - Refused
                    - Draining
                    - Expired
                message:
                  description: Why.
                  type: string
                offered:
                  description: The offer, summed over all Peerings to this consumer.
                  type: object
                  additionalProperties:
                    anyOf:
                      - type: integer
                      - type: string
                    x-kubernetes-int-or-string: true
                    pattern: ^[+-]?(\d+(\.\d*)?|\.\d+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?\d{1,2})?$
                podCIDR:
                  description: The pod range that was offered.
                  type: string
                remappedPodCIDR:
                  description: The range under which the consumer knows these pods, if that differs.
                  type: string
                user:
                  description: Who the consumer is in this cluster.
                  type: string
                conditions:
                  description: Connected says whether the consumer has the latest offer.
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
