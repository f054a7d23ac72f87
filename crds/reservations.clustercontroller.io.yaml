# Generated from src/api by `npm run generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: reservations.clustercontroller.io
  labels:
    app.kubernetes.io/managed-by: clustercontroller
  annotations:
    clustercontroller.io/schema-revision: "2"
spec:
  group: clustercontroller.io
  scope: Cluster
  names:
    kind: Reservation
    listKind: ReservationList
    plural: reservations
    singular: reservation
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Requester
          type: string
          jsonPath: .spec.requester
        - name: Phase
          type: string
          jsonPath: .status.phase
        - name: Provider
          type: string
          jsonPath: .status.provider
        - name: Expires
          type: string
          jsonPath: .status.expiresAt
        - name: Message
          type: string
          jsonPath: .status.message
          priority: 1
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          description: Asks the root to find resources for a cluster, and to peer it with their provider.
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
              description: What is wanted. Once it is booked, edits have no effect.
              type: object
              properties:
                requester:
                  description: The cluster that gets the resources.
                  type: string
                  maxLength: 63
                  pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                requestedResources:
                  description: How much. gpu and nvidia.com/gpu are the same.
                  type: object
                  additionalProperties:
                    anyOf:
                      - type: integer
                      - type: string
                    x-kubernetes-int-or-string: true
                    pattern: ^[+-]?(\d+(\.\d*)?|\.\d+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?\d{1,2})?$
                namespaces:
                  description: Where its pods may run in the provider.
                  minItems: 1
                  maxItems: 256
                  type: array
                  items:
                    type: string
                    maxLength: 63
                    pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                clusterSelector:
                  description: Narrows the providers, by name or home path.
                  type: string
                clusterLabelSelector:
                  description: Narrows the providers, by label.
                  type: object
                  properties:
                    matchLabels:
                      description: Labels that must all have these values.
                      type: object
                      additionalProperties:
                        type: string
                    matchExpressions:
                      description: Requirements that must all hold.
                      maxItems: 64
                      type: array
                      items:
                        type: object
                        properties:
                          key:
                            description: The label's key.
                            type: string
                          operator:
                            description: How the label relates to the values.
                            type: string
                            enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                          values:
                            description: At least one for In and NotIn. Otherwise none.
                            maxItems: 1000
                            type: array
                            items:
                              type: string
                        required:
                          - key
                          - operator
                  x-kubernetes-map-type: atomic
                duration:
                  description: How long from the booking, such as 2h. Without it, until deleted.
                  type: string
                  maxLength: 32
                graceSeconds:
                  description: At the end no new pod is placed. Those running are evicted after this.
                  type: integer
                  minimum: 0
                  maximum: 604800
                priority:
                  description: Of those that wait, the higher goes first.
                  type: integer
              required:
                - requester
                - requestedResources
                - namespaces
            status:
              description: What the broker has done.
              type: object
              properties:
                phase:
                  description: Reserved once a provider is booked, and Active once the requester has accepted its offer.
                  type: string
                  enum:
                    - Pending
                    - Reserved
                    - Active
                    - Released
                    - Failed
                message:
                  description: Why.
                  type: string
                provider:
                  description: The cluster that is booked.
                  type: string
                expiresAt:
                  description: When it ends.
                  type: string
                  format: date-time
                booked:
                  description: The booking. The broker keeps no other record of it.
                  type: object
                  properties:
                    requester:
                      description: For whom.
                      type: string
                    resources:
                      description: How much.
                      type: object
                      additionalProperties:
                        anyOf:
                          - type: integer
                          - type: string
                        x-kubernetes-int-or-string: true
                        pattern: ^[+-]?(\d+(\.\d*)?|\.\d+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?\d{1,2})?$
                    namespaces:
                      description: Where.
                      type: array
                      items:
                        type: string
                    graceSeconds:
                      description: For how long after the end.
                      type: integer
                  required:
                    - requester
                    - resources
                    - namespaces
                    - graceSeconds
                conditions:
                  description: Ready is True while it is Active.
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
