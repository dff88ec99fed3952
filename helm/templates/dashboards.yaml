{{- with $values := .Values.dashboards }}
{{- if .enabled }}
{{- range $path, $_ := $.Files.Glob "dashboards/*.json" }}
{{- $name := printf "%s-%s" (include "investigator.fullname" $) (base $path | trimSuffix ".json") }}
---
apiVersion: v1
kind: ConfigMap
{{ include "investigator.metadata" (merge (dict "root" $ "name" $name) $values) }}
data:
  {{- /* The sidecar puts the files of all charts in one folder. */}}
  incident-investigator-{{ base $path }}: {{ $.Files.Get $path | toJson }}
{{- end }}
{{- end }}
{{- end }}
