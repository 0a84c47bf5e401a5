//! What must hold of our parsers for any input. No target starts a process: see the README.

#![cfg_attr(feature = "libfuzzer", no_main)]

mod azkaban;
mod crontab;
mod masking;
mod oozie;
mod placement;
mod project;
mod properties;
mod sql;

// The agent's own files, since depending on its crate would mean building wasmtime.
#[allow(dead_code)]
#[path = "../../agent/src/mask.rs"]
mod mask;
#[path = "../../agent/src/shell/mod.rs"]
mod shell;

// `oozie::expression` finds it here, as it does in its own crate.
use millrace_formats::import;

/// Panics if a property does not hold of this input.
type Target = fn(&str);

const TARGETS: [(&str, Target); 7] = [
    ("azkaban", azkaban::check),
    ("crontab", crontab::check),
    ("masking", masking::check),
    ("oozie", oozie::check),
    ("placement", placement::check),
    ("properties", properties::check),
    ("sql", sql::check),
];

fn target(name: &str) -> Target {
    TARGETS.iter().find(|it| it.0 == name).unwrap_or_else(|| panic!("no target `{name}`")).1
}

#[cfg(feature = "libfuzzer")]
libfuzzer_sys::fuzz_target!(
    // libFuzzer's hook aborts on any panic, even one that the product expects and contains.
    init: drop(std::panic::take_hook()),
    |data: &[u8]| {
        static CHOSEN: std::sync::LazyLock<Target> =
            std::sync::LazyLock::new(|| target(&std::env::var("FUZZ_TARGET").unwrap_or_default()));
        CHOSEN(&String::from_utf8_lossy(data));
    }
);

/// Checks `TARGET FILE...`, or with no arguments every seed.
#[cfg(not(feature = "libfuzzer"))]
fn main() -> std::io::Result<()> {
    let mut arguments = std::env::args().skip(1);
    if let Some(check) = arguments.next().as_deref().map(target) {
        for file in arguments {
            check(&String::from_utf8_lossy(&std::fs::read(file)?));
        }
        return Ok(());
    }
    for (name, check) in TARGETS {
        let file = format!("{}/seeds/{name}.txt", env!("CARGO_MANIFEST_DIR"));
        let seeds = std::fs::read_to_string(file)?;
        println!("{name}: {} seeds", seeds.split("\n====\n").map(check).count());
    }
    Ok(())
}
