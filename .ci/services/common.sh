# Shared by the scripts beside it. Each is called as `NAME start DIR` or `NAME stop DIR`.
# `start` installs what is missing, starts the service on loopback with its files in DIR, waits
# until it is ready, and prints the `export` lines that tests need.
# shellcheck shell=bash
set -euo pipefail

action=${1:?start or stop}
dir=${2:?a scratch folder}
cache=${XDG_CACHE_HOME:-$HOME/.cache}/millrace-ci
mkdir -p "$dir" "$cache"
# Few JVMs here live long enough to gain from the defaults.
quick_jvm=(-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote)

# Prints a port that is free now.
free_port() {
    python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])'
}

# installed NAME COMMAND...: runs COMMAND once, to fill $cache/NAME.
installed() {
    local target=$cache/$1
    shift
    (
        flock 9
        if [ ! -e "$target.complete" ]; then
            rm -rf "$target"
            "$@" >&2
            touch "$target.complete"
        fi
    ) 9>"$target.lock"
}

# from_conda NAME PACKAGE...: installs conda-forge packages in $cache/NAME.
from_conda() {
    installed "$1" micromamba create -y -q --no-pyc -p "$cache/$1" -c conda-forge "${@:2}"
}

# uv ARGUMENT...: it installs faster than pip.
uv() {
    installed uv-0.14.0 pip install --quiet --target "$cache/uv-0.14.0" uv==0.14.0
    "$cache/uv-0.14.0/bin/uv" --quiet "$@"
}

make_venv() {
    python3 -m venv --without-pip "$1"
    uv pip install --python "$1" "${@:2}"
}

# from_pypi NAME PACKAGE...: installs packages in a virtual environment, whose path is then in $venv.
from_pypi() {
    local name
    name=$1-$(echo "${*:2}" | cksum | cut -d' ' -f1)
    venv=$cache/$name
    installed "$name" make_venv "$venv" "${@:2}"
}

from_debian() {
    if ! dpkg -s "$@" >/dev/null 2>&1; then
        apt-get update -qq >&2
        DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "$@" >&2
    fi
}

# hadoop_xml PROPERTY=VALUE...: prints a configuration file of Hadoop's.
hadoop_xml() {
    echo '<configuration>'
    for property; do
        echo "<property><name>${property%%=*}</name><value>${property#*=}</value></property>"
    done
    echo '</configuration>'
}

# launch NAME COMMAND...: starts COMMAND in a process group of its own, logging to $dir/NAME.log.
launch() {
    setsid "${@:2}" </dev/null >"$dir/$1.log" 2>&1 &
    echo $! >"$dir/$1.pid"
}

# until_ready NAME COMMAND...: waits until COMMAND succeeds, unless what `launch` started exits.
until_ready() {
    for _ in $(seq 600); do
        if "${@:2}" >/dev/null 2>&1; then return; fi
        kill -0 "$(cat "$dir/$1.pid")" 2>/dev/null || break
        sleep 0.2
    done
    echo "$1 did not become ready:" >&2
    tail -n 30 "$dir/$1.log" >&2
    return 1
}

# Ends all that `launch` started.
stop_launched() {
    for file in "$dir"/*.pid; do
        [ -e "$file" ] || continue
        kill -KILL -- "-$(cat "$file")" 2>/dev/null || true
        rm "$file"
    done
}
