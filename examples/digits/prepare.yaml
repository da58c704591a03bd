apiVersion: batch/v1
kind: Job
metadata:
  name: prepare
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: localhost/python:3.11
        command: [python3, /data/code/prepare.py, /data]
        volumeMounts:
        - {name: data, mountPath: /data}
      volumes:
      - name: data
        persistentVolumeClaim: {claimName: digits}
