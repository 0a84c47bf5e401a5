schedule: { cron: "0 4 * * 1-5" }
deadline: 1s
jobs:
  collect: { for_each: [web, ios, android], run: "sh step.sh {{ item }} {{ ds }} 1" }
  sessionize:
    needs: [collect]
    run: |
      sh step.sh sessions {{ ds }} 1
      until [ -e "$SITE/gate" ]; do sleep 1; done
  funnel: { needs: [sessionize], run: "sh step.sh funnel {{ ds }} 1" }
