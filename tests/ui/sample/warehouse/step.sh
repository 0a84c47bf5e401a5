# step.sh TABLE DATE STAGES: prints what a real job might. `revenue` fails on two dates.
log() { printf '%s \033[%sm%-5s\033[0m %s\n' "$(date +%T)" "$1" "$2" "$3"; }
log 32 INFO "Reading warehouse.$1 for $2"
for stage in $(seq "$3"); do
    sleep "0.0${2#*-*-?}"
    log 32 INFO "Stage $stage of $3 finished: 200 tasks, $((stage * 48211)) rows"
done
case "$1 $2" in "revenue 2026-03-04" | "revenue 2026-03-10")
    log 33 WARN "Lost task 17.3 in stage 7.0 on worker-04: container killed"
    log 31 ERROR "java.lang.OutOfMemoryError: Java heap space"
    printf '\tat org.apache.spark.sql.execution.joins.HashedRelation.apply(HashedRelation.scala:153)\n'
    exit 1
esac
echo rows=48211 >>"$MILLRACE_OUTPUT"
