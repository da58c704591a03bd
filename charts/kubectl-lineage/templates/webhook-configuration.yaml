{{- if .Values.webhook.enabled }}
{{- $name := include "lineage.name" . }}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ include "lineage.clusterName" . }}
  labels: {{- include "lineage.labels" (list . "webhook") | nindent 4 }}
  {{- if eq .Values.tls.mode "cert-manager" }}
  annotations:
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ $name }}-tls
  {{- end }}
webhooks:
  - name: {{ $name }}-webhook.{{ .Release.Namespace }}.svc
    admissionReviewVersions: [v1]
    failurePolicy: Ignore
    sideEffects: NoneOnDryRun
    reinvocationPolicy: IfNeeded
    timeoutSeconds: 5
    clientConfig:
      service:
        namespace: {{ quote .Release.Namespace }}
        name: {{ $name }}-webhook
        path: /mutate/{{ include "lineage.pathSecret" . }}
      {{- if eq .Values.tls.mode "generated" }}
      caBundle: {{ get (include "lineage.certificate" . | fromJson) "ca.crt" }}
      {{- else if eq .Values.tls.mode "secret" }}
      caBundle: {{ b64enc .Values.tls.caBundle }}
      {{- end }}
    namespaceSelector:
      matchLabels: {{ toJson .Values.webhook.namespaceLabels }}
      {{- with .Values.namespaces }}
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}
      {{- end }}
    objectSelector:
      matchExpressions:
        - {key: app.kubernetes.io/name, operator: NotIn, values: [kubectl-lineage]}
    matchConditions:
      - name: not-its-own-dry-run
        expression: request.userInfo.username != {{ include "lineage.webhookUser" . | squote }}
      - name: not-a-controllers-pod
        expression: >-
          request.resource.resource != 'pods' || !has(object.metadata.ownerReferences) ||
          !object.metadata.ownerReferences.exists(owner, has(owner.controller) && owner.controller)
    rules:
      {{- range $group, $resources := include "lineage.kinds" . | fromYaml }}
      - apiGroups: [{{ quote $group }}]
        apiVersions: ["*"]
        resources: {{ toJson $resources }}
        operations: [CREATE, UPDATE]
        scope: Namespaced
      {{- end }}
{{- end }}
