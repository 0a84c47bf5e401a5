{{- $name := .Release.Name }}
{{- $server := .Values.server }}
{{- $selector := include "millrace.selector" (dict "root" . "component" "server") }}
{{- $scheme := include "millrace.scheme" . }}
{{- $_ := required "set server.config.storage, such as s3://bucket/millrace" $server.config.storage }}
{{- $own := dict "data" "/var/lib/millrace" "listen" "0.0.0.0:8080" }}
{{- if .Values.tls.secret }}
{{- $own = merge $own (dict "tls_cert" "/etc/millrace-tls/tls.crt" "tls_key" "/etc/millrace-tls/tls.key") }}
{{- end }}
{{- if .Values.metrics.tokenSecret }}
{{- $own = set $own "metrics_token_file" "/etc/millrace-metrics/token" }}
{{- end }}
{{- $config := include "millrace.config" (dict "root" . "name" "server" "own" $own "given" $server.config) }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-server
  labels: {{- $selector | nindent 4 }}
data:
  millrace.toml: |
    {{- $config | nindent 4 }}
---
# A StatefulSet gives each server a name at which the others reach it.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}-server
  labels: {{- $selector | nindent 4 }}
spec:
  replicas: {{ $server.replicas }}
  serviceName: {{ $name }}-peers
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- $selector | nindent 6 }}
  template:
    metadata:
      labels: {{- $selector | nindent 8 }}
      annotations:
        checksum/config: {{ sha256sum $config }}
    spec:
      {{- include "millrace.podSettings" (dict "root" . "own" $server) | nindent 6 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- $selector | nindent 14 }}
      initContainers:
        # A link and not a copy, so that a key which is added to the Secret reaches running servers.
        - name: link-keys
          image: {{ include "millrace.image" . }}
          command: [ln, -sf, /etc/millrace-keys/keys.json, /var/lib/millrace/keys.json]
          securityContext: {{- include "millrace.unprivileged" . | nindent 12 }}
          volumeMounts:
            - { name: data, mountPath: /var/lib/millrace }
      containers:
        - name: server
          image: {{ include "millrace.image" . }}
          args: [server]
          env:
            - { name: MILLRACE_CONFIG, value: /etc/millrace/millrace.toml }
            - name: POD
              valueFrom: { fieldRef: { fieldPath: metadata.name } }
            - name: MILLRACE_ADVERTISE
              value: {{ $scheme }}://$(POD).{{ $name }}-peers.{{ .Release.Namespace }}.svc:8080
            # Named as well, so that no pod starts on an SQLite file of its own.
            - name: MILLRACE_DATABASE
              valueFrom:
                secretKeyRef:
                  name: {{ required "set server.envSecret" $server.envSecret }}
                  key: MILLRACE_DATABASE
          envFrom:
            - secretRef: { name: {{ $server.envSecret }} }
          ports:
            - { name: api, containerPort: 8080 }
          startupProbe:
            httpGet: { path: /healthz, port: api, scheme: {{ upper $scheme }} }
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: { path: /healthz, port: api, scheme: {{ upper $scheme }} }
            timeoutSeconds: 5
          # Slow to fail: while a standby takes over, requests wait for it.
          readinessProbe:
            httpGet: { path: /readyz, port: api, scheme: {{ upper $scheme }} }
            periodSeconds: 5
            timeoutSeconds: 4
            failureThreshold: 3
          resources: {{ toJson $server.resources }}
          securityContext:
            readOnlyRootFilesystem: true
            {{- include "millrace.unprivileged" . | nindent 12 }}
          volumeMounts:
            - { name: data, mountPath: /var/lib/millrace }
            - { name: data, mountPath: /tmp, subPath: tmp }
            - { name: config, mountPath: /etc/millrace }
            - { name: keys, mountPath: /etc/millrace-keys }
            {{- if .Values.tls.secret }}
            - { name: tls, mountPath: /etc/millrace-tls }
            {{- end }}
            {{- if .Values.metrics.tokenSecret }}
            - { name: metrics, mountPath: /etc/millrace-metrics }
            {{- end }}
      volumes:
        - name: data
          emptyDir: { sizeLimit: {{ $server.scratchSize }} }
        - name: config
          configMap: { name: {{ $name }}-server }
        - name: keys
          secret: { secretName: {{ required "set server.keysSecret" $server.keysSecret }} }
        {{- with .Values.tls.secret }}
        - name: tls
          secret: { secretName: {{ . }} }
        {{- end }}
        {{- with .Values.metrics.tokenSecret }}
        - name: metrics
          secret: { secretName: {{ . }} }
        {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}-server
  labels: {{- $selector | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- $selector | nindent 6 }}
