apiVersion: v1
kind: Service
metadata:
  name: first
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {job-name: first}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: first
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  backoffLimit: 4  # When one pod dies its peer fails too, and both start again.
  template:
    spec:
      subdomain: first
      restartPolicy: Never
      containers:
      - name: main
        image: localhost/python:3.11
        command: [python3, -m, torch.distributed.run]
        args:
        - --nnodes=2
        - --node-rank=$(JOB_COMPLETION_INDEX)
        - --master-addr=first-0.first
        - /code/train.py
        - --output=models/first
        - --learning-rate=5e-5
        env:
        - name: JOB_COMPLETION_INDEX
          valueFrom:
            fieldRef: {fieldPath: "metadata.labels['batch.kubernetes.io/job-completion-index']"}
        envFrom:
        - secretRef: {name: s3}
        volumeMounts:
        - {name: code, mountPath: /code}
        - {name: checkpoints, mountPath: /checkpoints}
        - {name: packages, mountPath: /usr/local/lib/python3.11/dist-packages, readOnly: true}
      volumes:
      - {name: code, configMap: {name: code}}
      - {name: checkpoints, persistentVolumeClaim: {claimName: checkpoints}}
      - {name: packages, persistentVolumeClaim: {claimName: packages}}
