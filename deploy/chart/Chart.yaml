apiVersion: v2
name: clustercontroller
description: Link Kubernetes clusters into a tree, and keep exactly the ones you select in the state you want
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.30.0-0"
keywords: [multi-cluster, fleet, edge]
