# The test cluster has no provisioner. Elsewhere a claim alone will do.
apiVersion: v1
kind: PersistentVolume
metadata:
  name: lineage-demo
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteMany]
  hostPath: {path: /var/lib/volumes/lineage-demo}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: digits
spec:
  storageClassName: ""
  volumeName: lineage-demo
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 1Gi}
