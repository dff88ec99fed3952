{{- if and .Values.rbac.create (ne .Values.rbac.scope "none") }}
{{- $read := include "investigator.rules.namespace" . }}
{{- $nodes := include "investigator.rules.nodes" . }}
{{- $argocd := include "investigator.rules.argocd" . }}

{{- if eq .Values.rbac.scope "cluster" }}
  {{- include "investigator.grant" (dict "root" . "purpose" "read" "namespace" false "rules" (print $read $nodes $argocd)) }}
{{- else }}
  {{- range .Values.rbac.namespaces }}
    {{- include "investigator.grant" (dict "root" $ "purpose" "read" "namespace" . "rules" $read) }}
  {{- end }}
  {{- if .Values.rbac.nodes }}
    {{- include "investigator.grant" (dict "root" . "purpose" "nodes" "namespace" false "rules" $nodes) }}
  {{- end }}
  {{- with include "investigator.givenSettings" . | fromYaml | dig "kubernetes" "argocd_namespace" "" }}
    {{- include "investigator.grant" (dict "root" $ "purpose" "argocd" "namespace" . "rules" $argocd) }}
  {{- end }}
{{- end }}

{{- range $namespace, $deployments := .Values.rollback.namespaces }}
  {{- $rules := include "investigator.rules.rollback" $deployments }}
  {{- include "investigator.grant" (dict "root" $ "purpose" "rollback" "namespace" $namespace "rules" $rules) }}
{{- end }}
{{- end }}
