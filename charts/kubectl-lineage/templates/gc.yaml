{{- if .Values.gc.enabled }}
{{- $part := list . "gc" }}
{{- $rules := list (dict "apiGroups" (list "") "resources" (list "configmaps") "verbs" (list "list" "delete")) }}
{{- range $group, $resources := include "lineage.kinds" . | fromYaml }}
{{- $rules = append $rules (dict "apiGroups" (list $group) "resources" $resources "verbs" (list "list")) }}
{{- end }}
{{ include "lineage.account" (list . "gc" $rules list) }}
---
apiVersion: batch/v1
kind: CronJob
metadata: {{- include "lineage.metadata" $part | nindent 2 }}
spec:
  schedule: {{ quote .Values.gc.schedule }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 1
      template:
        metadata:
          labels: {{- include "lineage.labels" $part | nindent 12 }}
          annotations: {{ toJson .Values.podAnnotations }}
        spec:
          {{- include "lineage.pod" $part | nindent 10 }}
          restartPolicy: Never
          containers:
            {{- range $number, $namespace := .Values.namespaces | default (list "") }}
            - name: gc-{{ $number }}
              {{- include "lineage.container" $part | nindent 14 }}
              args:
                - gc
                - --min-age={{ $.Values.gc.minAge }}
                - {{ empty $namespace | ternary "--all-namespaces" (printf "--namespace=%s" $namespace) }}
            {{- end }}
{{- end }}
