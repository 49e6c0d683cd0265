apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "stayline.name" . }}
  labels: {{- include "stayline.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "stayline.selector" . | nindent 6 }}
