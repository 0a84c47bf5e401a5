# Starts `hive ARGUMENT...` or `beeline ARGUMENT...`.

locate "$1" HIVE_HOME "$HIVE_HOME" || refuse "$missing"
shift

# Java 8 reads a script in the locale's encoding. On a terminal that jline supports, beeline echoes
# each line with breaks of its own, which would hide a secret from the masking.
options="-Dfile.encoding=UTF-8 -Djline.terminal=jline.UnsupportedTerminal"
export HADOOP_CLIENT_OPTS="$HADOOP_CLIENT_OPTS $options$MILLRACE_JVM_ARGS"
[ -z "$MILLRACE_CLASSPATH" ] ||
    export HADOOP_CLASSPATH="$MILLRACE_CLASSPATH${HADOOP_CLASSPATH:+:$HADOOP_CLASSPATH}"

[ -n "$MILLRACE_KEYTAB" ] || exec "$program" "$@"
log_in
"$program" "$@"
