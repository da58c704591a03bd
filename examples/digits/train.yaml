apiVersion: batch/v1
kind: Job
metadata:
  name: train-slow
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: python:3.11
        command: [python3, /digits/train.py, /data/splits, /data/slow, --learning-rate=0.01]
        volumeMounts:
        - {name: digits, mountPath: /digits}
        - {name: data, mountPath: /data}
      volumes:
      - name: digits
        configMap: {name: digits}
      - name: data
        persistentVolumeClaim: {claimName: data}
