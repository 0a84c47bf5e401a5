description: Loads yesterday's orders and rebuilds the revenue marts.
runbook: https://wiki.example.com/warehouse/nightly
schedule: { cron: "30 2 * * *" }
params:
  region: { type: string, default: eu, enum: [eu, us, apac], description: Whose orders to load. }
  full_refresh: { type: boolean, default: false }
jobs:
  orders: { run: "sh step.sh orders {{ ds }} 4" }
  customers: { run: "sh step.sh customers {{ ds }} 2" }
  fx_rates: { run: "sh step.sh fx_rates {{ ds }} 1" }
  not_empty: { needs: [orders], type: assert, with: { that: "{{ jobs.orders.outputs.rows | int > 0 }}" } }
  join_orders: { needs: [not_empty, customers], run: "sh step.sh join_orders {{ ds }} 5" }
  revenue: { needs: [join_orders, fx_rates], run: "sh step.sh revenue {{ ds }} 6", retries: 1, retry_delay: 1s }
  retention: { needs: [join_orders], run: "sh step.sh retention {{ ds }} 3" }
  publish: { needs: [revenue, retention], run: "sh step.sh publish {{ ds }} 1" }
