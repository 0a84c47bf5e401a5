#!/usr/bin/env bash
# Builds src/runner.jar, which is committed because a host may have no compiler. With --check it
# only compares. The same bytes need the same javac: that of JDK 8, in $MILLRACE_JDK8 or on the PATH.
set -euo pipefail
cd "$(dirname "$0")/src"

built=$(mktemp -d)
trap 'rm -rf "$built"' EXIT
mapfile -t sources < <(find runner -name '*.java' | LC_ALL=C sort)
"${MILLRACE_JDK8:+$MILLRACE_JDK8/bin/}javac" -source 8 -target 8 -encoding UTF-8 -proc:none \
    -implicit:none -d "$built" "${sources[@]}"

# Unlike `jar`, this records no time. Nothing is compressed, as zlib's versions differ.
python3 - "$built" <<'PYTHON'
import pathlib, sys, zipfile
built = pathlib.Path(sys.argv[1])
with zipfile.ZipFile(built / "runner.jar", "w") as jar:
    for path in sorted(built.rglob("*.class")):
        jar.writestr(zipfile.ZipInfo(path.relative_to(built).as_posix()), path.read_bytes())
PYTHON

if [[ ${1:-} != --check ]]; then
    cp "$built/runner.jar" runner.jar
elif ! cmp -s "$built/runner.jar" runner.jar; then
    echo "runner.jar was built from other source: run plugins/java/build-runner.sh, then plugins/build.sh" >&2
    exit 1
fi
