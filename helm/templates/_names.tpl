{{/* Under a parent chart, the chart's name is its alias, which may have capitals. */}}
{{- define "investigator.name" -}}
{{ .Values.nameOverride | default (kebabcase .Chart.Name) | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "investigator.fullname" -}}
{{- $name := include "investigator.name" . }}
{{- $saysIt := or (contains $name .Release.Name) (contains "investigator" .Release.Name) }}
{{- $full := ternary .Release.Name (printf "%s-%s" .Release.Name $name) $saysIt | replace "." "-" }}
{{- .Values.fullnameOverride | default $full | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "investigator.selector" -}}
app.kubernetes.io/name: {{ include "investigator.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Takes the root and further labels. None of those can replace a label that selects the pods. */}}
{{- define "investigator.labels" -}}
{{- $root := first . }}
{{- $usual := dict
  "app.kubernetes.io/version" $root.Chart.AppVersion
  "app.kubernetes.io/managed-by" $root.Release.Service
  "helm.sh/chart" (printf "%s-%s" $root.Chart.Name $root.Chart.Version | replace "+" "_" | trunc 63 | trimSuffix "-") }}
{{- mergeOverwrite $usual $root.Values.commonLabels (last .) (include "investigator.selector" $root | fromYaml) | toYaml }}
{{- end }}

{{/* Takes `root`, and optionally `name`, `namespace` (false for none), `labels` and `annotations`. */}}
{{- define "investigator.metadata" -}}
metadata:
  name: {{ .name | default (include "investigator.fullname" .root) | quote }}
  {{- if not (kindIs "bool" .namespace) }}
  namespace: {{ .namespace | default .root.Release.Namespace | quote }}
  {{- end }}
  labels: {{- include "investigator.labels" (list .root (.labels | default dict)) | nindent 4 }}
  {{- with .annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}

{{- define "investigator.serviceAccount" -}}
{{ .Values.serviceAccount.name | default (include "investigator.fullname" .) }}
{{- end }}

{{- define "investigator.tokenSecret" -}}
{{ .Values.tokens.existingSecret | default (printf "%s-tokens" (include "investigator.fullname" .)) }}
{{- end }}

{{- define "investigator.image" -}}
{{- with .Values.image }}
{{- .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
{{- end }}
{{- end }}

{{- define "investigator.url" -}}
http://{{ include "investigator.fullname" . }}.{{ .Release.Namespace }}.svc:{{ .Values.service.port }}
{{- end }}

{{/* Empty for SQLite. */}}
{{- define "investigator.onPostgresql" -}}
{{ if or .Values.postgresql.existingSecret .Values.postgresql.url }}true{{ end }}
{{- end }}
