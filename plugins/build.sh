#!/usr/bin/env bash
# Rebuilds the components in plugins/bundled/components from their source.
#
# Needs `rustup target add wasm32-unknown-unknown`, or MILLRACE_WASM_TOOLCHAIN set to the bin
# folder of a Rust toolchain that has that target. MILLRACE_WASM_TARGET_DIR moves the build folder.
set -euo pipefail
cd "$(dirname "$0")/.."

target_dir=${MILLRACE_WASM_TARGET_DIR:-$PWD/target/plugins}
packages=()
for manifest in plugins/*/src/manifest.json; do
    packages+=(--package "millrace-plugin-$(basename "${manifest%/src/*}")")
done

(
    if [[ -n ${MILLRACE_WASM_TOOLCHAIN:-} ]]; then
        PATH=$MILLRACE_WASM_TOOLCHAIN:$PATH
        export CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER=cc
    fi
    flags=(
        # With a small stack all of a plugin's memory stays resident in the host between calls.
        "-Clink-arg=-zstack-size=65536"
        # Panic messages name source files, and must not name this machine's folders.
        "--remap-path-prefix=$PWD=."
        "--remap-path-prefix=$(rustc --print sysroot)=rust"
    )
    cargo fetch --quiet --target wasm32-unknown-unknown
    for registry in "${CARGO_HOME:-$HOME/.cargo}"/registry/src/*; do
        flags+=("--remap-path-prefix=$registry=crates")
    done
    CARGO_ENCODED_RUSTFLAGS=$(IFS=$'\x1f'; echo "${flags[*]}") cargo build "${packages[@]}" \
        --profile plugin --target wasm32-unknown-unknown --target-dir "$target_dir"
)

# Naming no package keeps the workspace's features, so what the tests have built is used again.
"${CARGO:-cargo}" run --quiet --example package -- "$target_dir/wasm32-unknown-unknown/plugin"
