{{- $selector := include "millrace.selector" (dict "root" . "component" "server") }}
{{- $peers := include "millrace.selector" (dict "root" . "component" "peers") }}
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
  labels: {{- $selector | nindent 4 }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- $selector | nindent 4 }}
  ports:
    - { name: api, port: {{ .Values.service.port }}, targetPort: api }
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-peers
  labels: {{- $peers | nindent 4 }}
spec:
  clusterIP: None
  # A standby is ready only once it reaches the leader, and a server that is not ready is still scraped.
  publishNotReadyAddresses: true
  selector: {{- $selector | nindent 4 }}
  ports:
    - { name: api, port: 8080, targetPort: api }
{{- if .Values.metrics.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ .Release.Name }}
  labels: {{ toJson .Values.metrics.serviceMonitor.labels }}
spec:
  # The alert rules expect job="millrace".
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {{- $peers | nindent 6 }}
  endpoints:
    - port: api
      interval: 15s
      scheme: {{ include "millrace.scheme" . }}
      authorization:
        credentials:
          name: {{ required "set metrics.tokenSecret" .Values.metrics.tokenSecret }}
          key: token
      {{- with .Values.tls.secret }}
      tlsConfig:
        serverName: {{ include "millrace.host" $ }}
        ca:
          secret: { name: {{ . }}, key: ca.crt }
      {{- end }}
{{- end }}
