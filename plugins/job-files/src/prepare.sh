# Takes the steps of `prepare`, then runs the job: (COUNT VERB WORD...)... 0 PROGRAM ARGUMENT...

set -o pipefail
name_node= home=$PWD capture= looks=0 own_path=

fail() {
    echo "Cannot start: $1" >&2
    exit 127
}

dfs() {
    local folder
    for folder in "${HADOOP_HOME:+$HADOOP_HOME/bin/}" ""; do
        if command -v "${folder}hdfs" >/dev/null; then
            "${folder}hdfs" dfs "$@"
            return
        elif command -v "${folder}hadoop" >/dev/null; then
            "${folder}hadoop" fs "$@"
            return
        fi
    done
    fail "neither hdfs nor hadoop is in \$HADOOP_HOME/bin or on the job's PATH"
}

# Sets $uri. For a file: URI, which needs no Hadoop, also $plain and the paths that match, $found.
resolve() {
    case $1 in
    /*) uri=${name_node%/}$1 ;;
    *:/*) uri=$1 ;;
    *) fail "\`$1\` is not an absolute path" ;;
    esac
    plain= found=()
    [[ $uri == file:* ]] || return 0
    plain=${uri#file:}
    while [[ $plain == //* ]]; do plain=${plain#/}; done
    local IFS= path
    for path in $plain; do
        [[ ! -e $path && ! -L $path ]] || found+=("$path")
    done
}

step_name_node() { name_node=$1; }

step_delete() {
    resolve "$1"
    if [[ $plain ]]; then
        rm -rf -- "${found[@]}"
    elif [[ $2 == trash ]]; then
        dfs -rm -r -f "$uri"
    else
        dfs -rm -r -f -skipTrash "$uri"
    fi
}

step_mkdir() {
    resolve "$1"
    if [[ $plain ]]; then mkdir -p "$plain"; else dfs -mkdir -p "$uri"; fi
}

step_touchz() {
    resolve "$1"
    if [[ $plain ]]; then
        [[ ! -s $plain ]] || fail "\`touchz\` would empty $plain"
        mkdir -p "$(dirname "$plain")" && touch "$plain"
    else
        dfs -mkdir -p "${uri%/*}/" && dfs -touchz "$uri"
    fi
}

step_move() {
    local name_node=$name_node target
    # A target with no scheme is on its source's file system.
    [[ ! $1 =~ ^([^/]+:(//[^/]*)?)/ ]] || name_node=${BASH_REMATCH[1]}
    resolve "$2"
    target=${plain:-$uri}
    resolve "$1"
    if [[ $plain ]]; then
        [[ ! -f $target ]] && mv "${found[@]:-$plain}" "$target"
    else
        dfs -mv "$uri" "$target"
    fi
}

step_setrep() {
    resolve "$1"
    [[ $plain ]] || dfs -setrep "$2" "$uri"
}

# change chmod|chgrp PATH VALUE [children|recursive]
change() {
    local flags=() targets
    resolve "$2"
    [[ $4 != recursive ]] || flags=(-R)
    if [[ $plain ]]; then
        targets=("${found[@]:-$plain}")
        [[ $4 != children ]] ||
            find "${targets[@]}" -mindepth 1 -maxdepth 1 -exec "$1" -- "$3" {} + || return
        "$1" "${flags[@]}" -- "$3" "${targets[@]}"
    else
        targets=("$uri")
        if [[ $4 == children && $(dfs -ls "$uri") == Found* ]]; then targets=("$uri/*" "$uri"); fi
        dfs "-$1" "${flags[@]}" "$3" "${targets[@]}"
    fi
}

step_chmod() {
    local mode=$2
    if [[ $mode =~ ^[-d]([-rwx]{9})$ ]]; then
        mode=$(printf %03o $((2#$(tr rwx- 1110 <<<"${BASH_REMATCH[1]}"))))
    fi
    change chmod "$1" "$mode" "$3"
}

step_chgrp() { change chgrp "$@"; }

step_look() {
    local listing= inside= size=-1 total=-1 exists=false is_dir=false
    resolve "$1"
    if [[ $plain ]]; then
        ((${#found[@]} == 0)) || listing=$(ls -ldLn "${found[0]}") || return
    elif ! listing=$(dfs -ls -d "$uri" 2>&1); then
        [[ $listing == *"No such file or directory"* ]] || fail "${listing##*$'\n'}"
    fi
    listing=$(grep -m 1 -E '^[-d][-r][-w]' <<<"$listing")
    if [[ $listing == d* ]]; then
        if [[ $plain ]]; then inside=$(ls -lALn "${found[0]}"); else inside=$(dfs -ls "$uri"); fi || return
        exists=true is_dir=true
        total=$(awk '/^-/ { sum += $5 } END { printf "%.0f", sum }' <<<"$inside")
    elif [[ $listing ]]; then
        exists=true size=$(awk '{ print $5 }' <<<"$listing")
    fi
    looks=$((looks + 1))
    printf "%s_$looks=%s\n" exists $exists is_dir $is_dir file_size "$size" dir_size "$total" \
        >>"$MILLRACE_OUTPUT"
}

step_enter() {
    local entry folder=$MILLRACE_WORKSPACE/.millrace/$MILLRACE_TAG.work
    home=$MILLRACE_WORKSPACE/$1
    mkdir -p "$folder" && cd "$folder" || return
    for entry in "$home"/lib/* "$home"/*; do
        [[ ! -e $entry ]] || ln -sfn "$entry" "${entry##*/}" || return
    done
    export PATH=$PATH:$folder
}

