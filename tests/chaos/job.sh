# Every job of a chaos run. It keeps its own ledger, with one write for each line.
note() {
    echo "$1 $MILLRACE_RUN_ID $MILLRACE_JOB $MILLRACE_ATTEMPT $2" >>"$SITE/ledger"
}
count() {
    line=$1
    while [ "$line" -lt "$2" ]; do
        echo "$MILLRACE_TAG $line"
        line=$((line + 1))
    done
}

note start "$PPID $MILLRACE_TAG $1"
status=0
case $MILLRACE_JOB in
talk)
    trap '' TERM
    count 0 150
    sleep 0.2
    count 150 300
    ;;
flaky)
    count 0 1
    [ "$MILLRACE_ATTEMPT" -gt 1 ] || status=3
    ;;
fill) until [ -e "$SITE/gate" ]; do sleep 0.2; done ;;
*) count 0 1 ;;
esac
note end $status
exit $status
