description: Makes some rows, checks them and reports.
# Once the project is deployed, this would start a run each night:
# schedule: "30 2 * * *"

params:
  region: { type: string, default: eu }

jobs:
  extract:
    run: sh extract.sh {{ ds }} {{ params.region }}
    retries: 2
    retry_delay: 5s

  not_empty:
    needs: [extract]
    type: assert
    with: { that: "{{ jobs.extract.outputs.rows | int > 0 }}" }

  report:
    needs: [not_empty]
    run: echo "{{ jobs.extract.outputs.rows }} rows for {{ ds }}:" && cat rows.csv