# Takes a link's name out of the way, and sets $link.
make_room() {
    link=${2:-${1##*/}}
    [[ $link && $link != */* && $link != . && $link != .. ]] || fail "\`$link\` cannot name a link"
    [[ $PWD != "$home" ]] || fail "\`file\` and \`archive\` need an earlier \`enter\`"
    rm -rf -- "$link"
}

step_file() {
    [[ $2 || $1 != *'#'* ]] || set -- "${1%#*}" "${1##*#}"
    make_room "$@"
    if [[ $1 != /* && $1 != *:/* ]]; then
        [[ -e $home/$1 ]] || fail "the project has no $1"
        ln -s "$home/$1" "./$link"
    elif resolve "$1" && [[ $plain ]]; then
        cp -RL "$plain" "./$link"
    else
        dfs -get "$uri" "./$link"
    fi && chmod u+x "./$link"
}

step_archive() {
    [[ $2 || $1 != *'#'* ]] || set -- "${1%#*}" "${1##*#}"
    step_file "$1" .archive && make_room "$@" && mkdir "./$link" || return
    case $1 in
    *.zip | *.jar) if command -v unzip >/dev/null; then unzip -q .archive -d "./$link"; else
        (cd "./$link" && jar xf ../.archive)
    fi ;;
    *) tar -xf .archive -C "./$link" ;;
    esac
}

step_configuration() {
    local word tag=name
    {
        echo '<configuration>'
        for word; do
            [[ $tag == value ]] || printf '<property>'
            printf '<%s>%s</%s>' $tag "$(sed 's/&/\&amp;/g; s/</\&lt;/g; s/>/\&gt;/g' <<<"$word")" $tag
            if [[ $tag == name ]]; then tag=value; else tag=name && echo '</property>'; fi
        done
        echo '</configuration>'
    } >.action.xml
    export OOZIE_ACTION_CONF_XML=$PWD/.action.xml
}

step_capture() { capture=$1; }

step_path() { own_path=$1; }

# A Java properties file as one JSON object. The two have the same escapes.
as_json() {
    LC_ALL=C awk '
    function quoted(text,    out, i, c) {
        for (i = 1; i <= length(text); i++) {
            c = substr(text, i, 1)
            if (c == "\\") {
                c = substr(text, ++i, 1)
                if (c ~ /[tnrf]/ || substr(text, i, 5) ~ /^u[0-9a-fA-F][0-9a-fA-F][0-9a-fA-F][0-9a-fA-F]/) {
                    out = out "\\" c
                    continue
                }
            }
            out = out (c in escaped ? escaped[c] : c)
        }
        return "\"" out "\""
    }
    function entry(line,    key) {
        match(line, /^([^=: \t\\]|\\.)*/)
        key = substr(line, 1, RLENGTH)
        line = substr(line, RLENGTH + 1)
        sub(/^[ \t]*[=:]?[ \t]*/, "", line)
        if (!(key in values)) keys[++count] = key
        values[key] = line
    }
    BEGIN {
        for (i = 1; i < 32; i++) escaped[sprintf("%c", i)] = sprintf("\\u%04x", i)
        escaped["\""] = "\\\""; escaped["\\"] = "\\\\"
    }
    {
        sub(/\r$/, ""); sub(/^[ \t]+/, "")
        if (held == "" && $0 ~ /^([#!]|$)/) next
        held = held $0
        if (match(held, /\\+$/) && RLENGTH % 2) { held = substr(held, 1, length(held) - 1); next }
        entry(held); held = ""
    }
    END {
        if (held != "") entry(held)
        printf "{"
        for (i = 1; i <= count; i++) printf "%s%s:%s", (i > 1 ? "," : ""), quoted(keys[i]), quoted(values[keys[i]])
        print "}"
    }'
}

while count=$1 && shift && ((count > 0)); do
    declare -F "step_$1" >/dev/null || fail "\`prepare\` has no step \`$1\`"
    "step_$1" "${@:2:count-1}" || fail "\`${*:1:count}\` failed"
    shift "$count"
done

# A program may be named by the path that its `file` was taken from.
[[ $1 != */* || -e $1 || ! -f ${1##*/} ]] || set -- "./${1##*/}" "${@:2}"
if [[ $own_path ]]; then
    own_path=${own_path//'$PATH'/"$PATH"}
    program=$(PATH=$own_path:$PATH type -P -- "$1") || fail "\`$1\` was not found"
    set -- env "PATH=$own_path" "$program" "${@:2}"
fi
[[ $capture ]] || exec "$@"
if [[ $capture == stdout ]]; then
    capture=$(mktemp) || exit
    trap 'rm -f "$capture"' EXIT
    "$@" | tee "$capture" || exit
else
    "$@" || exit
fi
[[ ! -f $capture ]] || as_json <"$capture" >"$JOB_OUTPUT_PROP_FILE"
