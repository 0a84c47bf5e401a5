# Finds Spark and the site's defaults, then does one of:
#   spark-submit ARGUMENT...
#   watch|kill MASTER DRIVER_ID    (see Probe.java)
# The MILLRACE_SPARK_* variables are set in submit.rs.

locate spark-submit SPARK_HOME "$SPARK_HOME" || refuse "$missing"
submit=$program

# Where spark-submit will look. A distribution's wrapper script leads to none of Spark's own.
defaults=$(
    beside=$(dirname "$(readlink -f "$submit")")
    if [[ -z $SPARK_HOME && -f $beside/find-spark-home ]]; then
        SPARK_HOME=$(bash -c '. "$0" >/dev/null; echo "$SPARK_HOME"' "$beside/find-spark-home")
    fi
    if [[ -f $SPARK_HOME/bin/load-spark-env.sh ]]; then
        . "$SPARK_HOME/bin/load-spark-env.sh" >/dev/null 2>&1
    fi
    echo "${SPARK_CONF_DIR:-${SPARK_HOME:-/etc/spark}/conf}/spark-defaults.conf"
)
[[ -f $defaults ]] || defaults=/dev/null
defaults=${MILLRACE_SPARK_DEFAULTS:-$defaults}

site_default() {
    sed -nE "s/[[:space:]]+\$//; s/^[[:space:]]*$1[[:space:]=:]+//p" "$defaults" | tail -n 1
}

# probe ACTION MASTER DRIVER_ID
probe() {
    "$submit" --master local --deploy-mode client --properties-file "$MILLRACE_SPARK_EMPTY" \
        --driver-memory 256m --driver-java-options '-XX:TieredStopAtLevel=1 -XX:+UseSerialGC' \
        --class org.codehaus.janino.SimpleCompiler spark-internal "$MILLRACE_SPARK_PROBE" Probe \
        "$1" "$2" "$MILLRACE_TAG" "$3" "$defaults" "$MILLRACE_SPARK_CONF"
}

if [[ $1 != spark-submit ]]; then
    probe "$@"
    exit
fi
shift
[[ -r $defaults || -z $MILLRACE_SPARK_DEFAULTS ]] || refuse "$defaults cannot be read"

master=${MILLRACE_SPARK_MASTER:-$(site_default spark.master)}
master=${master:-$MASTER}
mode=${MILLRACE_SPARK_MODE:-$(site_default spark.submit.deployMode)}
mode=${mode:-${DEPLOY_MODE:-client}}
tags=${MILLRACE_SPARK_TAGS:-$(site_default spark.yarn.tags)}
# The mode is always given, so that Spark cannot take a cluster job for what we judge as a local one.
added=(--deploy-mode "$mode" --conf "spark.yarn.tags=${tags:+$tags,}$MILLRACE_TAG")
added+=(--conf "spark.executorEnv.MILLRACE_APP_TAG=$MILLRACE_TAG")

# Nothing is submitted whose end could not be learned.
case $mode/$master in
cluster/spark://*)
    said=$(probe check "$master" "" 2>&1)
    if ! grep -q '^state=' <<<"$said"; then
        refuse "$master does not answer: $(sed -n 's/^unanswered=//p' <<<"$said" | grep . ||
            grep -m 1 -E 'Exception|Error' <<<"$said" || tail -n 1 <<<"$said")"
    fi
    added+=(--conf spark.standalone.submit.waitAppCompletion=false)
    # The driver inherits our variables. It outlives the output file, and on this host the tag
    # would get it killed as a stray process of the job.
    export -n MILLRACE_OUTPUT MILLRACE_TAG JOB_PROP_FILE JOB_OUTPUT_PROP_FILE
    ;;
client/spark://*)
    # Spark does not log where the application can be watched.
    probe describe "$master" "" 2>/dev/null | grep --line-buffered -E '^(application_id|tracking_url)=' &
    ;;
cluster/yarn) locate_yarn || refuse "$missing, and cluster mode needs it" ;;
cluster/*) refuse "cluster mode needs the master yarn or spark://HOST:PORT, not ${master:-local}" ;;
esac

if [[ -n $MILLRACE_SPARK_MERGED ]]; then
    # Spark reads this file instead of the site's, not as well.
    { cat "$defaults" && printf '\n\n' && cat "$MILLRACE_SPARK_CONF"; } >"$MILLRACE_SPARK_MERGED" ||
        refuse "$defaults cannot be read"
    added+=(--properties-file "$MILLRACE_SPARK_MERGED")
elif [[ -n $MILLRACE_SPARK_DEFAULTS ]]; then
    added+=(--properties-file "$defaults")
fi
[[ -z $MILLRACE_JVM_ARGS ]] || export SPARK_SUBMIT_OPTS=$SPARK_SUBMIT_OPTS$MILLRACE_JVM_ARGS
unset "${!MILLRACE_SPARK_@}"
echo "Submitting in $mode mode to ${master:-local}"
# No exec: this shell carries the tag for its process group.
"$submit" "${added[@]}" "$@"
