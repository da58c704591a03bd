{{/*
The webhook tries its rewrite against the cluster's policies by dry runs. RBAC has no verb for those, so it is given
`create`, and only where the policy below can hold it to dry runs.
*/}}
{{- define "lineage.triedKinds" -}}
{{- if semverCompare ">=1.30-0" .Capabilities.KubeVersion.Version }}{{ include "lineage.kinds" . }}{{ end }}
{{- end }}

{{- if and .Values.webhook.enabled (include "lineage.triedKinds" .) }}
{{- $name := printf "%s.dry-runs" (include "lineage.clusterName" .) }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "lineage.labels" (list . "webhook") | nindent 4 }}
spec:
  matchConstraints:
    resourceRules:
      {{- range $group, $resources := include "lineage.triedKinds" . | fromYaml }}
      - {apiGroups: [{{ quote $group }}], apiVersions: ["*"], resources: {{ toJson $resources }}, operations: [CREATE]}
      {{- end }}
  matchConditions:
    - name: the-webhooks-account
      expression: request.userInfo.username == {{ include "lineage.webhookUser" . | squote }}
  validations:
    - expression: has(request.dryRun) && request.dryRun
      message: the lineage webhook may create workloads only as a dry run
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels: {{- include "lineage.labels" (list . "webhook") | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
