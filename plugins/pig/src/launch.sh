# Starts `pig ARGUMENT...` so that the YARN applications it submits carry the attempt's tag.

locate "$1" PIG_HOME "$PIG_HOME" || refuse "$missing"
shift

export PIG_OPTS="$PIG_OPTS$MILLRACE_JVM_ARGS"
[ -z "$MILLRACE_CLASSPATH" ] || export PIG_CLASSPATH="$MILLRACE_CLASSPATH${PIG_CLASSPATH:+:$PIG_CLASSPATH}"
exec "$program" "-Dmapreduce.job.tags=$MILLRACE_TAG" "-Dtez.application.tags=$MILLRACE_TAG" "$@"
