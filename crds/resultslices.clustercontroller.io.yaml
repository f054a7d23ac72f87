# Generated from src/api by `npm run generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: resultslices.clustercontroller.io
  labels:
    app.kubernetes.io/managed-by: clustercontroller
  annotations:
    clustercontroller.io/schema-revision: "2"
spec:
  group: clustercontroller.io
  scope: Cluster
  names:
    kind: ResultSlice
    listKind: ResultSliceList
    plural: resultslices
    singular: resultslice
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - name: Command
          type: string
          jsonPath: .command
        - name: Index
          type: integer
          jsonPath: .index
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          description: Results that outgrew the status of a ClusterController. `clustercontroller results` reads them.
          type: object
          required:
            - command
            - index
            - groups
          properties:
            apiVersion:
              type: string
            kind:
              type: string
            metadata:
              type: object
            command:
              description: The name of the ClusterController.
              type: string
            index:
              description: The place of this slice. Where two slices name a cluster, the later one counts.
              type: integer
            groups:
              description: The results, with equal ones stored once.
              type: array
              items:
                type: object
                properties:
                  clusters:
                    description: The clusters that gave this result.
                    type: array
                    items:
                      type: string
                  result:
                    description: Their result.
                    type: object
                    properties:
                      state:
                        description: Unknown means that a write may or may not have happened. Expired and Skipped surely did not run.
                        type: string
                        enum:
                          - Succeeded
                          - Failed
                          - Unknown
                          - Expired
                          - Skipped
                      code:
                        description: The HTTP status of the answer.
                        type: integer
                        minimum: 100
                        maximum: 999
                      body:
                        description: The answer, without Secret data or tokens.
                        type: string
                      objects:
                        description: What became of each manifest, in the order of applying. If they do not all fit, failures are kept.
                        type: array
                        items:
                          type: object
                          properties:
                            apiVersion:
                              description: The manifest's apiVersion.
                              type: string
                            kind:
                              description: The manifest's kind.
                              type: string
                            namespace:
                              description: The object's namespace, if it has one.
                              type: string
                            name:
                              description: The object's name.
                              type: string
                            outcome:
                              description: What happened, or in a dry run what would. Skipped was not sent. Unknown may have been applied.
                              type: string
                              enum:
                                - Created
                                - Configured
                                - Unchanged
                                - Failed
                                - Skipped
                                - Unknown
                            code:
                              description: The HTTP status of a refusal.
                              type: integer
                              minimum: 100
                              maximum: 999
                            message:
                              description: What went wrong, what a dry run could not check, and the API server's warnings.
                              type: string
                          required:
                            - apiVersion
                            - kind
                            - name
                            - outcome
                      truncated:
                        description: True if the body or the list of objects was cut or withheld, or the body is not UTF-8.
                        type: boolean
                      message:
                        description: What went wrong, where there is no answer to show.
                        type: string
                      supersededBy:
                        description: It did not run, because this later command had already written to the same object or path there.
                        type: string
                      attempt:
                        description: The retry that gave this result. Absent for the first try.
                        type: integer
                        minimum: 0
                      wave:
                        description: In a rollout, the wave during which the result came.
                        type: integer
                      timestamp:
                        description: When the result came about.
                        type: string
                        format: date-time
                    required:
                      - state
                      - timestamp
                required:
                  - clusters
                  - result
