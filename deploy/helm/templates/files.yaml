{{- $names := dict }}
{{- range $part := list "ingest" "workers" "backfill" }}
{{- with (get $.Values $part).pipeline }}
{{- $pipeline := fromYaml . }}
{{- if and $pipeline.job (ne $part "backfill") }}
{{- fail (printf "%s.pipeline is a job, which would be restarted for ever; remove `job: true`" $part) }}
{{- end }}
{{- with $pipeline.name }}
{{- $name := toString . }}
{{- if hasKey $names $name }}
{{- fail (printf "%s and %s are both the pipeline '%s'; to have a stream take over from a backfill, install the backfill alone, then replace it once it is complete" (get $names $name) $part $name) }}
{{- end }}
{{- $_ := set $names $name $part }}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "penstock.name" (list $ $part) }}
  labels: {{- include "penstock.labels" (list $ $part) | nindent 4 }}
data: {{- include "penstock.files" (list $ $part) | nindent 2 }}
{{- end }}
{{- end }}
