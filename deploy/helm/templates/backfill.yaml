{{- define "penstock.job" -}}
{{- $backfill := .Values.backfill -}}
completionMode: Indexed
completions: {{ int $backfill.shards }}
backoffLimitPerIndex: {{ int $backfill.retriesPerShard }}
podFailurePolicy:
  rules:
    # An eviction is not the shard's fault.
    - action: Ignore
      onPodConditions:
        - {type: DisruptionTarget, status: "True"}
    # Invalid input is the same for every shard and every try.
    - action: FailJob
      onExitCodes: {containerName: penstock, operator: In, values: [2]}
template: {{- include "penstock.pod" (list . "backfill") | nindent 2 }}
{{- end }}

{{- if .Values.backfill.pipeline }}
{{- $part := list . "backfill" }}
{{- $job := include "penstock.job" . }}
apiVersion: batch/v1
kind: Job
metadata:
  # A Job cannot be edited, so a change makes another, whose shards resume.
  name: {{ include "penstock.name" $part }}-{{ sha256sum $job | trunc 8 }}
  labels: {{- include "penstock.labels" $part | nindent 4 }}
spec:
  parallelism: {{ int (.Values.backfill.parallelism | default .Values.backfill.shards) }}
  {{- $job | nindent 2 }}
{{- end }}
