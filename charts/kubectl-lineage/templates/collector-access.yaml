{{- define "lineage.collectorRules" -}}
served:
  - {apiGroups: [""], resources: [configmaps], resourceNames: [lineage-access], verbs: [get]}
cluster:
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
{{- end }}

{{- if .Values.collector.enabled }}
{{- $service := printf "%s-collector" (include "lineage.name" .) }}
{{- $name := include "lineage.clusterName" . }}
{{- $part := list . "collector" }}
{{- $rules := include "lineage.collectorRules" . | fromYaml }}
{{ include "lineage.account" (list . "collector" $rules.served $rules.cluster) }}
---
# How the plugin finds the collector.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  namespace: kube-public
  labels: {{- include "lineage.labels" $part | nindent 4 }}
    kubectl-lineage/component: collector
data:
  version: "1"
  namespace: {{ quote .Release.Namespace }}
  service: {{ $service }}
  namespaces: {{ join " " .Values.namespaces | quote }}
{{- $find := dict "resources" (list "configmaps") "verbs" (list "list") }}
{{- $call := dict "resources" (list "services/proxy") "resourceNames" (list (printf "https:%s:https" $service)) "verbs" (list "get" "create") }}
{{- range $namespace, $rule := dict "kube-public" $find .Release.Namespace $call }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}.users
  namespace: {{ quote $namespace }}
  labels: {{- include "lineage.labels" $part | nindent 4 }}
rules:
  - {{ set $rule "apiGroups" (list "") | toJson }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}.users
  namespace: {{ quote $namespace }}
  labels: {{- include "lineage.labels" $part | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}.users}
subjects: {{ toJson $.Values.collector.users }}
{{- end }}
{{- end }}
