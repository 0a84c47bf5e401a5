{{/* The pod of an agent of `pool`, whose objects are called `name`. */}}
{{- define "millrace.agentPod" -}}
metadata:
  labels: {{- .selector | nindent 4 }}
  annotations:
    # A pod that ends takes its jobs with it.
    cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
spec:
  {{- include "millrace.podSettings" (dict "root" .root "own" .pool) | nindent 2 }}
  {{- if .pool.scaling.enabled }}
  restartPolicy: OnFailure
  {{- end }}
  containers:
    - name: agent
      image: {{ .pool.image | default (include "millrace.image" .root) }}
      args: [agent]
      env:
        - { name: MILLRACE_CONFIG, value: /etc/millrace/millrace.toml }
        - name: MILLRACE_JOIN_TOKEN
          valueFrom:
            secretKeyRef:
              name: {{ required "each pool needs joinTokenSecret" .pool.joinTokenSecret }}
              key: token
        {{- with .pool.env }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      resources: {{ toJson .pool.resources }}
      securityContext: {{- include "millrace.unprivileged" . | nindent 8 }}
      volumeMounts:
        - { name: data, mountPath: /var/lib/millrace }
        - { name: config, mountPath: /etc/millrace }
        {{- if .root.Values.tls.secret }}
        - { name: tls, mountPath: /etc/millrace-tls }
        {{- end }}
  volumes:
    - name: config
      configMap: { name: {{ .name }} }
    {{- with .root.Values.tls.secret }}
    # Only the authority: jobs must not see the servers' private key.
    - name: tls
      secret:
        secretName: {{ . }}
        items: [{ key: ca.crt, path: ca.crt }]
    {{- end }}
    {{- if .pool.scaling.enabled }}
    - name: data
      emptyDir: { sizeLimit: {{ .pool.diskSize }} }
    {{- end }}
{{- end }}
