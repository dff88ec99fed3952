{{- if .Values.serviceAccount.create -}}
apiVersion: v1
kind: ServiceAccount
{{ include "investigator.metadata" (dict "root" . "name" (include "investigator.serviceAccount" .) "annotations" .Values.serviceAccount.annotations) }}
# The pod asks for the token itself, if it needs one.
automountServiceAccountToken: false
{{- end }}
