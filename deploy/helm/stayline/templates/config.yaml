apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "stayline.name" . }}
  labels: {{- include "stayline.labels" . | nindent 4 }}
data:
  stayline.toml: {{ toJson .Values.config }}
