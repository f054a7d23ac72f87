# Generated from src/api by `npm run generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: advertisementpolicies.clustercontroller.io
  labels:
    app.kubernetes.io/managed-by: clustercontroller
  annotations:
    clustercontroller.io/schema-revision: "2"
spec:
  group: clustercontroller.io
  scope: Cluster
  names:
    kind: AdvertisementPolicy
    listKind: AdvertisementPolicyList
    plural: advertisementpolicies
    singular: advertisementpolicy
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Accept
          type: string
          jsonPath: .spec.accept
        - name: Refuse
          type: string
          jsonPath: .spec.refuse
        - name: Valid
          type: string
          jsonPath: .status.conditions[?(@.type=="Valid")].status
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          description: Decides on other clusters' offers. Without one, they all stay Pending.
          type: object
          x-kubernetes-validations:
            - rule: self.metadata.name == 'default'
              message: the policy must be named default
          properties:
            apiVersion:
              type: string
            kind:
              type: string
            metadata:
              type: object
            spec:
              description: Which offers to take.
              type: object
              properties:
                accept:
                  description: A selector for the senders to accept, such as "eu/**, paris".
                  type: string
                refuse:
                  description: A selector for the senders to refuse. It wins over accept.
                  type: string
                maxAccepted:
                  description: The most offers to accept. Those accepted already keep their place.
                  type: integer
                  minimum: 0
                maxCost:
                  description: Refuses an offer with a higher price, or with prices in another currency.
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
                reservedSubnets:
                  description: Ranges that no peer's pods may appear in.
                  maxItems: 256
                  type: array
                  items:
                    type: string
                    maxLength: 49
                    pattern: ^[0-9a-fA-F:.]+\/\d{1,3}$
            status:
              description: Whether the policy is in force.
              type: object
              properties:
                conditions:
                  description: Valid is False if a selector or subnet cannot be read.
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
