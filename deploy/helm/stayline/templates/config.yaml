{{- $config := fromToml .Values.config -}}
{{- range $name, $agent := $config.agents }}
{{- if and $agent.record (not (dig "blobs" "url" "" $config)) }}
{{- fail (printf "The agent %s records, and its recordings would stay with one pod, or go with it. Set [blobs] url." $name) }}
{{- end }}
{{- end -}}
{{- /* A Secret, because the file holds Twilio's token and the webhooks' secrets. */ -}}
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "stayline.name" . }}-config
  labels: {{- include "stayline.labels" . | nindent 4 }}
data:
  stayline.toml: {{ b64enc .Values.config | quote }}
