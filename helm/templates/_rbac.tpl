{{/* A role and its binding. Takes `root`, `purpose`, `rules` as YAML, and `namespace` (false for the cluster). */}}
{{- define "investigator.grant" }}
{{- $kind := ternary "ClusterRole" "Role" (not .namespace) }}
{{- /* Two releases may have one name in different namespaces. */}}
{{- $name := printf "%s:%s:%s" (include "investigator.fullname" .root) .root.Release.Namespace .purpose }}
{{- $metadata := include "investigator.metadata" (dict "root" .root "name" $name "namespace" .namespace) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
{{ $metadata }}
rules: {{- .rules | trim | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
{{ $metadata }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ quote $name }}}
subjects:
  - kind: ServiceAccount
    name: {{ include "investigator.serviceAccount" .root | quote }}
    namespace: {{ quote .root.Release.Namespace }}
{{- end }}

{{- define "investigator.rules.namespace" }}
- {apiGroups: [""], resources: [events, persistentvolumeclaims, pods, services], verbs: [list]}
- {apiGroups: [apps], resources: [controllerrevisions, daemonsets, deployments, replicasets, statefulsets], verbs: [list]}
- {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [list]}
- {apiGroups: [batch], resources: [jobs], verbs: [list]}
- {apiGroups: [cert-manager.io], resources: [certificates], verbs: [list]}
- {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list]}
{{- if .Values.rbac.configMaps }}
- {apiGroups: [""], resources: [configmaps], verbs: [get, list]}
{{- end }}
{{- if .Values.rbac.podLogs }}
- {apiGroups: [""], resources: [pods/log], verbs: [get]}
{{- end }}
{{- end }}

{{- define "investigator.rules.nodes" }}
- {apiGroups: [""], resources: [nodes], verbs: [list]}
{{- end }}

{{- define "investigator.rules.argocd" }}
- {apiGroups: [argoproj.io], resources: [applications], verbs: [list]}
{{- end }}

{{/* Takes the Deployments' names. Their ReplicaSets are listed under the right to read. */}}
{{- define "investigator.rules.rollback" }}
- {apiGroups: [apps], resources: [deployments], verbs: [get, patch], resourceNames: {{ toJson . }}}
{{- end }}
