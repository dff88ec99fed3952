{{- $name := include "investigator.fullname" . }}
{{- $onPostgresql := include "investigator.onPostgresql" . }}
{{- $checksum := dict "checksum/settings" (include "investigator.settings" . | sha256sum) -}}
apiVersion: apps/v1
kind: Deployment
{{ include "investigator.metadata" (dict "root" . "annotations" .Values.deploymentAnnotations) }}
spec:
  replicas: {{ .Values.replicaCount }}
  strategy:
    {{- if $onPostgresql }}
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- else }}
    # The old pod must let go of the volume first. Alertmanager sends again what it could not deliver meanwhile.
    type: Recreate
    {{- end }}
  selector:
    matchLabels: {{- include "investigator.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "investigator.labels" (list . .Values.podLabels) | nindent 8 }}
      annotations: {{- merge $checksum .Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ include "investigator.serviceAccount" . | quote }}
      automountServiceAccountToken: {{ ne .Values.rbac.scope "none" }}
      # A Service named investigator-... would set variables that read as settings.
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ include "investigator.graceSeconds" . }}
      securityContext: {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- range $field := list "imagePullSecrets" "initContainers" "nodeSelector" "tolerations" "affinity" "priorityClassName" "topologySpreadConstraints" }}
      {{- with get $.Values $field }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- if and $onPostgresql (not .Values.topologySpreadConstraints) }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "investigator.selector" $ | nindent 14 }}
        {{- end }}
      {{- end }}
      containers:
        - name: investigator
          image: {{ include "investigator.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [investigator]
          args:
            - serve
            - --host={{ .Values.listenAddress }}
            - --port=8080
            - --config={{ include "investigator.settingsDir" . }}/investigator.yaml
          {{- with .Values.extraEnv }}
          env: {{- toYaml . | nindent 12 }}
          {{- end }}
          {{- with .Values.extraEnvFrom }}
          envFrom: {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: http, containerPort: 8080, protocol: TCP}
          {{- range $probe, $path := dict "startupProbe" "/healthz" "livenessProbe" "/healthz" "readinessProbe" "/readyz" }}
          {{ $probe }}:
            {{- merge (dict "httpGet" (dict "path" $path "port" "http")) (get $.Values $probe) | toYaml | nindent 12 }}
          {{- end }}
          {{- with .Values.preStopSeconds }}
          lifecycle:
            preStop:
              exec:
                command: [sleep, {{ quote . }}]
          {{- end }}
          # `kubectl describe` then shows which setting is wrong.
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext: {{- toYaml .Values.securityContext | nindent 12 }}
          volumeMounts:
            - {name: settings, mountPath: {{ include "investigator.settingsDir" . }}, readOnly: true}
            - {name: secrets, mountPath: {{ include "investigator.secretsDir" . }}, readOnly: true}
            - {name: data, mountPath: {{ include "investigator.dataDir" . }}}
            - {name: tmp, mountPath: /tmp}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: settings
          secret:
            secretName: {{ $name }}-settings
            defaultMode: 288 # 0440
        - name: secrets
          projected:
            defaultMode: 288
            sources:
              {{- range $setting, $from := include "investigator.secretFiles" . | fromYaml }}
              - secret:
                  name: {{ quote $from.name }}
                  items: [{key: {{ quote $from.key }}, path: {{ quote $setting }}}]
              {{- end }}
        - name: data
          {{- if and .Values.persistence.enabled (not $onPostgresql) }}
          persistentVolumeClaim:
            claimName: {{ .Values.persistence.existingClaim | default $name | quote }}
          {{- else }}
          emptyDir: {}
          {{- end }}
        - name: tmp
          emptyDir: {}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
