{{/* Short enough for the suffixes that a StatefulSet adds to its labels. */}}
{{- define "stayline.name" -}}
{{- $name := contains "stayline" .Release.Name | ternary .Release.Name (printf "%s-stayline" .Release.Name) -}}
{{- $name | trunc 52 | trimSuffix "-" -}}
{{- end }}

{{- define "stayline.selector" -}}
app.kubernetes.io/name: stayline
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "stayline.labels" -}}
{{ include "stayline.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The pause, the drain, and time to close. */}}
{{- define "stayline.graceSeconds" -}}
{{- $config := fromToml .Values.config -}}
{{- with $config.Error }}{{ fail (printf "config is not valid TOML: %s" .) }}{{ end -}}
{{- add .Values.preStopSeconds (dig "server" "drain_timeout" 300 $config | ceil) 20 -}}
{{- end }}
