# promtool test rules alerts_test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a takeover is quiet, and an absence is not
    interval: 1m
    input_series:
      - { series: 'millrace_leader{instance="a"}', values: 1 1 0x10 }
      - { series: 'millrace_leader{instance="b"}', values: 0 0 0 1 1 0x7 }
    alert_rule_test:
      - { alertname: MillraceNoLeader, eval_time: 2m }
      - alertname: MillraceNoLeader
        eval_time: 8m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: No server leads, so nothing starts. Running jobs go on.

  - name: a server that is away or unwell
    interval: 1m
    input_series:
      - { series: 'up{job="millrace",instance="a"}', values: 1 0x10 }
      - { series: 'millrace_ready{instance="b",check="storage"}', values: 1 0x10 }
      - { series: 'millrace_ready{instance="b",check="disk"}', values: 1x11 }
    alert_rule_test:
      - { alertname: MillraceServerDown, eval_time: 3m }
      - alertname: MillraceServerDown
        eval_time: 7m
        exp_alerts:
          - exp_labels: { severity: warning, job: millrace, instance: a }
            exp_annotations:
              summary: a cannot be scraped.
      - { alertname: MillraceServerNotReady, eval_time: 2m }
      - alertname: MillraceServerNotReady
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: critical, instance: b, check: storage }
            exp_annotations:
              summary: b fails its storage check. Its log has the cause.

  - name: commits and requests that turn bad
    interval: 1m
    input_series:
      - { series: 'millrace_commit_duration_seconds_bucket{le="0.256"}', values: 0+60x20 1200x20 }
      - { series: 'millrace_commit_duration_seconds_bucket{le="+Inf"}', values: 0+60x41 }
      - { series: 'millrace_commit_duration_seconds_bucket{le="1.024"}', values: 0+60x41 }
      - { series: 'millrace_http_request_duration_seconds_count{status="2xx"}', values: 0+100x41 }
      - { series: 'millrace_http_request_duration_seconds_count{status="5xx"}', values: 0+1x20 40+20x20 }
    alert_rule_test:
      - { alertname: MillraceSlowCommits, eval_time: 20m }
      - alertname: MillraceSlowCommits
        eval_time: 40m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: The database is slow to commit, and every job waits for it.
      - { alertname: MillraceServerErrors, eval_time: 20m }
      - alertname: MillraceServerErrors
        eval_time: 40m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: More than 5% of requests fail.

  - name: a pool at zero is quiet until it has work
    interval: 1m
    input_series:
      - { series: 'millrace_pool_queue_depth{team="sales",pool="idle"}', values: 0x130 }
      - { series: 'millrace_pool_agents_online{team="sales",pool="idle"}', values: 0x130 }
      - { series: 'millrace_pool_queue_depth{team="sales",pool="dead"}', values: 3x130 }
      - { series: 'millrace_pool_agents_online{team="sales",pool="dead"}', values: 0x130 }
      - { series: 'millrace_pool_queue_depth{team="sales",pool="full"}', values: 3x130 }
      - { series: 'millrace_pool_agents_online{team="sales",pool="full"}', values: 2x130 }
    alert_rule_test:
      - { alertname: MillracePoolHasNoAgents, eval_time: 5m }
      - alertname: MillracePoolHasNoAgents
        eval_time: 11m
        exp_alerts:
          - exp_labels: { severity: critical, team: sales, pool: dead }
            exp_annotations:
              summary: sales/dead has work and no agent.
      - { alertname: MillracePoolBacklog, eval_time: 1h }
      - alertname: MillracePoolBacklog
        eval_time: 125m
        exp_alerts:
          - exp_labels: { severity: warning, team: sales, pool: full }
            exp_annotations:
              summary: Jobs have been waiting for a slot in sales/full for two hours.

  - name: lost jobs and unsent alerts
    interval: 1m
    input_series:
      - { series: 'millrace_jobs{team="sales",state="lost"}', values: 0 2x40 }
      - { series: 'millrace_jobs{team="web",state="running"}', values: 5x41 }
      - { series: 'millrace_outbox_pending{team="sales"}', values: 1x41 }
    alert_rule_test:
      - { alertname: MillraceJobsLost, eval_time: 3m }
      - alertname: MillraceJobsLost
        eval_time: 7m
        exp_alerts:
          - exp_labels: { severity: warning, team: sales }
            exp_annotations:
              summary: sales has jobs on a silent agent, which hold their dependants.
      - { alertname: MillraceAlertsUnsent, eval_time: 20m }
      - alertname: MillraceAlertsUnsent
        eval_time: 31m
        exp_alerts:
          - exp_labels: { severity: warning, team: sales }
            exp_annotations:
              summary: sales has alerts that do not get through. `millrace alerts` says why.

  - name: one late tick among many, and one missed
    interval: 1m
    input_series:
      - { series: 'millrace_tick_delay_seconds_count', values: 0+5x30 }
      - { series: 'millrace_tick_delay_seconds_bucket{le="60.0"}', values: 0+5x20 104+5x9 }
      - { series: 'millrace_ticks_missed_total', values: 0x20 1x9 }
    alert_rule_test:
      - { alertname: MillraceTicksLate, eval_time: 19m }
      - alertname: MillraceTicksLate
        eval_time: 25m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: Schedules have fired more than a minute late.
      - { alertname: MillraceTicksMissed, eval_time: 19m }
      - alertname: MillraceTicksMissed
        eval_time: 25m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: Fire times have made no run. `millrace schedule missed` says why.
