{{/*
Values that are generated once and then read back from the cluster. Each is kept in .Values for the length of one
rendering, so that every template sees the same.
*/}}

{{/* (list ROOT SECRET_SUFFIX KEY) */}}
{{- define "lineage.random" -}}
{{- $root := index . 0 }}
{{- $memo := printf "_%s" (index . 2) }}
{{- if not (hasKey $root.Values $memo) }}
{{- $live := lookup "v1" "Secret" $root.Release.Namespace (printf "%s-%s" (include "lineage.name" $root) (index . 1)) }}
{{- $_ := set $root.Values $memo (dig "data" (index . 2) "" $live | b64dec | default (randAlphaNum 48)) }}
{{- end }}
{{- get $root.Values $memo }}
{{- end }}

{{- define "lineage.pathSecret" -}}
{{- .Values.admissionPathSecret | default (include "lineage.random" (list . "admission" "path-secret")) | lower }}
{{- end }}

{{/* The data of the generated TLS Secret, as JSON. The authority's own key is thrown away. */}}
{{- define "lineage.certificate" -}}
{{- if not .Values._certificate }}
{{- $data := (lookup "v1" "Secret" .Release.Namespace (include "lineage.tlsSecret" .)).data }}
{{- if not $data }}
{{- $authority := genCA "kubectl-lineage" 3650 }}
{{- $pair := genSignedCert (include "lineage.name" .) nil (include "lineage.hosts" . | fromYamlArray) 3650 $authority }}
{{- $data = dict "ca.crt" (b64enc $authority.Cert) "tls.crt" (b64enc $pair.Cert) "tls.key" (b64enc $pair.Key) }}
{{- end }}
{{- $_ := set .Values "_certificate" $data }}
{{- end }}
{{- toJson .Values._certificate }}
{{- end }}
