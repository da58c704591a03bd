apiVersion: batch/v1
kind: Job
metadata:
  name: prepare-january
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: localhost/python:3.11
        command: [python3, /code/prepare.py, /data/raw/january]
        volumeMounts:
        - {name: code, mountPath: /code}
        - {name: data, mountPath: /data}
      volumes:
      - {name: code, configMap: {name: code}}
      - {name: data, persistentVolumeClaim: {claimName: data}}
