{{- with .Values.serviceMonitor }}
{{- if .enabled }}
{{- $name := include "investigator.fullname" $ }}
{{- $relabelings := .relabelings }}
{{- /* The job is the Service's name, and the dashboards and rules look for this word in it. */}}
{{- if not (contains "investigator" $name) }}
  {{- $job := dict "action" "replace" "targetLabel" "job" "replacement" (printf "%s-investigator" $name) }}
  {{- $relabelings = prepend $relabelings $job }}
{{- end -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "investigator.metadata" (dict "root" $ "labels" .labels) }}
spec:
  selector:
    matchLabels: {{- include "investigator.selector" $ | nindent 6 }}
  endpoints:
    - port: http
      path: /metrics
      {{- range $field, $value := dict "interval" .interval "scrapeTimeout" .scrapeTimeout "relabelings" $relabelings "metricRelabelings" .metricRelabelings }}
      {{- if $value }}
      {{- dict $field $value | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
{{- end }}
{{- end }}
