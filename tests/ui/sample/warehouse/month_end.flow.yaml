description: Closes the month's books.
owner: finance-data
schedule: { cron: "0 6 1 * *" }
jobs:
  reconcile: { run: "sh step.sh reconcile {{ ds }} 1" }
  sign_off: { needs: [reconcile], type: approval, with: { message: Totals match the ledger. Publish them? } }
  publish: { needs: [sign_off], run: "sh step.sh publish {{ ds }} 1" }
