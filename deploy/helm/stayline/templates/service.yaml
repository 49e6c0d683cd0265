apiVersion: v1
kind: Service
metadata:
  name: {{ include "stayline.name" . }}
  labels: {{- include "stayline.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "stayline.selector" . | nindent 4 }}
  ports:
    - name: http
      port: {{ .Values.service.port }}
      targetPort: http
