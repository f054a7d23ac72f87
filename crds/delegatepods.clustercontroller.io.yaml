# Generated from src/api by `npm run generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: delegatepods.clustercontroller.io
  labels:
    app.kubernetes.io/managed-by: clustercontroller
  annotations:
    clustercontroller.io/schema-revision: "2"
spec:
  group: clustercontroller.io
  scope: Namespaced
  names:
    kind: DelegatePod
    listKind: DelegatePodList
    plural: delegatepods
    singular: delegatepod
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
        scale:
          specReplicasPath: .spec.replicas
          statusReplicasPath: .status.replicas
      additionalPrinterColumns:
        - name: Phase
          type: string
          jsonPath: .status.phase
        - name: Pod
          type: string
          jsonPath: .status.pod.phase
        - name: Ready
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].status
        - name: Node
          type: string
          jsonPath: .status.node
        - name: User
          type: string
          jsonPath: .spec.user
        - name: Message
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].message
          priority: 1
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          description: A pod that another cluster wants to run here. The daemon checks it against that cluster's Source, and runs
            it.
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
              description: The pod that another cluster asks for.
              type: object
              properties:
                user:
                  description: Who created it. An admission policy makes sure that this is true.
                  type: string
                  maxLength: 512
                  x-kubernetes-validations:
                    - rule: self == oldSelf
                      message: it cannot be changed
                local:
                  description: This cluster's own daemon made it, for a Target with self.
                  type: boolean
                source:
                  description: The pod in the source cluster that it runs for.
                  type: object
                  properties:
                    name:
                      description: Its name.
                      type: string
                    uid:
                      description: Its UID.
                      type: string
                  required:
                    - name
                    - uid
                template:
                  description: The pod to run. Edits of its labels, annotations, images, deadline and tolerations follow.
                  type: object
                  properties:
                    labels:
                      description: The pod's labels.
                      type: object
                      additionalProperties:
                        type: string
                    annotations:
                      description: The pod's annotations.
                      type: object
                      additionalProperties:
                        type: string
                    spec:
                      description: The pod's spec.
                      type: object
                      properties: {}
                      x-kubernetes-preserve-unknown-fields: true
                  required:
                    - spec
                replicas:
                  description: What its pod adds to the number that a PodDisruptionBudget expects. It scales nothing.
                  default: 1
                  type: integer
                  minimum: 0
                  maximum: 1
                files:
                  description: The ConfigMaps and Secrets that the pod may use. It gets copies of its own.
                  type: object
                  properties:
                    configMaps:
                      description: The names of the ConfigMaps that follow the pod.
                      maxItems: 256
                      type: array
                      items:
                        type: string
                        maxLength: 253
                    secrets:
                      description: The names of the Secrets that follow the pod.
                      maxItems: 256
                      type: array
                      items:
                        type: string
                        maxLength: 253
                    version:
                      description: Changes whenever any of them does.
                      type: string
                      maxLength: 64
                    sealed:
                      description: Their contents, encrypted so that only this cluster's daemon can read them.
                      type: string
                  required:
                    - configMaps
                    - secrets
                    - version
                    - sealed
                gracePeriodSeconds:
                  description: How long the pod has to stop, once this is deleted.
                  type: integer
                  minimum: 0
              required:
                - user
                - source
                - template
            status:
              description: What became of it.
              type: object
              properties:
                phase:
                  description: Evicted means that this cluster is deleting the pod, or has. It is never made again.
                  type: string
                  enum:
                    - Accepted
                    - Refused
                    - Evicted
                message:
                  description: Why it was refused.
                  type: string
                node:
                  description: The node that the pod was scheduled to.
                  type: string
                pod:
                  description: The pod's status.
                  type: object
                  properties: {}
                  x-kubernetes-preserve-unknown-fields: true
                events:
                  description: The pod's latest Events.
                  maxItems: 8
                  type: array
                  items:
                    type: object
                    properties:
                      type:
                        description: Normal or Warning.
                        type: string
                      reason:
                        description: Its reason.
                        type: string
                      message:
                        description: Its message, with the names that the source knows.
                        type: string
                    required:
                      - type
                      - reason
                      - message
                takesEdits:
                  description: Edits of the template reach the pod.
                  type: boolean
                conditions:
                  description: Ready is True while its pod is ready, and otherwise says why not.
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
