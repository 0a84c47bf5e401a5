# For one installation, scraped as job="millrace". These are for whoever runs it; a team hears of its
# own failures through its flows' `notify`.
groups:
  - name: millrace
    rules:
      - alert: MillraceNoLeader
        expr: absent(millrace_leader == 1)
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: No server leads, so nothing starts. Running jobs go on.

      - alert: MillraceServerDown
        expr: up{job="millrace"} == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped."

      - alert: MillraceServerNotReady
        expr: millrace_ready == 0
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} fails its {{ $labels.check }} check. Its log has the cause."

      - alert: MillraceSlowCommits
        expr: histogram_quantile(0.9, sum by (le) (rate(millrace_commit_duration_seconds_bucket[5m]))) > 0.5
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The database is slow to commit, and every job waits for it.

      - alert: MillraceServerErrors
        expr: |
          sum(rate(millrace_http_request_duration_seconds_count{status="5xx"}[5m]))
            > 0.05 * sum(rate(millrace_http_request_duration_seconds_count[5m]))
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: More than 5% of requests fail.

      - alert: MillraceJobsLost
        expr: max by (team) (millrace_jobs{state="lost"}) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.team }} has jobs on a silent agent, which hold their dependants."

      - alert: MillracePoolHasNoAgents
        expr: max by (team, pool) (millrace_pool_queue_depth > 0 and millrace_pool_agents_online == 0)
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.team }}/{{ $labels.pool }} has work and no agent."

      - alert: MillracePoolBacklog
        expr: max by (team, pool) (millrace_pool_queue_depth > 0 and millrace_pool_agents_online > 0)
        for: 2h
        labels: { severity: warning }
        annotations:
          summary: "Jobs have been waiting for a slot in {{ $labels.team }}/{{ $labels.pool }} for two hours."

      - alert: MillraceTicksLate
        expr: |
          sum(increase(millrace_tick_delay_seconds_count[15m]))
            - sum(increase(millrace_tick_delay_seconds_bucket{le=~"60(\\.0)?"}[15m])) > 0.5
        labels: { severity: warning }
        annotations:
          summary: Schedules have fired more than a minute late.

      - alert: MillraceTicksMissed
        expr: sum(increase(millrace_ticks_missed_total[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: Fire times have made no run. `millrace schedule missed` says why.

      - alert: MillraceAlertsUnsent
        expr: max by (team) (millrace_outbox_pending) > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.team }} has alerts that do not get through. `millrace alerts` says why."
