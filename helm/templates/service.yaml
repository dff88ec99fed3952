{{- with .Values.service -}}
apiVersion: v1
kind: Service
{{ include "investigator.metadata" (dict "root" $ "labels" .labels "annotations" .annotations) }}
spec:
  type: {{ .type }}
  selector: {{- include "investigator.selector" $ | nindent 4 }}
  ports:
    - {name: http, port: {{ .port }}, targetPort: http, protocol: TCP, appProtocol: http}
{{- end }}
