# Starts `java ARGUMENT...` so that the YARN applications it submits carry the attempt's tag.

locate "$1" JAVA_HOME "$JAVA_HOME" || refuse "$missing"
java=$program
shift
folder=$MILLRACE_WORKSPACE/.millrace/$MILLRACE_TAG

# These go last on the class path, so that the job's own log4j or Props wins over ours.
added=
if [ -n "$MILLRACE_JAVA_HADOOP" ] && locate hadoop HADOOP_HOME "$HADOOP_HOME"; then
    added=:$("$program" classpath) || refuse "\`$program classpath\` failed"
fi
if [ -n "$MILLRACE_JAVA_RUNNER" ]; then
    # The JVM reads a jar only by its real path, which a private file lacks.
    mkdir -p "$folder" && cat "$MILLRACE_JAVA_RUNNER" >"$folder/runner.jar" ||
        refuse "the workspace is not writable"
    added=$added:$folder/runner.jar
fi
unset MILLRACE_JAVA_HADOOP MILLRACE_JAVA_RUNNER
previous=
for word; do
    shift
    if [ "$previous" = -cp ]; then
        word=$word$added
        added=
    fi
    set -- "$@" "$word"
    previous=$word
done

# Spark reads system properties, in this JVM and in a spark-submit that it starts.
set -- "-Dspark.yarn.tags=$MILLRACE_TAG" "-Dmapreduce.job.tags=$MILLRACE_TAG" "$@"
export SPARK_SUBMIT_OPTS="$SPARK_SUBMIT_OPTS -Dspark.yarn.tags=$MILLRACE_TAG"

# Hadoop does not. Every Configuration does read a hadoop-site.xml on the class path, which sites
# no longer use, and the boot class path is the only one that `-jar` leaves alone.
if locate_yarn; then
    mkdir -p "$folder" || refuse "the workspace is not writable"
    printf '<configuration><property><name>%s</name><value>%s</value></property></configuration>\n' \
        mapreduce.job.tags "$MILLRACE_TAG" >"$folder/hadoop-site.xml"
    set -- "-Xbootclasspath/a:$folder" "$@"
fi
exec "$java" "$@"
