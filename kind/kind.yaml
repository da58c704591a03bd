# The test cluster where a Docker engine runs. kind/testbed fills in the folders.
kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
name: lineage
nodes:
- role: control-plane
  # Tests mount the project's Python packages into pods, and start the project's programs on the node.
  extraMounts:
  - {hostPath: "@PROJECT@", containerPath: "@PROJECT@", readOnly: true}
  - {hostPath: "@STATE@", containerPath: "@STATE@"}
