{{/* Mixes of values that cannot work. A schema could refuse them too, but could not say why. */}}
{{- define "investigator.problems" -}}
{{- $values := .Values }}
{{- $given := include "investigator.givenSettings" . | fromYaml }}
{{- $onPostgresql := include "investigator.onPostgresql" . }}
{{- $scope := $values.rbac.scope }}

{{- if and (gt (int $values.replicaCount) 1) (not $onPostgresql) }}
- replicaCount is {{ $values.replicaCount }}, but SQLite serves one replica. Set postgresql.existingSecret.
{{- end }}
{{- if and $values.postgresql.existingSecret $values.postgresql.url }}
- Set postgresql.existingSecret or postgresql.url, not both.
{{- end }}
{{- with $values.persistence }}
  {{- if and .existingClaim (or $onPostgresql (not .enabled)) }}
- persistence.existingClaim would not be used, since {{ if $onPostgresql }}PostgreSQL holds the data{{ else }}persistence.enabled is false{{ end }}.
  {{- end }}
  {{- if and .enabled (not .existingClaim) (not $onPostgresql) }}
    {{- $unit := get (dict "M" 1 "Mi" 1.048576 "G" 1000 "Gi" 1073.741824 "T" 1000000 "Ti" 1099511.627776) (regexFind "[A-Za-z]+" .size) }}
    {{- $recordings := dig "retention" "recording_megabytes" 4000 $given | float64 }}
    {{- if le (mulf (regexFind "[0-9.]+" .size) $unit) $recordings }}
- persistence.size is {{ .size }}, and recordings alone may take {{ int $recordings }} MB. Raise it, or lower settings.retention.recording_megabytes.
    {{- end }}
  {{- end }}
{{- end }}

{{- $owned := dict "data_dir" "persistence" "rollback.enabled" "rollback.namespaces" "rollback.workloads" "rollback.namespaces" }}
{{- range $setting, $value := dict "database_url" "postgresql" "token" "tokens" "send_token" "tokens" "read_token" "tokens" "masking_key" "tokens" "rollback.approver_token" "tokens" }}
  {{- $_ := set $owned $setting (printf "%s.existingSecret" $value) }}
  {{- $_ := set $owned (printf "%s_file" $setting) (printf "%s.existingSecret" $value) }}
{{- end }}
{{- if eq $scope "namespaces" }}
  {{- $_ := set $owned "kubernetes.namespaces" "rbac.namespaces" }}
{{- end }}
{{- range $setting, $value := $owned }}
  {{- $path := splitList "." $setting }}
  {{- $section := ternary $given (get $given (first $path) | default dict) (eq (len $path) 1) }}
  {{- if or (hasKey $section (last $path)) (hasKey $values.secretFiles $setting) }}
- The chart writes the setting {{ $setting }}. Use the value {{ $value }}.
  {{- end }}
{{- end }}
{{- $keys := values $values.tokens.keys | compact }}
{{- if ne (len $keys) (len (uniq $keys)) }}
- tokens.keys names one key twice, so two roles would share a secret.
{{- end }}

{{- if and (eq $scope "namespaces") (not $values.rbac.namespaces) }}
- rbac.scope is namespaces, so list them in rbac.namespaces.
{{- end }}
{{- if and (ne $scope "namespaces") $values.rbac.namespaces }}
- rbac.namespaces limits nothing while rbac.scope is {{ $scope }}. Set rbac.scope to namespaces.
{{- end }}
{{- if and (eq $scope "none") (not (dig "kubernetes" "kubeconfig" "" $given)) }}
  {{- if hasKey $given "kubernetes" }}
- settings.kubernetes needs a kubeconfig, since rbac.scope is none.
  {{- end }}
  {{- if $values.rollback.namespaces }}
- rollback.namespaces needs access to the cluster, but rbac.scope is none.
  {{- end }}
{{- end }}
{{- with $read := $values.rbac.namespaces | default (dig "kubernetes" "namespaces" list $given) }}
  {{- range $namespace, $_ := $values.rollback.namespaces }}
    {{- if not (has $namespace $read) }}
- rollback.namespaces has {{ $namespace }}, which is not among the namespaces that are read: {{ join ", " $read }}.
    {{- end }}
  {{- end }}
{{- end }}
{{- if not (or $values.serviceAccount.create $values.serviceAccount.name) }}
- serviceAccount.create is false, so name yours in serviceAccount.name.
{{- end }}

{{- if and $values.ingress.enabled (not $values.ingress.host) }}
- ingress.enabled needs ingress.host.
{{- end }}
{{- if and $values.networkPolicy.enabled (not $values.networkPolicy.from) }}
- networkPolicy.from is empty, so no alert could arrive. List Alertmanager, Prometheus and the ingress controller.
{{- end }}
{{- if $values.alertmanagerConfig.enabled }}
  {{- if not $values.alertmanagerConfig.catchAllRouteExists }}
- An alert that matches the AlertmanagerConfig no longer reaches Alertmanager's root receiver, so pages could be lost. End your routes with a catch-all, as docs/how-to/helm.md shows, and set alertmanagerConfig.catchAllRouteExists to true.
  {{- end }}
  {{- if not $values.tokens.keys.sendToken }}
- alertmanagerConfig needs tokens.keys.sendToken.
  {{- end }}
{{- end }}
{{- if and (or $values.dashboards.enabled $values.prometheusRule.enabled) (not (.Files.Get "dashboards/rules.yaml")) }}
- The chart's dashboards folder is a link that this checkout does not follow. Clone with core.symlinks=true.
{{- end }}
{{- end }}
