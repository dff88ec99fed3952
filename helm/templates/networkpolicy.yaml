{{- with .Values.networkPolicy }}
{{- if .enabled -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "investigator.metadata" (dict "root" $) }}
spec:
  podSelector:
    matchLabels: {{- include "investigator.selector" $ | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - from: {{- toYaml .from | nindent 8 }}
      ports: [{port: http, protocol: TCP}]
  egress:
    {{- with .egress }}
    # To any address, since a node-local cache has no pod to select.
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    {{- toYaml . | nindent 4 }}
    {{- else }}
    # Said outright, so that it holds in a namespace that denies by default.
    - {}
    {{- end }}
{{- end }}
{{- end }}
