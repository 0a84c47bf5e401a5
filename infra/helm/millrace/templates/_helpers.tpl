{{- define "millrace.selector" -}}
app.kubernetes.io/name: millrace
app.kubernetes.io/instance: {{ .root.Release.Name }}
app.kubernetes.io/component: {{ .component }}
{{- end }}

{{- define "millrace.image" -}}
{{ required "set image.repository" .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{- define "millrace.scheme" -}}
{{- if .Values.tls.secret -}}
https
{{- else if .Values.tls.allowPlainHttp -}}
http
{{- else -}}
{{ fail "set tls.secret, or else tls.allowPlainHttp" }}
{{- end }}
{{- end }}

{{- define "millrace.host" -}}
{{ .Release.Name }}.{{ .Release.Namespace }}.svc
{{- end }}

{{/* A config file of one table, with the keys that follow from `tls`. */}}
{{- define "millrace.config" -}}
{{- $trust := ternary (dict "ca_cert" "/etc/millrace-tls/ca.crt") (dict "allow_plain_http" true) (not (empty .root.Values.tls.secret)) }}
{{- $table := mergeOverwrite $trust .own (deepCopy .given) }}
{{- /* Helm reads every number as a float. */}}
{{- regexReplaceAll "(?m)( = [0-9]+)\\.0$" (toToml (dict .name $table)) "${1}" }}
{{- end }}

{{- define "millrace.podSettings" -}}
enableServiceLinks: false
{{- with .own.serviceAccountName }}
serviceAccountName: {{ . }}
{{- else }}
automountServiceAccountToken: false
{{- end }}
securityContext:
  runAsNonRoot: true
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: { type: RuntimeDefault }
imagePullSecrets: {{ toJson .root.Values.image.pullSecrets }}
nodeSelector: {{ toJson .own.nodeSelector }}
tolerations: {{ toJson .own.tolerations }}
{{- end }}

{{- define "millrace.unprivileged" -}}
allowPrivilegeEscalation: false
capabilities: { drop: [ALL] }
{{- end }}
