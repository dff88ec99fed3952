{{- with .Values.alertmanagerConfig }}
{{- if .enabled -}}
apiVersion: monitoring.coreos.com/v1alpha1
kind: AlertmanagerConfig
{{ include "investigator.metadata" (dict "root" $ "labels" .labels) }}
spec:
  route:
    receiver: investigator
    continue: true
    {{- pick . "matchers" "groupBy" "groupWait" "groupInterval" "repeatInterval" | toYaml | nindent 4 }}
  receivers:
    - name: investigator
      webhookConfigs:
        - url: {{ include "investigator.url" $ }}/webhooks/alertmanager
          sendResolved: true
          httpConfig:
            authorization:
              type: Bearer
              credentials:
                name: {{ include "investigator.tokenSecret" $ | quote }}
                key: {{ quote $.Values.tokens.keys.sendToken }}
{{- end }}
{{- end }}
