# export DW_PAGER_URL=https://hooks.slack.com/services/...
# millrace apply examples/platform/teams.yaml --dry-run
teams:
  platform:
    pools:
      shared: { everyone: true }    # for teams with no hosts of their own

  dw:
    members:
      dw-lead: admin                # a password is made up, and shown once
      dw-oncall: operator
    pools:
      warehouse: { aliases: [7], grants: [reports] }
      adhoc:
    default_pool: adhoc
    project_pools:
      experiments: [adhoc, platform/shared]
    quotas: { running_jobs: 200, queued_runs: 5000, storage: 500GiB }
    limits: { mysql: 8 }
    alerts:
      pager: { webhook: slack, url: { env: DW_PAGER_URL } }
      mail: { url: "smtp://mail.example.com:587", from: millrace@example.com, to: dw@example.com }

  reports:
    members:
      reports-lead: admin
    default_pool: platform/shared
    quotas: { running_jobs: 20, requests_per_minute: 6000 }
