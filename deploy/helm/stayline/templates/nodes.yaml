{{- /* A workspace stays in its node's data folder, so with workspaces a pod keeps its volume. */ -}}
apiVersion: apps/v1
kind: {{ .Values.workspaces.enabled | ternary "StatefulSet" "Deployment" }}
metadata:
  name: {{ include "stayline.name" . }}
  labels: {{- include "stayline.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  minReadySeconds: 5
  selector:
    matchLabels: {{- include "stayline.selector" . | nindent 6 }}
  template: {{- include "stayline.pod" . | nindent 4 }}
  {{- if .Values.workspaces.enabled }}
  serviceName: {{ include "stayline.name" . }}
  podManagementPolicy: Parallel
  updateStrategy:
    type: RollingUpdate
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.workspaces.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ quote .Values.workspaces.storage }}
  {{- else }}
  progressDeadlineSeconds: {{ add .Values.startupSeconds 300 }}
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  {{- end }}
