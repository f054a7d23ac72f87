# Generated from src/api by `npm run generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clustertargets.multicluster.admiralty.io
  labels:
    app.kubernetes.io/managed-by: clustercontroller
  annotations:
    clustercontroller.io/schema-revision: "2"
spec:
  group: multicluster.admiralty.io
  scope: Cluster
  names:
    kind: ClusterTarget
    listKind: ClusterTargetList
    plural: clustertargets
    singular: clustertarget
    shortNames:
      - ctg
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Ready
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].status
        - name: Reason
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].reason
        - name: Node
          type: string
          jsonPath: .status.virtualNode
        - name: Message
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].message
          priority: 1
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          description: A cluster where any namespace's pods may run. It needs a ClusterSource there.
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
              description: How to reach the target.
              type: object
              properties:
                kubeconfigSecret:
                  description: A Secret with a kubeconfig for the target. It must be HTTPS, and name no file or program.
                  type: object
                  properties:
                    namespace:
                      description: The Secret's namespace.
                      type: string
                      maxLength: 63
                    name:
                      description: The Secret's name.
                      type: string
                      maxLength: 253
                    key:
                      description: The key that holds the kubeconfig. The default is config.
                      type: string
                      maxLength: 253
                    context:
                      description: The context to use. The default is the kubeconfig's current one.
                      type: string
                  required:
                    - namespace
                    - name
                self:
                  description: The target is this very cluster. It is tried first, so pods burst from it.
                  type: boolean
                cluster:
                  description: A cluster of this fleet, reached through the tree.
                  type: string
                  maxLength: 63
                  pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                resources:
                  description: The size of its virtual node. By default, that of the whole target.
                  type: object
                  additionalProperties:
                    anyOf:
                      - type: integer
                      - type: string
                    x-kubernetes-int-or-string: true
                    pattern: ^[+-]?(\d+(\.\d*)?|\.\d+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?\d{1,2})?$
                excludedLabelsRegexp:
                  description: "Keeps labels of the target's nodes off its virtual node: those whose key=value it matches, in part or
                    whole."
                  type: string
                  maxLength: 4096
                unschedulable:
                  description: Cordons its virtual node.
                  type: boolean
                podCIDR:
                  description: Its pods report their addresses in the shown range. A network layer must translate between the two.
                  type: object
                  properties:
                    actual:
                      description: The target's pod range.
                      type: string
                      maxLength: 49
                      pattern: ^[0-9a-fA-F:.]+\/\d{1,3}$
                    shown:
                      description: A range of the same size.
                      type: string
                      maxLength: 49
                      pattern: ^[0-9a-fA-F:.]+\/\d{1,3}$
                  required:
                    - actual
                    - shown
                cost:
                  description: What the target costs. Cheaper ones are tried first, and those with no price last.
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
                namespaces:
                  description: Only these namespaces' pods go there. A Source in each then does in place of a ClusterSource.
                  minItems: 1
                  maxItems: 256
                  type: array
                  items:
                    type: string
                    maxLength: 63
                    pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
              x-kubernetes-validations:
                - rule: "[has(self.kubeconfigSecret), has(self.cluster), has(self.self) && self.self].exists_one(way, way)"
                  message: set exactly one of kubeconfigSecret, cluster and self
                - rule: "!has(self.cluster) || !has(oldSelf.cluster) || self.cluster == oldSelf.cluster"
                  message: cluster cannot be changed, since that would leave its delegates behind; create another Target
            status:
              description: Whether the target can be used.
              type: object
              properties:
                virtualNode:
                  description: The node that stands for the target here.
                  type: string
                conditions:
                  description: Ready says whether pods can be sent there, and if not, why.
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
