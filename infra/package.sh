#!/usr/bin/env bash
# Makes the release archive and its checksum, and prints the archive's path.
#
#   infra/package.sh [BINARY [FOLDER]]
#
# With no BINARY it builds one. FOLDER is dist/ by default.
set -euo pipefail
root=$(realpath "$(dirname "$0")/..")
out=$(realpath -m "${2:-$root/dist}")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

if [ -n "${1:-}" ]; then
    binary=$(realpath -e "$1")
else
    cargo install --locked --path "$root/cli" --root "$scratch/built" >&2
    binary=$scratch/built/bin/millrace
fi
version=$("$binary" --version)
name=millrace-${version##* }-$(uname -m)-linux
stage=$scratch/$name

mkdir -p "$stage/completions" "$out"
install -m 0755 "$binary" "$stage/millrace"
"$binary" completions bash >"$stage/completions/millrace.bash"
"$binary" completions zsh >"$stage/completions/_millrace"
"$binary" completions fish >"$stage/completions/millrace.fish"
# Only what is committed, so that nothing lying in the checkout is shipped.
git -C "$root" archive HEAD LICENSE README.md CHANGELOG.md ARCHITECTURE.md docs examples infra |
    tar -x -C "$stage"

# The same binary and commit give the same bytes.
tar -c -C "$scratch" --sort=name --owner=0 --group=0 --numeric-owner --mode=go=rX \
    --mtime="@$(git -C "$root" log -1 --format=%ct)" "$name" | gzip -n >"$out/$name.tar.gz"
(cd "$out" && sha256sum "$name.tar.gz" >"$name.tar.gz.sha256")
echo "$out/$name.tar.gz"
