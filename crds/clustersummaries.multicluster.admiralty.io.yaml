# Generated from src/api by `npm run generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clustersummaries.multicluster.admiralty.io
  labels:
    app.kubernetes.io/managed-by: clustercontroller
  annotations:
    clustercontroller.io/schema-revision: "2"
spec:
  group: multicluster.admiralty.io
  scope: Cluster
  names:
    kind: ClusterSummary
    listKind: ClusterSummaryList
    plural: clustersummaries
    singular: clustersummary
    shortNames:
      - mcsum
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - name: CPU
          type: string
          jsonPath: .allocatable.cpu
        - name: Memory
          type: string
          jsonPath: .allocatable.memory
        - name: Pods
          type: string
          jsonPath: .allocatable.pods
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          description: The size of this cluster, for those who run pods in it. There is one, named singleton.
          type: object
          properties:
            apiVersion:
              type: string
            kind:
              type: string
            metadata:
              type: object
            capacity:
              description: The sum over the ready nodes that are not virtual.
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
