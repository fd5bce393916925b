{{- if .Values.workers.pipeline }}
{{- $part := list . "workers" }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "penstock.name" $part }}
  labels: {{- include "penstock.labels" $part | nindent 4 }}
spec:
  replicas: {{ int .Values.workers.replicas }}
  selector:
    matchLabels: {{- include "penstock.labels" $part | nindent 6 }}
  template: {{- include "penstock.pod" $part | nindent 4 }}
{{- end }}
