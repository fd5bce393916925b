{{/* Each of these takes (list ROOT PART), where PART is ingest, workers or backfill. */}}

{{/* Short enough for the suffixes of a Job and its pods. */}}
{{- define "penstock.name" -}}
{{ (first .).Release.Name | trunc 36 | trimSuffix "-" }}-{{ last . }}
{{- end }}

{{- define "penstock.labels" -}}
app.kubernetes.io/name: penstock
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "penstock.files" -}}
{{- $values := (first .).Values -}}
{{ merge (dict "pipeline.yaml" (get $values (last .)).pipeline) $values.files | toYaml }}
{{- end }}

{{/* Takes ROOT. Values that were kept from an earlier release lack the setting. */}}
{{- define "penstock.hasVolume" -}}
{{- if ne (toString .Values.ingest.storage.enabled) "false" }}true{{ end -}}
{{- end }}

{{- define "penstock.pod" -}}
{{- $values := (first .).Values -}}
{{- $part := last . -}}
{{- $hasVolume := and (eq $part "ingest") (include "penstock.hasVolume" (first .)) -}}
metadata:
  labels: {{- include "penstock.labels" . | nindent 4 }}
  annotations:
    checksum/files: {{ include "penstock.files" . | sha256sum | quote }}
    {{- with $values.podAnnotations }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  restartPolicy: {{ eq $part "backfill" | ternary "Never" "Always" }}
  # Penstock gives its sinks 10 seconds to commit.
  terminationGracePeriodSeconds: 30
  automountServiceAccountToken: false
  # A Service named penstock-rpc would otherwise set PENSTOCK_RPC_* variables.
  enableServiceLinks: false
  securityContext:
    runAsNonRoot: true
    runAsUser: 10001
    runAsGroup: 10001
    fsGroup: 10001
    fsGroupChangePolicy: OnRootMismatch
    seccompProfile: {type: RuntimeDefault}
  {{- range $key, $value := pick $values "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
  {{- if $value }}{{ dict $key $value | toYaml | nindent 2 }}{{ end }}
  {{- end }}
  containers:
    - name: penstock
      image: {{ printf "%s:%v" $values.image.repository $values.image.tag | quote }}
      imagePullPolicy: {{ $values.image.pullPolicy }}
      args:
        - run
        - /etc/penstock/pipeline.yaml
        - --log-format=json
        - --listen={{ $values.status.host }}:{{ int $values.status.port }}
        {{- if eq $part "backfill" }}
        # The index comes from JOB_COMPLETION_INDEX.
        - --shard=/{{ int $values.backfill.shards }}
        {{- end }}
      env:
        - {name: PENSTOCK_HOME, value: /var/lib/penstock}
        {{- if not $hasVolume }}
        # The chain cache is then on the node's own disk. `env` may set another size.
        - {name: PENSTOCK_CACHE_SIZE, value: 1GiB}
        {{- end }}
        {{- range $kind, $references := dict "SECRET" $values.secrets "RPC" $values.rpc }}
        {{- range $name, $from := $references }}
        - name: PENSTOCK_{{ $kind }}_{{ regexReplaceAll "[^A-Z0-9]" (upper $name) "_" }}
          valueFrom:
            secretKeyRef: {name: {{ quote $from.name }}, key: {{ quote $from.key }}}
        {{- end }}
        {{- end }}
        {{- with $values.env }}{{ toYaml . | nindent 8 }}{{ end }}
      ports:
        - {name: status, containerPort: {{ int $values.status.port }}}
      # /healthz answers through any outage, which a restart would not mend; /readyz does not.
      startupProbe:
        httpGet: {path: /healthz, port: status}
        periodSeconds: 2
        timeoutSeconds: 2
        failureThreshold: 60
      livenessProbe:
        httpGet: {path: /healthz, port: status}
        timeoutSeconds: 5
        failureThreshold: 6
      readinessProbe:
        httpGet: {path: /readyz, port: status}
        timeoutSeconds: 5
      resources: {{- toYaml (get $values $part).resources | nindent 8 }}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: files, mountPath: /etc/penstock, readOnly: true}
        - {name: state, mountPath: /var/lib/penstock}
        - {name: tmp, mountPath: /tmp}
  volumes:
    - name: files
      configMap: {name: {{ include "penstock.name" . }}}
    - {name: tmp, emptyDir: {}}
    {{- if not $hasVolume }}
    - {name: state, emptyDir: {}}
    {{- end }}
{{- end }}
