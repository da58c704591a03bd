apiVersion: v1
kind: Service
metadata:
  name: mlflow
spec:
  selector: {app: mlflow}
  ports:
  - port: 5000
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: mlflow
spec:
  selector:
    matchLabels: {app: mlflow}
  template:
    metadata:
      labels: {app: mlflow}
    spec:
      enableServiceLinks: false  # MLflow would take the Service's MLFLOW_PORT for an option.
      terminationGracePeriodSeconds: 0
      containers:
      - name: mlflow
        image: localhost/python:3.11
        workingDir: /tmp
        command: [python3, -m, mlflow, server]
        args:
        - --host=0.0.0.0
        - --workers=1
        - --allowed-hosts=mlflow:5000
        - --backend-store-uri=sqlite:////tmp/mlflow.db
        env:
        - {name: MLFLOW_SERVER_ENABLE_JOB_EXECUTION, value: "false"}
        - {name: MLFLOW_DISABLE_TELEMETRY, value: "true"}
        - {name: DO_NOT_TRACK, value: "true"}
        readinessProbe:
          httpGet: {path: /health, port: 5000}
          periodSeconds: 1
          timeoutSeconds: 30
          failureThreshold: 10
        volumeMounts:
        - {name: packages, mountPath: /usr/local/lib/python3.11/dist-packages, readOnly: true}
      volumes:
      - {name: packages, persistentVolumeClaim: {claimName: packages}}
