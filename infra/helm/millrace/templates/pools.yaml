{{- range $key, $given := .Values.pools }}
{{- $pool := deepCopy $.Values.poolDefaults }}
{{- $pool = mergeOverwrite $pool $given }}
{{- $name := printf "%s-agent-%s" $.Release.Name $key }}
{{- $selector := include "millrace.selector" (dict "root" $ "component" (printf "agent-%s" $key)) }}
{{- $own := dict "server" (printf "%s://%s:%v" (include "millrace.scheme" $) (include "millrace.host" $) $.Values.service.port) }}
{{- /* Below the volume's root, which the agent could not make private. */}}
{{- $own = set $own "data" "/var/lib/millrace/agent" }}
{{- if $pool.scaling.enabled }}
{{- $own = set $own "exit_when_idle" $pool.scaling.exitWhenIdle }}
{{- end }}
{{- $pod := include "millrace.agentPod" (dict "root" $ "pool" $pool "name" $name "selector" $selector) }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  labels: {{- $selector | nindent 4 }}
data:
  millrace.toml: |
    {{- include "millrace.config" (dict "root" $ "name" "agent" "own" $own "given" $pool.config) | nindent 4 }}
---
{{- if $pool.scaling.enabled }}
{{- $labels := printf "{team=%q,pool=%q}" (required "scaling needs team" $pool.scaling.team) (required "scaling needs pool" $pool.scaling.pool) }}
# Jobs and not a Deployment: an agent chooses when to go, so scaling down ends no work.
apiVersion: keda.sh/v1alpha1
kind: ScaledJob
metadata:
  name: {{ $name }}
  labels: {{- $selector | nindent 4 }}
spec:
  pollingInterval: 15
  maxReplicaCount: {{ $pool.scaling.maxAgents }}
  rollout: { strategy: gradual }
  triggers:
    # KEDA divides this by an agent's slots, and subtracts the agents that it has started.
    - type: prometheus
      metadata:
        serverAddress: {{ required "scaling needs prometheus" $pool.scaling.prometheus }}
        query: {{ printf "max(millrace_pool_queue_depth%s + millrace_pool_slots_busy%s)" $labels $labels | squote }}
        threshold: {{ $pool.config.slots | quote }}
  jobTargetRef:
    template: {{- $pod | nindent 6 }}
{{- else }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels: {{- $selector | nindent 4 }}
spec:
  replicas: {{ $pool.replicas }}
  serviceName: {{ $name }}
  podManagementPolicy: Parallel
  # So that an upgrade ends no job. Drain each agent, and then delete its pod.
  updateStrategy: { type: OnDelete }
  selector:
    matchLabels: {{- $selector | nindent 6 }}
  template: {{- $pod | nindent 4 }}
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $pool.storageClassName }}
        storageClassName: {{ . }}
        {{- end }}
        resources:
          requests: { storage: {{ $pool.diskSize }} }
{{- end }}
{{- end }}
