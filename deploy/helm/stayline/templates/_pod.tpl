{{- define "stayline.pod" -}}
metadata:
  labels: {{- include "stayline.labels" . | nindent 4 }}
  annotations:
    checksum/config: {{ sha256sum .Values.config | quote }}
    {{- with .Values.podAnnotations }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  terminationGracePeriodSeconds: {{ include "stayline.graceSeconds" . }}
  automountServiceAccountToken: false
  enableServiceLinks: false
  {{- with .Values.serviceAccountName }}
  serviceAccountName: {{ quote . }}
  {{- end }}
  {{- if .Values.workspaces.enabled }}
  hostUsers: false
  {{- end }}
  securityContext:
    runAsNonRoot: true
    runAsUser: 10001
    runAsGroup: 10001
    fsGroup: 10001
    fsGroupChangePolicy: OnRootMismatch
    seccompProfile:
      type: {{ .Values.workspaces.enabled | ternary "Unconfined" "RuntimeDefault" }}
  imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
  nodeSelector: {{ toJson .Values.nodeSelector }}
  tolerations: {{ toJson .Values.tolerations }}
  affinity: {{ toJson .Values.affinity }}
  topologySpreadConstraints:
    - topologyKey: kubernetes.io/hostname
      maxSkew: 1
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels: {{- include "stayline.selector" . | nindent 10 }}
  containers:
    - name: stayline
      {{- $repository := required "Set image.repository to where you pushed the image." .Values.image.repository }}
      image: "{{ $repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
      imagePullPolicy: {{ .Values.image.pullPolicy }}
      args:
        - serve
        - --host=0.0.0.0
        - --port=8470
        - --workers={{ .Values.workers }}
        {{- with .Values.app }}
        - {{ printf "--app=%s" . | quote }}
        {{- end }}
      ports:
        - name: http
          containerPort: 8470
      envFrom:
        - secretRef:
            name: {{ quote .Values.secret }}
      env:
        - name: STAYLINE_CONFIG
          value: /config/stayline.toml
        - name: STAYLINE_ADVERTISE
          valueFrom:
            fieldRef:
              fieldPath: status.podIP
        {{- /* Named one by one, so that no pod starts without them. */}}
        {{- range list "STAYLINE_DATABASE" "STAYLINE_SECRET" "STAYLINE_API_KEY" }}
        - name: {{ . }}
          valueFrom:
            secretKeyRef:
              name: {{ quote $.Values.secret }}
              key: {{ . }}
        {{- end }}
        {{- with .Values.env }}{{ toYaml . | nindent 8 }}{{ end }}
      startupProbe:
        httpGet: {path: /healthz, port: http}
        periodSeconds: 2
        timeoutSeconds: 2
        failureThreshold: {{ div .Values.startupSeconds 2 }}
      {{- /* Not /readyz: a restart does not mend the database. */}}
      livenessProbe:
        httpGet: {path: /healthz, port: http}
        periodSeconds: 10
        timeoutSeconds: 5
        failureThreshold: 6
      readinessProbe:
        httpGet: {path: /readyz, port: http}
        periodSeconds: 3
        timeoutSeconds: 5
        failureThreshold: 2
      lifecycle:
        preStop:
          exec:
            command: [sleep, {{ quote .Values.preStopSeconds }}]
      resources: {{ toJson .Values.resources }}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities:
          drop: [ALL]
        {{- if .Values.workspaces.enabled }}
        procMount: Unmasked
        appArmorProfile:
          type: Unconfined
        {{- end }}
      volumeMounts:
        - {name: config, mountPath: /config, readOnly: true}
        - {name: data, mountPath: /data}
        - {name: tmp, mountPath: /tmp}
  volumes:
    - name: config
      secret:
        secretName: {{ include "stayline.name" . }}-config
    - name: tmp
      emptyDir: {}
    {{- if not .Values.workspaces.enabled }}
    - name: data
      emptyDir: {}
    {{- end }}
{{- end }}
