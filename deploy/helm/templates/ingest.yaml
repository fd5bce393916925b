{{- if .Values.ingest.pipeline }}
{{- $part := list . "ingest" }}
{{- if not (or (include "penstock.hasVolume" .) (fromYaml .Values.ingest.pipeline).state_secret_name) }}
{{- fail "without a volume, ingest.pipeline would lose its state with each pod; give it `state_secret_name`, or set ingest.storage.enabled" }}
{{- end }}
# A StatefulSet starts a pod's replacement only once that pod is gone.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ include "penstock.name" $part }}
  labels: {{- include "penstock.labels" $part | nindent 4 }}
spec:
  replicas: 1
  serviceName: {{ include "penstock.name" $part }}
  # Otherwise a pod that never becomes ready would hold up the update that mends it.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "penstock.labels" $part | nindent 6 }}
  template: {{- include "penstock.pod" $part | nindent 4 }}
  {{- if include "penstock.hasVolume" . }}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.ingest.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ quote .Values.ingest.storage.size }}}
  {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "penstock.name" $part }}
  labels: {{- include "penstock.labels" $part | nindent 4 }}
spec:
  clusterIP: None
  # The status page matters most while the pipeline is degraded.
  publishNotReadyAddresses: true
  selector: {{- include "penstock.labels" $part | nindent 4 }}
  ports:
    - {name: status, port: {{ int .Values.status.port }}, targetPort: status}
{{- end }}
