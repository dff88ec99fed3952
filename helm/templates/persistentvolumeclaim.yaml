{{- with .Values.persistence }}
{{- if and .enabled (not .existingClaim) (not (include "investigator.onPostgresql" $)) }}
{{- $annotations := merge (ternary (dict "helm.sh/resource-policy" "keep") dict .keep) .annotations -}}
apiVersion: v1
kind: PersistentVolumeClaim
{{ include "investigator.metadata" (dict "root" $ "annotations" $annotations) }}
spec:
  accessModes: [{{ .accessMode }}]
  {{- with .storageClass }}
  storageClassName: {{ ternary "" . (eq . "-") | quote }}
  {{- end }}
  resources:
    requests:
      storage: {{ .size }}
{{- end }}
{{- end }}
