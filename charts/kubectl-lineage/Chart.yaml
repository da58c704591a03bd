apiVersion: v2
name: kubectl-lineage
description: Records what every training pod reads and writes, with plain kubectl apply, and keeps it after pods are gone
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.28.0-0"
keywords: [lineage, provenance, machine-learning]
