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
        image: python:3.11
        command: [python3, /digits/prepare.py, /digits/digits.csv.gz, /data/splits]
        volumeMounts:
        - {name: digits, mountPath: /digits}
        - {name: data, mountPath: /data}
      volumes:
      - name: digits
        configMap: {name: digits}
      - name: data
        persistentVolumeClaim: {claimName: data}
