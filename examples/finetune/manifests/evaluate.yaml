apiVersion: batch/v1
kind: Job
metadata:
  name: evaluate
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: localhost/python:3.11
        command: [python3, /code/evaluate.py]
        envFrom:
        - configMapRef: {name: settings}
        volumeMounts:
        - {name: code, mountPath: /code}
        - {name: data, mountPath: /data}
        - {name: packages, mountPath: /usr/local/lib/python3.11/dist-packages, readOnly: true}
      volumes:
      - {name: code, configMap: {name: code}}
      - {name: data, persistentVolumeClaim: {claimName: data}}
      - {name: packages, persistentVolumeClaim: {claimName: packages}}
