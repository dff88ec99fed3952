{{- if not .Values.tokens.existingSecret }}
{{- $name := include "investigator.tokenSecret" . }}
{{- $found := lookup "v1" "Secret" .Release.Namespace $name }}
{{- /* On a cluster even an empty list has fields. Under `helm template`, and so Argo CD, it has none. */}}
{{- $seesCluster := or $found (lookup "v1" "Secret" .Release.Namespace "") }}
{{- $data := $found.data | default dict }}
{{- range values .Values.tokens.keys | compact }}
  {{- $_ := set $data . (get $data . | default (randAlphaNum 48 | b64enc)) }}
{{- end -}}
apiVersion: v1
kind: Secret
{{- /* It outlives the release as the data does, whose masks need the same key. */}}
{{ include "investigator.metadata" (dict "root" . "name" $name "annotations" (dict "helm.sh/resource-policy" "keep")) }}
{{- if or (not $seesCluster) $found.immutable }}
# Rendered without a cluster, the tokens differ each time. This keeps a second sync from locking Alertmanager out.
immutable: true
{{- end }}
data: {{- toYaml $data | nindent 2 }}
{{- end }}
