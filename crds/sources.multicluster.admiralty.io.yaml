# Generated from src/api by `npm run generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: sources.multicluster.admiralty.io
  labels:
    app.kubernetes.io/managed-by: clustercontroller
  annotations:
    clustercontroller.io/schema-revision: "2"
spec:
  group: multicluster.admiralty.io
  scope: Namespaced
  names:
    kind: Source
    listKind: SourceList
    plural: sources
    singular: source
    shortNames:
      - src
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: User
          type: string
          jsonPath: .spec.userName
        - name: Ready
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].status
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          description: Lets another cluster run pods in this namespace.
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
              description: Who may send pods. If it names nobody, nobody may.
              default: {}
              type: object
              properties:
                userName:
                  description: A user, such as spiffe://paris/ns/batch/id/default.
                  type: string
                  maxLength: 512
                allow:
                  description: Widens what its pods may do.
                  type: object
                  properties:
                    serviceAccounts:
                      description: The service accounts here that its pods may run as, with their tokens. Other pods get no token.
                      maxItems: 256
                      type: array
                      items:
                        type: string
                        maxLength: 253
                    resources:
                      description: The most that its pods may request together, in all namespaces. What is not listed, pods too, counts as
                        none.
                      type: object
                      additionalProperties:
                        anyOf:
                          - type: integer
                          - type: string
                        x-kubernetes-int-or-string: true
                        pattern: ^[+-]?(\d+(\.\d*)?|\.\d+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?\d{1,2})?$
                    podSecurity:
                      description: The Pod Security level that its pods must meet. The default is baseline.
                      type: string
                      enum:
                        - baseline
                        - privileged
                serviceAccountName:
                  description: A service account in this namespace. It is created if missing.
                  type: string
                  maxLength: 253
                  pattern: ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?)?$
            status:
              description: Whether the source has been let in.
              type: object
              properties:
                conditions:
                  description: Ready is True once its roles are bound.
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
