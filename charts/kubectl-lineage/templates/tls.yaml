{{- $name := include "lineage.name" . }}
{{- $part := list . "tls" }}
{{- if not (or .Values.webhook.enabled .Values.collector.enabled) }}
{{- else if eq .Values.tls.mode "generated" }}
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata: {{- include "lineage.metadata" $part | nindent 2 }}
data: {{ include "lineage.certificate" . }}
{{- else if eq .Values.tls.mode "secret" }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "lineage.metadata" $part | nindent 2 }}
data:
  ca.crt: {{ required "tls.mode=secret needs tls.caBundle" .Values.tls.caBundle | quote }}
{{- else if eq .Values.tls.mode "cert-manager" }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "lineage.metadata" $part | nindent 2 }}
spec:
  secretName: {{ include "lineage.tlsSecret" . }}
  dnsNames: {{ include "lineage.hosts" . | fromYamlArray | toJson }}
  privateKey: {algorithm: ECDSA}
  issuerRef: {{ .Values.tls.issuerRef | default (dict "name" (printf "%s-authority" $name)) | toJson }}
{{- if not .Values.tls.issuerRef }}
---
# Running pods trust the authority that their session named, so it must outlive the certificates it signs.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "lineage.metadata" (list . "authority") | nindent 2 }}
spec:
  isCA: true
  commonName: kubectl-lineage
  duration: 87600h
  secretName: {{ $name }}-authority
  privateKey: {algorithm: ECDSA}
  issuerRef: {name: {{ $name }}-root}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {{- include "lineage.metadata" (list . "root") | nindent 2 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {{- include "lineage.metadata" (list . "authority") | nindent 2 }}
spec:
  ca: {secretName: {{ $name }}-authority}
{{- end }}
{{- else }}
{{- fail "tls.mode must be generated, secret or cert-manager" }}
{{- end }}
