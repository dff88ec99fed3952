{{- define "investigator.dataDir" }}/var/lib/incident-investigator{{ end }}
{{- define "investigator.settingsDir" }}/etc/investigator/settings{{ end }}
{{- define "investigator.secretsDir" }}/etc/investigator/secrets{{ end }}

{{/* The service takes a name in any case, with -, _ or neither. Takes a map, and the names to find in it. */}}
{{- define "investigator.respell" -}}
{{- $map := first . }}
{{- range $name := last . }}
  {{- range $key := keys $map }}
    {{- if and (not (hasKey $map $name)) (eq (regexReplaceAll "[ _-]" $key "" | lower) (replace "_" "" $name)) }}
      {{- $_ := set $map $name (get $map $key) }}
      {{- $_ := unset $map $key }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}

{{/* `settings`, with one spelling for each name that the chart reads or writes. */}}
{{- define "investigator.givenSettings" -}}
{{- $given := deepCopy .Values.settings }}
{{- $names := list "data_dir" "drain_seconds" "external_url" "log_format" "kubernetes" "retention" "rollback" }}
{{- range list "database_url" "token" "send_token" "read_token" "masking_key" }}
  {{- $names = concat $names (list . (printf "%s_file" .)) }}
{{- end }}
{{- include "investigator.respell" (list $given $names) }}
{{- range $section, $names := dict
  "kubernetes" (list "argocd_namespace" "kubeconfig" "namespaces")
  "retention" (list "recording_megabytes")
  "rollback" (list "approver_token" "approver_token_file" "enabled" "url" "workloads") }}
  {{- if kindIs "map" (get $given $section) }}
    {{- include "investigator.respell" (list (get $given $section) $names) }}
  {{- else }}
    {{- $_ := unset $given $section }}
  {{- end }}
{{- end }}
{{- toYaml $given }}
{{- end }}

{{/* For each setting that names a secret file, the Secret and the key that fill it. */}}
{{- define "investigator.secretFiles" -}}
{{- $files := deepCopy .Values.secretFiles }}
{{- $keys := .Values.tokens.keys }}
{{- range $setting, $key := dict
  "token_file" $keys.token
  "send_token_file" $keys.sendToken
  "read_token_file" $keys.readToken
  "masking_key_file" $keys.maskingKey
  "rollback.approver_token_file" (and .Values.rollback.namespaces $keys.approverToken) }}
  {{- if $key }}
    {{- $_ := set $files $setting (dict "name" (include "investigator.tokenSecret" $) "key" $key) }}
  {{- end }}
{{- end }}
{{- with .Values.postgresql.existingSecret }}
  {{- $_ := set $files "database_url_file" (dict "name" . "key" $.Values.postgresql.key) }}
{{- end }}
{{- toYaml $files }}
{{- end }}

{{/* The settings file. */}}
{{- define "investigator.settings" -}}
{{- $settings := include "investigator.givenSettings" . | fromYaml }}
{{- $_ := set $settings "data_dir" (include "investigator.dataDir" .) }}
{{- $_ := set $settings "log_format" ($settings.log_format | default "json") }}
{{- with .Values.postgresql.url }}
  {{- $_ := set $settings "database_url" . }}
{{- end }}

{{- with .Values.ingress }}
  {{- if and .enabled (has "/" .paths) (not $settings.external_url) (not (dig "rollback" "url" "" $settings)) }}
    {{- $_ := set $settings "external_url" (printf "%s://%s" (ternary "https" "http" .tls.enabled) .host) }}
  {{- end }}
{{- end }}

{{- if ne .Values.rbac.scope "none" }}
  {{- $_ := set $settings "kubernetes" ($settings.kubernetes | default dict) }}
  {{- with .Values.rbac.namespaces }}
    {{- $_ := set $settings.kubernetes "namespaces" . }}
  {{- end }}
{{- end }}

{{- $workloads := list }}
{{- range $namespace, $deployments := .Values.rollback.namespaces }}
  {{- range $deployments }}
    {{- $workloads = append $workloads (printf "%s/%s" $namespace .) }}
  {{- end }}
{{- end }}
{{- with $workloads }}
  {{- $_ := set $settings "rollback" (merge (dict "enabled" true "workloads" .) ($settings.rollback | default dict)) }}
{{- end }}

{{- range $setting, $_ := include "investigator.secretFiles" . | fromYaml }}
  {{- $path := splitList "." $setting }}
  {{- $section := $settings }}
  {{- range initial $path }}
    {{- $_ := set $section . (get $section . | default dict) }}
    {{- $section = get $section . }}
    {{- if not (kindIs "map" $section) }}
      {{- fail (printf "secretFiles has %s, so the setting %s must have settings below it, not a value." $setting .) }}
    {{- end }}
  {{- end }}
  {{- $_ := set $section (last $path) (printf "%s/%s" (include "investigator.secretsDir" $) $setting) }}
{{- end }}
{{- toYaml $settings }}
{{- end }}

{{/* The pause, 10 s for open requests, the drain, and 10 s to close. */}}
{{- define "investigator.graceSeconds" -}}
{{- $drain := include "investigator.givenSettings" . | fromYaml | dig "drain_seconds" 20 }}
{{- add .Values.preStopSeconds 10 (ceil $drain) 10 }}
{{- end }}
